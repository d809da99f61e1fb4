// A batch is nearly always one statement. Where that cannot be, or fails, the careful way finds out why.
import { sqlStateOf } from '../drivers/classify.js';
import type { Reply, Statement } from '../drivers/driver.js';
import { literal } from '../identifier.js';
import { faultFrom, forgetKnockOnFaults, reviewForeignKeys } from './blame.js';
import { insertStatement, insertsAll } from './insert.js';
import { findNeeds, type KeyNumbers, numberKeys, repeatsKey } from './links.js';
import { probeExpressions, probePrincipal, probeValues } from './probe.js';
import type { Rows } from './rows.js';
import type { Tries } from './savepoints.js';
import { search } from './search.js';
import { groupBy, splitByDefaults } from './shape.js';
import type { Table } from './table.js';
import { groupsInOrder } from './write-order.js';

const DATA_EXCEPTION = '22';

/** What became of the records. The three add up to their number. */
export interface TableCounts {
  inserted: number;
  updated: number;
  unchanged: number;
}

export function countsFrom({ table, input }: Rows, replies: readonly Reply[]): TableCounts {
  const total = input.records.length;
  const parts = replies.flatMap(({ rows: [row] }): TableCounts[] => (row ? JSON.parse(row[0] as string) : []));
  const sum = (name: keyof TableCounts): number => parts.reduce((count, part) => count + part[name], 0);
  const [inserted, updated] = insertsAll(table) ? [total, 0] : [sum('inserted'), sum('updated')];
  return { inserted, updated, unchanged: total - inserted - updated };
}

/** The positions of all the records, if nothing that is known here keeps one statement from writing them. */
export function allAtOnce(rows: Rows): number[] | undefined {
  if (rows.faults.size > 0 || !rows.fitsPrincipal) return undefined;
  const positions = rows.sound();
  return repeatsKey(rows, positions) || splitByDefaults(rows, positions).length > 1 ? undefined : positions;
}

/** Checks the table's deferred constraints now, since at the commit nobody could tell which record broke one. */
export function deferredChecks(table: Table): Statement[] {
  // An exclusion that updates settle among themselves cannot be told from one that a record breaks.
  const names = table.facts.constraints
    .filter(({ isOwn, isDeferred, hasNamesake }) => isOwn && isDeferred && !hasNamesake)
    .filter(({ kind }) => kind !== 'x' || table.updated.length === 0)
    .map(({ qualifiedName }) => qualifiedName);
  if (names.length === 0) return [];
  return [
    { text: `DO ${literal(`BEGIN SET CONSTRAINTS ${names} IMMEDIATE; SET CONSTRAINTS ${names} DEFERRED; END`)}` },
  ];
}

/** Adds the faults that only the database can see in a value. Gives whether there is any point in going on. */
export async function checkValues(tries: Tries, rows: Rows): Promise<boolean> {
  await probePrincipal(tries, rows);
  await probeValues(tries, rows);
  return rows.faults.size === 0 || rows.input.onInvalid === 'skip';
}

/** Writes the records, or adds their faults to `rows`. In that case, some of the others have been written. */
export async function writeCarefully(tries: Tries, rows: Rows, closing: readonly Statement[]): Promise<TableCounts> {
  const positions = (await checkValues(tries, rows)) ? rows.sound() : [];
  const keys = await numberKeys(tries.run, rows, positions);
  const replies: Reply[] = [];

  async function write(groups: number[][]): Promise<Error | undefined> {
    const parts = inRounds(
      groups.flat().sort((a, b) => a - b),
      keys,
    ).flatMap((round) => splitByDefaults(rows, round));
    // Not prepared, since a prepared statement can stay with a table that the name no longer means.
    const statements = [...parts.map((part) => ({ ...insertStatement(rows, part), isHot: false })), ...closing];
    const outcome = await (rows.faults.size > 0 ? tries.hold(statements) : tries.attempt(statements));
    for (const reply of outcome.replies ?? []) replies.push(reply);
    return outcome.error;
  }

  async function blame(group: number[], error: Error): Promise<boolean> {
    const [position] = group as [number];
    if (group.length > 1) {
      await search(
        group.map((each) => [each]),
        write,
        blame,
        1,
      );
    } else {
      const fault = faultFrom(error, rows, position);
      if (fault) rows.blame(position, fault);
      else if (sqlStateOf(error)?.startsWith(DATA_EXCEPTION)) await probeExpressions(tries, rows, group);
      if (!rows.faults.has(position)) throw error;
    }
    return !rows.hasEnoughFaults;
  }

  if (positions.length > 0 && (await write([positions]))) {
    const needs = await findNeeds(tries.run, rows, positions, keys);
    const groups = groupsInOrder(positions, needs);
    await search(groups, write, blame, Math.ceil(groups.length / 2));
    await reviewForeignKeys(
      rows,
      async (group) => !(await write([group])),
      (some) => findNeeds(tries.run, rows, some, new Map()),
    );
    if (rows.input.onInvalid !== 'skip') forgetKnockOnFaults(rows, needs);
  }
  return countsFrom(rows, replies);
}

/** One statement can change a row only once. The first round has the first record of each key, and so on. */
function inRounds(positions: number[], keys: KeyNumbers): number[][] {
  if (keys.size === 0) return [positions];
  const seen = new Map<unknown, number>();
  return groupBy(positions, (position) => {
    const round = seen.get(keys.get(position)) ?? 0;
    seen.set(keys.get(position), round + 1);
    return round;
  });
}
