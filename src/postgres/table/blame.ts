import { type EtlProblem, pointerTo } from '../../problems/problem.js';
import { refuseRecords } from '../../store/built-in.js';
import { detailOf, sqlStateOf } from '../drivers/classify.js';
import type { Needs } from './links.js';
import type { Fault, Rows } from './rows.js';
import type { Table } from './table.js';
import { groupsInOrder } from './write-order.js';

const NOT_NULL = '23502';
const TOO_LARGE = '54000';
const FOREIGN_KEY = 'constraint_foreign_key';
const constraintRules = new Map([
  ['23503', FOREIGN_KEY],
  ['23505', 'constraint_unique'],
  ['23514', 'constraint_check'],
  ['23P01', 'constraint_exclusion'],
]);

/** What is wrong with a record whose write failed, or `undefined` unless its own values are the cause. */
export function faultFrom(cause: Error, rows: Rows, position: number): Fault | undefined {
  const { table } = rows;
  const state = sqlStateOf(cause) as string;
  // An error with a context comes from a statement of a trigger.
  const isFromTrigger = detailOf(cause, 'where') !== undefined;
  if (state === TOO_LARGE && !isFromTrigger) return { rule: 'row_too_large', cause };

  const rule = state === NOT_NULL && !isFromTrigger ? 'column_not_null' : constraintRules.get(state);
  if (!rule) return undefined;
  const columns = state === NOT_NULL ? nullColumns(cause, rows, position) : constrainedColumns(cause, table);
  const [name, ...others] = new Set(columns.filter((column) => table.isFromRecord(column)));
  if (name === undefined) return undefined;
  return { rule, member: others.length === 0 ? table.plan.members.get(name) : undefined, cause };
}

/** Prisma passes on only the message, which has the names in double quotes. */
function namesIn(error: Error, ...members: string[]): string[] {
  const name = detailOf(error, ...members);
  return name
    ? [name]
    : (detailOf(error, 'originalMessage')
        ?.split('"')
        .filter((_, at) => at % 2 === 1) ?? []);
}

function constrainedColumns(error: Error, table: Table): string[] {
  const names = namesIn(error, 'constraint', 'constraint_name');
  return table.facts.constraints.filter(({ name }) => names.includes(name)).flatMap(({ columns }) => columns);
}

function nullColumns(error: Error, rows: Rows, position: number): string[] {
  const named = namesIn(error, 'column', 'column_name').slice(0, 1);
  if (named.length > 0) return named;
  // The error of a domain names no column.
  const domain = detailOf(error, 'dataType', 'data_type_name', 'data type_name') ?? '\0';
  const lacking = rows.table.fed.filter((column) => typeof rows.cellsOf(column)[position] !== 'string');
  return lacking.filter(({ declared }) => declared.includes(domain)).map(({ name }) => name);
}

/** A record may have missed a row that the search wrote later, or would have written but for another bad record. */
export async function reviewForeignKeys(
  rows: Rows,
  write: (group: number[]) => Promise<boolean>,
  needsAmong: (positions: number[]) => Promise<Needs>,
): Promise<void> {
  const { faults, table, input } = rows;
  if (!table.facts.constraints.some(({ references }) => references)) return;
  const orphans = (): number[] => [...faults].flatMap(([position, { rule }]) => (rule === FOREIGN_KEY ? position : []));
  if (input.onInvalid === 'skip' && orphans().length < faults.size) {
    // The batch comes again without the other bad records, and these are judged then.
    for (const position of orphans()) faults.delete(position);
  }
  for (let before = Infinity; faults.size < before; ) {
    before = faults.size;
    for (const position of orphans().reverse()) if (await write([position])) faults.delete(position);
    if (faults.size < before || orphans().length < 3) continue;
    // A ring may have been hidden by another record with one of its keys, which itself points to none in the batch.
    const linked = [...(await needsAmong(orphans())).keys()].sort((a, b) => a - b);
    for (const ring of groupsInOrder(linked, await needsAmong(linked)).filter(({ length }) => length > 1)) {
      if (await write(ring)) for (const position of ring) faults.delete(position);
    }
  }
}

/** Forgets the faults that may only follow from those of other records, which the sender is about to mend. */
export function forgetKnockOnFaults({ faults }: Rows, needs: Needs): void {
  const knockOn = [...faults].filter(
    ([position, { rule }]) => rule !== 'constraint_check' && needs.get(position)?.some((needed) => faults.has(needed)),
  );
  // Records that need each other in a ring would excuse each other.
  const excused = knockOn.length < faults.size ? knockOn : knockOn.filter(([, { rule }]) => rule === FOREIGN_KEY);
  if (excused.length < faults.size) for (const [position] of excused) faults.delete(position);
}

/** `records` are those that the target was given, of which `rows` may hold copies. */
export function refusalOf(faults: ReadonlyMap<number, Fault>, records: readonly unknown[]): EtlProblem {
  const sorted = [...faults].sort(([a], [b]) => a - b);
  const errors = sorted.map(([position, { member, rule }]) => ({
    pointer: member === undefined ? pointerTo(position) : pointerTo(position, member),
    rule,
  }));
  return refuseRecords(records, errors, sorted.find(([, { cause }]) => cause)?.[1].cause);
}
