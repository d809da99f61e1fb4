// Pieces of SQL that apply the table's own defaults and indexes to rows that are not in the table yet.
import { quote } from '../../postgres/identifier.js';
import type { ColumnFacts, UniqueIndex } from '../catalog/facts.js';
import type { Table } from '../catalog/table.js';

/** Gives SQL for the value of a column, by its name. */
export type Values = (name: string) => string;

/** The values of the row that has this name in a query. */
export function columnsOf(row: string): Values {
  return (name) => `${row}.${quote(name)}`;
}

export const defaultOf = (column: ColumnFacts): string => `(${column.fallback ?? 'NULL'})::${column.unmodified}`;

export const collated = (value: string, collation: string | null): string =>
  collation ? `(${value} COLLATE ${collation})` : value;

/** Computes an expression from the catalog for a row with these values. `columns` are the names that the expression reads. */
export function evaluate(expression: string, columns: readonly string[], values: Values): string {
  const bare = columns.find((name) => expression === name || expression === quote(name));
  if (bare) return values(bare);
  return `(SELECT ${expression} FROM (SELECT ${[...new Set(columns)].map((name) => `${values(name)} AS ${quote(name)}`).join(', ')}) AS etl_row)`;
}

/** The list for an ORDER BY that sorts as the index does. Rows with the same key sort as equal. */
export function keyOrder({ parts, columns }: UniqueIndex, values: Values): string {
  const order = parts.map(({ expression, collation, less }) => {
    return `${collated(evaluate(expression, columns, values), collation)} USING ${less}`;
  });
  return order.join(', ');
}

/** A condition that finds the row of the table with which a row of these values would conflict. */
export function conflictsWith({ keyIndexes }: Table, values: Values): string {
  const conditions = keyIndexes.map(({ parts, columns, predicate, predicateColumns, matchesNulls }) => {
    const matches = parts.map(({ expression, collation, equals }) => {
      const value = evaluate(expression, columns, values);
      const isEqual = `${collated(`(${expression})`, collation)} ${equals} ${collated(value, collation)}`;
      return matchesNulls ? `(${isEqual} OR (${expression}) IS NULL AND ${value} IS NULL)` : isEqual;
    });
    if (predicate) matches.push(`(${predicate})`, evaluate(predicate, predicateColumns, values));
    return `(${matches.join(' AND ')})`;
  });
  return conditions.join(' OR ');
}

/** SQL for whether `values` are newer than `others`. The first column of `newerBy` that differs decides, and NULL is oldest. */
export function isNewer(table: Table, values: Values, others: Values): string {
  const cases = table.plan.newerBy.map((name) => {
    // The cast is for a domain over an enum, which has no operators of its own.
    const [one, other] = [values, others].map((each) => `(${each(name)})::${table.column(name).unmodified}`);
    return `WHEN ${one} IS DISTINCT FROM ${other} THEN coalesce(${one} > ${other}, ${other} IS NULL)`;
  });
  return `CASE ${cases.join(' ')} ELSE false END`;
}

/** SQL for the rows that the table's unique indexes cover. That leaves out the rows of tables that only inherit from it. */
export const storedRows = (table: Table): string => `${isOneHeap(table) ? 'ONLY ' : ''}${table.plan.table}`;

/** Whether the table itself holds all its rows, so that `ctid` tells them apart. */
export const isOneHeap = ({ facts }: Table): boolean => facts.kind === 'r' && !facts.mayHaveChunks;
