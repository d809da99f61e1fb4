// A delete that finds no row is remembered as a deleted row (see deleted-row.ts), which needs a value in each NOT NULL column.
// Where there is no default, that is the delete's member or else a blank: a made-up value, such as 0 or the empty text.
import type { ColumnFacts, Constraint } from '../catalog/facts.js';
import type { Table } from '../catalog/table.js';
import { isDomain } from '../values/converter.js';
import { columnsOf, defaultOf, type Values } from './expressions.js';
import type { Source } from './source.js';

const BLANKS: readonly [types: RegExp, blank: string][] = [
  [/^bytea$/, `''`],
  [/^(int[248]|float[48]|numeric|money|bool|interval)$/, `'0'`],
  [/^(date|timestamp|timestamptz)$/, `'epoch'`],
  [/^(time|timetz)$/, `'00:00Z'`],
  [/^jsonb?$/, `'{}'`],
  [/^uuid$/, `'00000000-0000-0000-0000-000000000000'`],
];

/** SQL for a column's value in a deleted row that is new. */
export function fillerOf(source: Source, column: ColumnFacts): string {
  const { table } = source;
  if (!mayHaveBlank(table, column)) return defaultOf(column);
  const blank = blankOf(table, column, source.proposed);
  // In a unique column the member could be in the way of another row, so there it is used only if the blank may be refused.
  const isChecked = isDomain(column) || constraintsOn(table, column).some(({ kind }) => kind === 'c');
  const prefersBlank = uniquesOn(table, column).length > 0 && !isChecked;
  return prefersBlank ? `coalesce(${blank}, ${source.given(column)})` : `coalesce(${source.given(column)}, ${blank})`;
}

/**
 * SQL for the value that a column of the row `stored` keeps, if a record has no member for it. A blank must not get into a live
 * row, so it becomes NULL, and the record is refused as it would be without the deleted row.
 */
export function keptValue(table: Table, column: ColumnFacts): string {
  const stored = columnsOf('stored');
  const value = stored(column.name);
  if (!mayHaveBlank(table, column)) return value;
  const isBlank = `${table.softDelete?.isDeleted('stored')} AND ${value}::text = ${blankOf(table, column, stored)}::text`;
  return `CASE WHEN ${isBlank} THEN NULL ELSE ${value} END`;
}

export const mayHaveBlank = (table: Table, { name, isNotNull, isIdentity, fallback }: ColumnFacts): boolean =>
  table.remembersDeletes &&
  table.plan.members.has(name) &&
  !table.isSetByDelete(name) &&
  isNotNull &&
  !isIdentity &&
  fallback === null;

const constraintsOn = ({ facts }: Table, { name }: ColumnFacts): Constraint[] =>
  facts.constraints.filter(({ columns }) => columns.includes(name));

/**
 * The constraints in which a deleted row's value for the column could collide with that of another row. It cannot in one that has
 * the whole key. One that reads the column of `softDelete` is taken to leave deleted rows out.
 */
function uniquesOn(table: Table, column: ColumnFacts): Constraint[] {
  const { onConflict, softDelete } = table.plan;
  return constraintsOn(table, column).filter(
    ({ kind, columns }) =>
      (kind === 'u' || kind === 'x') &&
      !columns.includes(softDelete as string) &&
      !onConflict?.key.every((name) => columns.includes(name)),
  );
}

/** Whether the column can hold a UUID. Every type of text has a collation, also one of an extension, such as `citext`. */
const takesUuid = ({ isArray, collation, scalar }: ColumnFacts): boolean =>
  !isArray && (collation !== null || scalar === 'uuid');

/** SQL for the blank of a row with these values. It is NULL, which the column refuses, if there is none. */
function blankOf(table: Table, column: ColumnFacts, row: Values): string {
  const { scalar, isArray, isEnum, unmodified, underlying, collation } = column;
  const uniques = uniquesOn(table, column);
  const getsUuid = (name: string): boolean => takesUuid(table.column(name)) && mayHaveBlank(table, table.column(name));
  function choose(): string {
    // A made-up value must not point to a row, and must not be in the way of another row's value.
    if (constraintsOn(table, column).some(({ kind }) => kind === 'f')) return 'NULL';
    if (uniques.length > 0 && takesUuid(column)) return uuidOf(table.plan.onConflict?.key.map(row) ?? []);
    if (!uniques.every(({ columns }) => columns.some(getsUuid))) return 'NULL';
    if (isArray) return `'{}'`;
    if (collation) return `''`;
    if (isEnum) return `enum_first(NULL::${unmodified})`;
    return BLANKS.find(([types]) => types.test(scalar))?.[1] ?? 'NULL';
  }
  return `(${choose()})::${underlying}`;
}

/** SQL for a UUID that is computed from a row's key, so that each row has its own and `keptValue` can recognize it. */
const uuidOf = (key: readonly string[]): string =>
  `left(encode(sha256(convert_to(ROW(${key})::text, 'UTF8')), 'hex'), 32)::uuid::text`;
