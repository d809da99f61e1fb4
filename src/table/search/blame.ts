// Decides whether an error that the search has noted is its record's own fault, and which rule and member to name. An error
// is a record's fault only if other values in that record could avoid it. Any other error fails the whole batch, so that
// `onInvalid=skip` never drops good records because the table or a trigger is broken.
import { listOf } from '../../problems/details.js';
import { type ConstraintScope, findConstraintScopes } from '../catalog/describe.js';
import type { Table } from '../catalog/table.js';
import type { Fault } from '../rows/faults.js';
import type { Rows } from '../rows/rows.js';
import type { Savepoints } from '../savepoints.js';
import { INTEGRITY_VIOLATION } from '../script/program.js';
import type { StepError } from '../script/script.js';
import { checkWords } from './check-words.js';
import { faultOfDelete } from './delete-faults.js';
import { probeExpressions } from './probe.js';

const RULE_BY_SQLSTATE = new Map([
  ['23001', 'constraint_foreign_key'],
  ['23502', 'column_not_null'],
  ['23503', 'constraint_foreign_key'],
  ['23505', 'constraint_unique'],
  ['23514', 'constraint_check'],
  ['23P01', 'constraint_exclusion'],
]);
const DATA_EXCEPTION = '22';
const PROGRAM_LIMIT_EXCEEDED = '54000';

/** Adds a fault to `rows` for each of these errors, which are by position. Throws an error that is no record's fault. */
export async function blameRecords(db: Savepoints, rows: Rows, errors: ReadonlyMap<number, StepError>): Promise<void> {
  const ofConstraints = [...new Set(errors.values())].filter(({ constraint }) => constraint);
  const found = await findConstraintScopes(db, rows.table.plan.table, ofConstraints);
  const scopes = new Map(ofConstraints.map((error, at) => [error, found[at]]));

  const dataErrors: number[] = [];
  for (const [position, error] of errors) {
    const scope = scopes.get(error) ?? { columns: columnsNamedBy(error, rows, position), isOfChildTable: false };
    const usual = faultFrom(rows, position, error, scope);
    const fault = rows.isDelete(position) ? faultOfDelete(rows, error, usual) : usual;
    if (fault) rows.blame(position, fault);
    else if (error.code.startsWith(DATA_EXCEPTION)) dataErrors.push(position);
    else throw error;
  }
  // An error such as a failed cast does not say where it arose. It is the record's fault if a probe gets an error too.
  await probeExpressions(db, rows, dataErrors);
  for (const position of dataErrors) if (!rows.faults.has(position)) throw errors.get(position);
}

function faultFrom(rows: Rows, position: number, cause: StepError, scope: ConstraintScope): Fault | undefined {
  const { table } = rows;
  const { code, origin } = cause;
  const rule = RULE_BY_SQLSTATE.get(code);
  const columns = [...new Set(scope.columns.filter((name) => table.isFromRecord(name)))];
  const members = columns.flatMap((name) => table.plan.members.get(name) ?? []);
  const member = columns.length === 1 ? members[0] : undefined;

  // A trigger refuses a record on purpose by raising an integrity error.
  if (origin === 'raise') {
    const detail = "is refused by one of the table's own rules";
    return code.startsWith(INTEGRITY_VIOLATION)
      ? { rule: rule ?? 'constraint_check', detail, member, cause }
      : undefined;
  }
  // A statement inside a trigger is not the record's, unless it only sends the row on to a table that inherits from ours.
  if (origin !== 'statement' && !scope.isOfChildTable) return undefined;
  if (code === PROGRAM_LIMIT_EXCEEDED) {
    return { rule: 'row_too_large', detail: 'is too large for the table or one of its indexes', cause };
  }
  if (!rule || columns.length === 0) return undefined;
  const isCollision = rule === 'constraint_unique' || rule === 'constraint_exclusion';
  if (isCollision && isMadeByTable(rows, position, scope.columns)) return undefined;
  const among = member === undefined && members.length > 0 ? ` in ${listOf(members, 'and')}` : '';
  return { rule, detail: constraintDetail(table, rule, cause.constraint, among), member, cause };
}

/** `among` names the members, as ` in "a" and "b"`, where the pointer cannot lead to a single one. */
function constraintDetail(table: Table, rule: string, name: string | undefined, among: string): string {
  const own = table.facts.constraints.find((each) => each.name === name);
  switch (rule) {
    case 'column_not_null':
      return `needs a value${among}`;
    case 'constraint_unique':
      return `must be unique${among}, but is the same as in another row`;
    case 'constraint_exclusion':
      return `overlaps or conflicts with another row${among}`;
    case 'constraint_foreign_key':
      return own?.kind === 'f' && !own.references
        ? `must refer${among} to a row that exists`
        : `must refer${among} to a row that exists, and must not change what other rows refer to`;
    default: {
      const isOfMember = own?.columns.length === 1 && table.plan.members.has(own.columns[0] as string);
      return (isOfMember && own.expression && checkWords(own.expression)) || `fails one of the table's checks${among}`;
    }
  }
}

/**
 * Whether the table, and not the record, has made the values that collide in these columns. That is so if one of them comes
 * from a sequence, or if every column that the record could have given was computed by a function or a trigger instead.
 */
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

/** The columns of an error that names no constraint. That of a NOT NULL domain names only the domain, and not the column. */
function columnsNamedBy({ column, dataType }: StepError, rows: Rows, position: number): string[] {
  if (column) return [column];
  const ofDomain = rows.table.fed.filter(({ declared }) => dataType && declared.includes(dataType));
  return ofDomain.filter((each) => !rows.cells.hasValue(each, position)).map(({ name }) => name);
}
