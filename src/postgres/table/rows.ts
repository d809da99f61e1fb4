import { UsageError } from '../../internal/usage-error.js';
import type { JsonObject } from '../../json/exact-number.js';
import { stringify } from '../../json/stringify.js';
import { EtlProblem, type InputError, MAX_INPUT_ERRORS, pointerTo } from '../../problems/problem.js';
import { converterFor, Misfit } from './convert.js';
import type { ColumnType } from './describe.js';
import type { TablePlan } from './options.js';

/** A column's text, `null` for NULL, or `MISSING` where the record has no such member. */
export type Cell = string | null | typeof MISSING;
export const MISSING = false;

/** A column that is written. The principal's column and the JSON column have no member. */
export interface Column {
  readonly name: string;
  readonly type: ColumnType;
  readonly member: string | undefined;
}

/** A batch as the table will get it. `cells` has a row for each record, in the order of `columns`. */
export interface Rows {
  readonly columns: readonly Column[];
  readonly cells: readonly (readonly Cell[])[];
}

/** Throws `etl_invalid_record` for what the table would refuse or change. */
export function toRows(
  plan: TablePlan,
  typeOf: (column: string) => ColumnType,
  records: readonly JsonObject[],
  principal: string | undefined,
): Rows {
  const { jsonColumn, principalColumn, onConflict } = plan;
  const fed = [...plan.members]
    .map(([name, member]) => ({ name, member, type: typeOf(name) }))
    // Beside a JSON column, a generated key column takes its value from there.
    .filter(({ type }) => !(jsonColumn && type.generated))
    .map((column) => ({ ...column, convert: converterFor(column.type), isKey: onConflict?.key.includes(column.name) }));
  const unfed = [jsonColumn, principalColumn].flatMap((name) =>
    name ? { name, type: typeOf(name), member: undefined } : [],
  );
  const principalCells = principalColumn ? [principalCell(typeOf(principalColumn), principal)] : [];
  const listed = new Set(plan.members.values());
  const errors: InputError[] = [];

  const toCell = (record: JsonObject, index: number, { member, convert, isKey }: (typeof fed)[number]): Cell => {
    const value = Object.hasOwn(record, member) ? record[member] : undefined;
    const cell = value === undefined ? MISSING : value === null ? null : convert(value);
    const rule = cell instanceof Misfit ? cell.rule : isKey && typeof cell !== 'string' && 'missing_key';
    if (rule) errors.push({ pointer: pointerTo(index, member), rule });
    return cell as Cell;
  };

  const cells: Cell[][] = [];
  for (const [index, record] of records.entries()) {
    const extra = plan.refusesExtras ? Object.keys(record).find((name) => !listed.has(name)) : undefined;
    if (extra !== undefined) errors.push({ pointer: pointerTo(index, extra), rule: 'unknown_member' });
    const row = fed.map((column) => toCell(record, index, column));
    if (jsonColumn) row.push(stringify(record));
    row.push(...principalCells);
    cells.push(row);
    if (errors.length >= MAX_INPUT_ERRORS) break;
  }
  if (errors.length > 0) throw new EtlProblem('etl_invalid_record', { errors });
  return { columns: [...fed, ...unfed], cells };
}

/** A principal that the column would change could come to share rows with another. */
function principalCell(type: ColumnType, principal: string | undefined): Cell {
  const cell = principal === undefined ? null : converterFor(type)(principal);
  if (cell instanceof Misfit)
    throw new UsageError(`tableTarget: a principal does not fit its column (${type.declared})`);
  return cell;
}
