import { quote } from '../../postgres/identifier.js';
import type { UniqueIndex } from '../catalog/facts.js';
import { columnsOf, type Values } from './expressions.js';
import type { Source } from './source.js';
import { merged } from './stored-row.js';

/** The clause, for a table that is called `stored` and records in `"etl.sent"`. */
export function onConflict(source: Source, index: UniqueIndex): string {
  const { table, shape, mixed } = source;
  const predicates = table.keyIndexes.flatMap(({ predicate }) => (predicate ? `(${predicate})` : []));
  const parts = index.parts.map(({ expression }) => `(${expression})`);
  const target = `ON CONFLICT (${parts.join(', ')})${predicates.length > 0 ? ` WHERE ${predicates.join(' AND ')}` : ''}`;
  const changed = table.updated.filter((column) => source.given(column, '') !== '');
  if (changed.length === 0) {
    // A later step may change the row, and must find it locked already, in the order of the keys.
    const any = source.isStep && table.updated.find(({ isAlwaysGenerated }) => !isAlwaysGenerated);
    return any ? `${target} DO UPDATE SET ${quote(any.name)} = DEFAULT WHERE false` : `${target} DO NOTHING`;
  }

  const [stored, excluded] = [columnsOf('stored'), columnsOf('excluded')];
  const next: Values = (name) => {
    const column = table.column(name);
    if (column === table.jsonColumn) return `${merged(column, stored(name), excluded(name))}::${column.declared}`;
    const fed = table.fedColumn(name);
    if (fed && shape.presence[fed.at] === 'none') return stored(name);
    const bit = fed ? mixed.indexOf(fed) : -1;
    return bit < 0
      ? excluded(name)
      : `CASE get_bit(etl_has, ${bit}) WHEN 1 THEN ${excluded(name)} ELSE ${stored(name)} END`;
  };
  const list = (values: Values): string => changed.map(({ name }) => values(name)).join(', ');

  // This compares bytes, so it needs no equality of the types, and sees 1.0 become 1.00.
  const conditions = [`ROW(${list(stored)})::record *<> ROW(${list(next)})::record`];
  const newerBy = table.plan.onConflict?.newerBy;
  if (newerBy) {
    // A domain over an enum has no operators of its own.
    const [sent, old] = [next, stored].map((values) => `(${values(newerBy)})::${table.column(newerBy).unmodified}`);
    conditions.unshift(`coalesce(${sent} > ${old}, ${sent} IS NOT NULL)`);
  }
  const condition = conditions.join(' AND ');
  if (mixed.length === 0) return `${target} DO UPDATE SET (${list(quote)}) = ROW(${list(next)}) WHERE ${condition}`;
  const has = membersOfExcluded(source);
  return `${target} DO UPDATE SET (${list(quote)}) = (SELECT ${list(next)} FROM ${has}) WHERE (SELECT ${condition} FROM ${has})`;
}

/** SQL for whether a generated column of the key is NULL, with which a record would conflict with nothing. */
export function lacksGeneratedKey({ table, proposed }: Source): string {
  const [index] = table.keyIndexes;
  const generated = index?.matchesNulls
    ? []
    : (index?.columns.filter((name) => table.column(name).generatedFrom) ?? []);
  return generated.map((name) => `${proposed(name)} IS NULL`).join(' OR ');
}

/**
 * A query for `"etl.members"`: by key, which members each record has, since `excluded` does not tell. It leaves out a key
 * that is there twice.
 */
export function membersByKey(source: Source): string {
  return `SELECT jsonb_object_agg(key, has) AS by_key FROM (
    SELECT ${keyText(source, source.proposed)} COLLATE "C" AS key, min(etl_has::text COLLATE "C") AS has
    FROM "etl.sent" AS sent GROUP BY 1 HAVING count(*) = 1) AS keys`;
}

/** All records have the same principal, so that is left out. Printing a row takes far longer than printing one value. */
function keyText({ table }: Source, values: Values): string {
  const names = table.plan.onConflict?.key.filter((name) => name !== table.plan.principalColumn) ?? [];
  const isOneValue = names.length === 1 && !table.keyIndexes[0]?.matchesNulls;
  return `${isOneValue ? '' : 'ROW'}(${names.map(values)})::text`;
}

/** Where a trigger may change the key, each record leaves its members in a setting just before it is inserted. */
export const NOTE_MEMBERS = `WHERE set_config('etl_contract.members', sent.etl_has::text, true) IS NOT NULL`;
const NOTED_MEMBERS = `(SELECT current_setting('etl_contract.members')::varbit AS etl_has OFFSET 0) AS members`;

/** For a key that is repeated, the statement fails, and is then made for fewer records. */
function membersOfExcluded(source: Source): string {
  if (source.shape.isSingle) return '"etl.sent"';
  if (source.table.facts.hasInsertTrigger) return NOTED_MEMBERS;
  const found = `(SELECT by_key FROM "etl.members") ->> ${keyText(source, columnsOf('excluded'))}`;
  const twoRows = `(VALUES (''), (''))`;
  return `(SELECT coalesce(${found}, ${twoRows})::varbit AS etl_has OFFSET 0) AS members`;
}
