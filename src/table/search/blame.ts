// Decides which errors of the search are a record's own fault, and by which rule. Any other error fails the batch.
import { EtlProblem, pointerTo } from '../../problems/problem.js';
import { detailOf } from '../../store/error-facts.js';
import { type Constrained, type Constraint, findConstrainedColumns } from '../catalog/describe.js';
import type { Fault, Rows } from '../rows/rows.js';
import type { Savepoints } from '../write/savepoints.js';
import type { StepError } from '../write/script.js';
import { groupsInOrder } from '../write/write-order.js';
import { findNeeds, type KeyRanks, type Needs } from './links.js';
import { probeExpressions } from './probe.js';

const FOREIGN_KEY = 'constraint_foreign_key';
const CHECK = 'constraint_check';
const rules = new Map([
  ['23001', FOREIGN_KEY],
  ['23502', 'column_not_null'],
  ['23503', FOREIGN_KEY],
  ['23505', 'constraint_unique'],
  ['23514', CHECK],
  ['23P01', 'constraint_exclusion'],
]);

/** Adds a fault to `rows` for each of these errors, by position, or throws one that is no record's fault. */
export async function blameRecords(db: Savepoints, rows: Rows, errors: ReadonlyMap<number, StepError>): Promise<void> {
  const named = [...new Set(errors.values())].filter(({ constraint }) => constraint);
  const found = named.length > 0 ? await findConstrainedColumns(db, rows.table.plan.table, named) : [];
  const constrained = new Map(named.map((error, at) => [error, found[at]]));

  const unexplained: number[] = [];
  for (const [position, error] of errors) {
    const ofColumns = () => ({
      columns: error.column ? [error.column] : emptyColumns(rows, position, error),
      isOfHeir: false,
    });
    const fault = faultFrom(rows, position, error, constrained.get(error) ?? ofColumns());
    if (fault) rows.blame(position, fault);
    else if (error.code.startsWith('22')) unexplained.push(position);
    else throw error;
  }
  await probeExpressions(db, rows, unexplained);
  for (const position of unexplained) if (!rows.faults.has(position)) throw errors.get(position);
}

function faultFrom(
  rows: Rows,
  position: number,
  cause: StepError,
  { columns, isOfHeir }: Constrained,
): Fault | undefined {
  const { table } = rows;
  const { code, origin } = cause;
  const rule = rules.get(code);
  const [name, ...others] = new Set(columns.filter((column) => table.isFromRecord(column)));
  const member = name !== undefined && others.length === 0 ? table.plan.members.get(name) : undefined;

  if (origin === 'raise') return code.startsWith('23') ? { rule: rule ?? CHECK, member, cause } : undefined;
  // A trigger's own statement is the trigger's affair, unless it only sends the row on to a table that inherits from ours.
  if (origin !== 'statement' && !isOfHeir) return undefined;
  if (code === '54000') return { rule: 'row_too_large', cause };
  const isCollision = code === '23505' || code === '23P01';
  if (!rule || name === undefined || (isCollision && isMadeByTable(rows, position, columns))) return undefined;
  return { rule, member, cause };
}

/** Whether the values that a record has in these columns are the table's doing: one is from a sequence, or all are computed. */
function isMadeByTable(rows: Rows, position: number, names: readonly string[]): boolean {
  const { table } = rows;
  const isLeftOut = (name: string): boolean => {
    const fed = table.fedColumn(name);
    if (fed && !fed.generatedFrom) return !rows.cells.has(fed, position);
    return !table.isFromRecord(name);
  };
  const leftOut = table.facts.columns.filter(({ name }) => names.includes(name) && isLeftOut(name));
  if (leftOut.some(({ isIdentity, fallback }) => isIdentity || fallback?.includes('nextval('))) return true;
  const computed = leftOut.filter(({ fallback }) => (fallback ? /\w\(/.test(fallback) : table.facts.hasInsertTrigger));
  return names.every((name) => !table.isFromRecord(name) || computed.includes(table.column(name)));
}

/** The error of a domain that is NOT NULL names only the domain. */
function emptyColumns(rows: Rows, position: number, { dataType }: StepError): string[] {
  const ofDomain = rows.table.fed.filter(({ declared }) => dataType && declared.includes(dataType));
  return ofDomain.filter((column) => !rows.cells.hasValue(column, position)).map(({ name }) => name);
}

/**
 * Forgets the faults that may go away with those of other records. The batch comes again without the others, mended by
 * its sender or left out under skip, and these records are judged then. At least one fault always remains.
 */
export async function forgetDoubtfulFaults(
  db: Savepoints,
  rows: Rows,
  keys: KeyRanks,
  needs: Needs,
  deferred: readonly Constraint[],
): Promise<void> {
  const { faults } = rows;
  function forget(positions: readonly number[]): void {
    if (positions.length < faults.size) for (const position of positions) faults.delete(position);
  }
  // A follower needs a bad record, and may have failed for the lack of it. A CHECK sees only its own row.
  const followers = [...faults].flatMap(([position, { rule }]) =>
    rule !== CHECK && needs.get(position)?.some((needed) => faults.has(needed)) ? position : [],
  );
  if (rows.input.onInvalid === 'skip') forget(await untriedRings(db, rows, followers));
  else if (followers.length < faults.size) forget(followers);
  // Records that need each other would excuse each other, so then only a missing row is an excuse.
  else forget(followers.filter((position) => faults.get(position)?.rule === FOREIGN_KEY));

  // A deferred constraint sees only what the last record of a key leaves, so a later good one may mend it.
  if (deferred.length === 0 || rows.table.updated.length === 0) return;
  const lastGood = new Map([...keys].flatMap(([position, key]) => (faults.has(position) ? [] : [[key, position]])));
  const isMended = (position: number, { cause }: Fault): boolean =>
    position < (lastGood.get(keys.get(position) ?? 0) ?? 0) &&
    deferred.some(({ name }) => name === detailOf(cause, 'constraint'));
  forget([...faults].flatMap(([position, fault]) => (isMended(position, fault) ? position : [])));
}

/**
 * Among these records, those that point to each other in a ring, and what hangs on them. The search links a record to the
 * first that has the key it points to. If that one is bad and a later one has the same key, their ring was never tried.
 */
async function untriedRings(db: Savepoints, rows: Rows, positions: number[]): Promise<number[]> {
  positions.sort((a, b) => a - b);
  const needs = await findNeeds(db.run, rows, positions, new Map());
  const found = new Set<number>();
  for (const group of needs.size > 0 ? groupsInOrder(positions, needs) : []) {
    const hangsOnRing = needs.get(group[0] as number)?.some((needed) => found.has(needed));
    if (group.length > 1 || hangsOnRing) for (const position of group) found.add(position);
  }
  return [...found];
}

export function refusalOf(faults: ReadonlyMap<number, Fault>): EtlProblem {
  const sorted = [...faults].sort(([a], [b]) => a - b);
  const errors = sorted.map(([position, { member, rule }]) => ({
    pointer: member === undefined ? pointerTo(position) : pointerTo(position, member),
    rule,
  }));
  return new EtlProblem('etl_invalid_record', { errors, cause: sorted.find(([, { cause }]) => cause)?.[1].cause });
}
