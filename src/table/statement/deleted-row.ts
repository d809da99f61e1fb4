// Under `newerBy`, a delete is an upsert of a deleted row. If its row exists, ON CONFLICT sets only the version and the column
// of `softDelete`. If not, the deleted row is inserted, so that an older record which arrives later cannot bring it to life.
import { literal } from '../../postgres/identifier.js';
import type { ColumnFacts } from '../catalog/facts.js';
import type { Table } from '../catalog/table.js';
import { defaultOf, evaluate, type Values } from './expressions.js';
import type { Source } from './source.js';
import { IS_STORED, merged, oldValues } from './stored-row.js';

/**
 * SQL for a column's value in the row that a delete proposes. That row must pass the table's checks even if it is never
 * inserted, so it has the values of the stored row that `joinStored` has found.
 */
export function deletedValue(source: Source, column: ColumnFacts): string {
  const { table } = source;
  if (column === table.softDelete?.column) return table.softDelete.deleted;
  if (table.isSetByDelete(column.name) && column !== table.jsonColumn) return source.given(column);
  const stored = `${oldValues(table)(column.name)}::${column.unmodified}`;
  if (column !== table.jsonColumn) return `CASE WHEN ${IS_STORED} THEN ${stored} ELSE ${filler(source, column)} END`;
  const members = keyAndVersionMembers(source, column);
  const changed = table.isSetByDelete(column.name) ? merged(column, stored, members) : stored;
  return `CASE WHEN ${IS_STORED} THEN ${changed} ELSE ${members} END`;
}

/** A column's value in a deleted row that is new. Only a column that can have no other gets the delete's member or a blank. */
function filler(source: Source, column: ColumnFacts): string {
  const fed = source.table.fedColumn(column.name);
  if (!fed?.isNotNull || fed.fallback !== null) return defaultOf(column);
  return `coalesce(${source.given(column)}, (${blankOf(source.table, column)})::${column.underlying})`;
}

const BLANKS: readonly [types: RegExp, blank: string][] = [
  [/^bytea$/, `''`],
  [/^(int[248]|float[48]|numeric|money|bool|interval)$/, `'0'`],
  [/^(date|timestamp|timestamptz)$/, `'epoch'`],
  [/^(time|timetz)$/, `'00:00Z'`],
  [/^jsonb?$/, `'{}'`],
  [/^uuid$/, `'00000000-0000-0000-0000-000000000000'`],
];

/** SQL for a value that stands for nothing. It is NULL, which the column refuses, if there is no such value. */
function blankOf({ facts }: Table, { name, scalar, isArray, isEnum, unmodified, collation }: ColumnFacts): string {
  const kinds = facts.constraints.filter(({ columns }) => columns.includes(name)).map(({ kind }) => kind);
  // A made-up value must not point to a row, and must not be in the way of another row's value.
  if (kinds.includes('f')) return 'NULL';
  if (isArray) return `'{}'`;
  // Every type of text has a collation, also one of an extension, such as `citext`.
  if (kinds.includes('u') && (collation || scalar === 'uuid')) return 'gen_random_uuid()::text';
  if (collation) return `''`;
  if (isEnum) return `enum_first(NULL::${unmodified})`;
  return BLANKS.find(([types]) => types.test(scalar))?.[1] ?? 'NULL';
}

/** SQL for an object with the delete's members that feed its key and version, or without which the table would generate others. */
function keyAndVersionMembers(source: Source, json: ColumnFacts): string {
  const { table, proposed } = source;
  const withoutMember: Values = (name) =>
    name === json.name ? `(sent.etl_json::jsonb - member.key)::${json.unmodified}` : proposed(name);
  const matters = [...table.plan.members].map(([name, member]) => {
    const { generatedFrom, fallback, underlying } = table.column(name);
    if (!generatedFrom) return `lower(member.key) = lower(${literal(member)})`;
    return `(${evaluate(fallback as string, generatedFrom, withoutMember)})::${underlying} IS DISTINCT FROM ${proposed(name)}`;
  });
  return `(SELECT coalesce(jsonb_object_agg(member.key, member.value), '{}')::${json.unmodified}
    FROM jsonb_each(sent.etl_json::jsonb) AS member WHERE ${matters.join(' OR ')})`;
}
