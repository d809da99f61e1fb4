// A batch is nearly always one statement. Where it cannot be, it is written in parts, and where that fails, a search
// names the bad records. Every write here is of all the records or of none.
import { TransientError } from '../../internal/transient-error.js';
import { isRefusedByDatabase } from '../../postgres/driver/classify.js';
import { literal } from '../../postgres/identifier.js';
import { sqlStateOf } from '../../store/error-facts.js';
import type { ShortcutSender, Statement } from '../../store/shortcut.js';
import type { RunStatements } from '../../store/tx-lookup.js';
import type { Constraint } from '../catalog/describe.js';
import { canShareInsert, groupBy, hiddenDefaultsOf } from '../catalog/shape.js';
import type { Rows } from '../rows/rows.js';
import { givingWay } from '../search/give-way.js';
import { inKeyOrder, type KeyRanks, rankKeys, repeatsKey } from '../search/links.js';
import { VERSIONS_IN_A_SECTION, withoutOldVersions } from '../search/old-versions.js';
import { checkValues } from '../search/probe.js';
import { search } from '../search/search.js';
import { inParts, type Part, preferIndexes, setConstraints, stampStep, writerOf } from '../search/steps.js';
import { insertStatement } from './insert.js';
import type { Savepoints } from './savepoints.js';
import { RECORD_ERROR, runScript, type Step } from './script.js';

/** A constraint is broken, or one statement would change a row twice. */
const RECORDS_CLASH = /^2[13]/;

/** What became of the records. The three add up to their number. */
export interface TableCounts {
  inserted: number;
  updated: number;
  unchanged: number;
}

/** Without counts, every record was inserted. */
export function countsFrom(rows: Rows, counts?: Omit<TableCounts, 'unchanged'>): TableCounts {
  const total = rows.count;
  const { inserted = total, updated = 0 } = counts ?? {};
  return { inserted, updated, unchanged: total - inserted - updated };
}

/** The statement that writes the whole batch, unless something that is known here keeps one from doing so. */
export function oneStatement(rows: Rows, sender?: ShortcutSender): Statement | undefined {
  const { table } = rows;
  // Only a script can count the rows that a rule lets through, or tell PostgreSQL which partitions to read.
  if (rows.faults.size > 0 || !rows.fitsPrincipal || table.facts.hasRules || table.prunedBy.length > 0)
    return undefined;
  const positions = rows.sound();
  if (repeatsKey(rows, positions) || !canShareInsert(rows, positions)) return undefined;
  return insertStatement(rows, positions, sender);
}

/** Gives the counts, or the error of the one statement, or neither if there is no such statement. */
export async function writeAtOnce(
  db: Savepoints,
  rows: Rows,
  deferred: readonly Constraint[],
): Promise<{ counts?: TableCounts; error?: unknown }> {
  const statement = oneStatement(rows);
  if (!statement) return {};
  const check = deferred.length > 0 ? [{ text: `DO ${literal(`BEGIN ${checkNow(deferred)}; END`)}` }] : [];
  try {
    const [reply] = await db.run([statement, ...check]);
    const counts = reply?.rows[0]?.[0];
    return { counts: countsFrom(rows, counts ? JSON.parse(counts) : undefined) };
  } catch (error) {
    if (!isRefusedByDatabase(error)) throw error;
    return { error };
  }
}

/** Gives the counts, or else writes nothing and adds faults to `rows`. `firstError` is that of `writeAtOnce`. */
export async function writeInParts(
  db: Savepoints,
  rows: Rows,
  deferred: readonly Constraint[],
  firstError: unknown,
): Promise<TableCounts | undefined> {
  await checkValues(db, rows);
  const positions = rows.sound();
  if (positions.length === 0 || (rows.faults.size > 0 && rows.input.onInvalid !== 'skip')) return undefined;
  const keys = await rankKeys(db.run, rows, positions);
  const stepsOf = (parts: readonly Part[]): Step[] => [
    ...preferIndexes(rows.table),
    ...withoutOldVersions(rows, parts.map(writerOf(rows, positions, true)), keys),
    { text: checkNow(deferred) },
    stampStep(rows.table),
  ];
  const write = async (run: RunStatements, steps: readonly Step[]): Promise<TableCounts> =>
    countsFrom(rows, await runScript(run, steps, 'stop'));

  const parts = inRounds(rows, positions, keys);
  // A single part is the very statement that may have failed already.
  if (parts.length > 1 || !RECORDS_CLASH.test(sqlStateOf(firstError) ?? '')) {
    try {
      if (rows.faults.size === 0) return await write(db.run, stepsOf(parts));
      // Beside bad values, the rest is only tried, so that one refusal can name every bad record.
      await write(db.rehearse, stepsOf(parts));
      return undefined;
    } catch (error) {
      if (!RECORD_ERROR.test(sqlStateOf(error) ?? '')) throw error;
    }
  }

  const order = await search(db, rows, keys, deferred);
  if (rows.faults.size > 0) return undefined;
  // No record is bad. They need this order, or another transaction has meanwhile committed what they lacked.
  try {
    return await givingWay(rows, keys, stepsOf(order), (steps) => write(db.run, steps));
  } catch (error) {
    if (!RECORDS_CLASH.test(sqlStateOf(error) ?? '')) throw error;
    throw new TransientError('Rows changed while a batch was searched for bad records', { cause: error });
  }
}

const checkNow = (deferred: readonly Constraint[]): string =>
  `${setConstraints(deferred, 'IMMEDIATE')}; ${setConstraints(deferred, 'DEFERRED')}`;

/**
 * One statement can change a row only once. So the first round has the first record of each key, the second round the
 * second, and so on. The first takes every row's lock, in the order of the keys.
 */
function inRounds(rows: Rows, positions: readonly number[], keys: KeyRanks): Part[] {
  const defaultsOf = hiddenDefaultsOf(rows);
  if (keys.size === 0) return groupBy(positions, defaultsOf);
  const ordered = inKeyOrder(positions, keys);
  if (rows.table.updated.length === 0) return inParts(rows, ordered, defaultsOf);

  const seen = new Map<unknown, number>();
  const rounds = groupBy(ordered, (position) => {
    const round = seen.get(keys.get(position)) ?? 0;
    seen.set(keys.get(position), round + 1);
    return Math.min(round, VERSIONS_IN_A_SECTION);
  });
  // The further records of a key follow each other, as `withoutOldVersions` needs them.
  const further = rounds.splice(VERSIONS_IN_A_SECTION).flat();
  return [...rounds.flatMap((round) => inParts(rows, round, defaultsOf)), ...further.map((position) => [position])];
}
