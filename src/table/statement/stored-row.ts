// An upsert checks the row that it would insert against NOT NULL and CHECK constraints before it looks for a conflict. A
// partial record for an existing row could fail those checks, so it is first completed with the values of the stored row.
import { quote } from '../../postgres/identifier.js';
import type { ColumnFacts } from '../catalog/facts.js';
import type { Table } from '../catalog/table.js';
import { isDomain } from '../values/converter.js';
import { defaultOf, storedRows, type Values } from './expressions.js';
import type { Source } from './source.js';

/**
 * The columns to complete from the stored row: those that a record may leave out, and whose default might fail a check or
 * mislead a trigger. Mostly there are none, and the statement need not read the table.
 */
export function keptColumns({ table, shape }: Source): ColumnFacts[] {
  const { plan, facts } = table;
  if (!table.mayUpdate || facts.kind === 'v') return [];
  const checks = facts.constraints.filter(({ kind }) => kind === 'c').map(({ columns }) => columns);
  // A check on several columns may compare one that the record gives with one that no member feeds.
  const compared = new Set(checks.filter(({ length }) => length > 1).flat());
  const examined = new Set([...checks.flat(), ...facts.columns.flatMap(({ generatedFrom }) => generatedFrom ?? [])]);

  return facts.columns.filter((column) => {
    const { name } = column;
    if (column.generatedFrom || column.isIdentity || name === plan.principalColumn || name === plan.softDelete)
      return false;
    const needsValue = column.isNotNull && column.fallback === null;
    const mayMatter = examined.has(name) || isDomain(column) || !table.isPlain || facts.hasRowSecurity;
    // An insert trigger would work a second time on the stored members, and ON CONFLICT would merge its result into the row.
    if (name === plan.jsonColumn) return mayMatter && !facts.hasInsertTrigger;
    const fed = table.fedColumn(name);
    return fed ? shape.presence[fed.at] !== 'all' && (needsValue || mayMatter) : needsValue || compared.has(name);
  });
}

/** SQL for whether `joinStored` has found a row. */
export const IS_STORED = 'old.is_stored';

/** `joinStored` gives the columns other names, so that a name of the table's never meets one of ours in the same query. */
const aliasOf = (table: Table, name: string): string => `old${table.facts.columns.indexOf(table.column(name))}`;

/** The values of the row that `joinStored` has found. */
export function oldValues(table: Table): Values {
  return (name) => `old.${aliasOf(table, name)}`;
}

/** Joins each record of `sent` to these columns of the stored row that has its key, if there is one. */
export function joinStored(
  source: Source,
  columns: readonly ColumnFacts[],
  locking = '',
  condition = source.finds(source.proposed),
): string {
  const selected = columns.map(({ name }) => `, ${quote(name)} AS ${aliasOf(source.table, name)}`).join('');
  return `LEFT JOIN LATERAL (
    SELECT true AS is_stored${selected} FROM ${storedRows(source.table)} AS stored
    WHERE ${condition} LIMIT 1 ${locking}) AS old ON true`;
}

/** SQL for a column's value once the record has been completed from the row that `joinStored` has found. */
export function completed(source: Source, column: ColumnFacts): string {
  const old = oldValues(source.table)(column.name);
  if (column.name === source.table.plan.jsonColumn) {
    return `CASE WHEN ${IS_STORED} THEN ${merged(column, old, 'sent.etl_json')} ELSE sent.etl_json END`;
  }
  return source.given(column, `CASE WHEN ${IS_STORED} THEN ${old}::${column.unmodified} ELSE ${defaultOf(column)} END`);
}

/** SQL for the stored value of a JSON column, with the top-level members of the record laid over it. */
export const merged = (column: ColumnFacts, stored: string, sent: string): string =>
  `(coalesce(${stored}::jsonb, '{}') || ${sent}::jsonb)::${column.unmodified}`;
