// Under `newerBy`, a delete is an upsert of a deleted row. If its row exists, ON CONFLICT sets only the version and the column
// of `softDelete`. If not, the deleted row is inserted, so that an older record which arrives later cannot bring it to life.
import { literal } from '../../postgres/identifier.js';
import type { ColumnFacts } from '../catalog/facts.js';
import { fillerOf } from './blanks.js';
import { evaluate, type Values } from './expressions.js';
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
  if (column !== table.jsonColumn) return `CASE WHEN ${IS_STORED} THEN ${stored} ELSE ${fillerOf(source, column)} END`;
  const members = keyAndVersionMembers(source, column);
  const changed = table.isSetByDelete(column.name) ? merged(column, stored, members) : stored;
  return `CASE WHEN ${IS_STORED} THEN ${changed} ELSE ${members} END`;
}

/**
 * SQL for an object with only those members of the delete that give its key and its version. A generated column does not say
 * which members it reads, so there a member counts if the column's value would differ without it.
 */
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
