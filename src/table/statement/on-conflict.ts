// The ON CONFLICT clause. An update sets only the columns for which its record has a member, and happens only if that changes
// the row. In the clause, `stored` is the row in the table and `excluded` is the row that the record would have inserted.
import { quote } from '../../postgres/identifier.js';
import type { UniqueIndex } from '../catalog/facts.js';
import { assertion } from '../catalog/stamp.js';
import { columnsOf, isNewer, type Values } from './expressions.js';
import type { Source } from './source.js';
import { merged } from './stored-row.js';

/**
 * ON CONFLICT sees only the table's columns, and not the bits in `sent.etl_has` that say which members a record has. So each
 * record puts its bits into a setting on its way to the INSERT, with this WHERE clause, and `NOTED_MEMBERS` reads them back.
 * PostgreSQL takes the next record only when it has finished with this one.
 */
export const NOTE_MEMBERS = `WHERE set_config('etl_contract.members', sent.etl_has::text, true) IS NOT NULL`;
const NOTED_MEMBERS = `current_setting('etl_contract.members')::varbit`;

/** Up to this many marked columns, it is quicker to read the setting for each than to read it once, in a subquery. */
const FEW_MARKED = 8;

const stored = columnsOf('stored');
const excluded = columnsOf('excluded');

export function onConflict(source: Source, index: UniqueIndex): string {
  const { table } = source;
  const predicates = table.keyIndexes.flatMap(({ predicate }) => (predicate ? `(${predicate})` : []));
  const parts = index.parts.map(({ expression }) => `(${expression})`);
  const target = `ON CONFLICT (${parts.join(', ')})${predicates.length > 0 ? ` WHERE ${predicates.join(' AND ')}` : ''}`;
  const changed = table.updated.filter((column) => source.isGiven(column));
  if (changed.length === 0) {
    // A later step of a script may change the row. An update that never happens locks it now, in the order of the keys.
    const any = source.isStep && table.updated.find(({ isAlwaysGenerated }) => !isAlwaysGenerated);
    return any ? `${target} DO UPDATE SET ${quote(any.name)} = DEFAULT WHERE false` : `${target} DO NOTHING`;
  }

  const hasFewMarked = source.marked.length <= FEW_MARKED;
  const next = valuesAfterUpdate(source, hasFewMarked ? NOTED_MEMBERS : 'etl_has');
  const list = (values: Values): string => changed.map(({ name }) => values(name)).join(', ');
  // `*<>` compares bytes, so it works for types that have no equality, and sees 1.0 become 1.00.
  let condition = `ROW(${list(stored)})::record *<> ROW(${list(next)})::record`;
  if (table.plan.newerBy.length > 0) condition = `${isNewer(table, next, stored)} AND ${condition}`;
  const update = `${target} DO UPDATE SET (${list(quote)})`;
  if (hasFewMarked) return `${update} = ROW(${list(next)}) WHERE ${condition}`;
  const members = `(SELECT ${NOTED_MEMBERS} AS etl_has OFFSET 0) AS members`;
  return `${update} = (SELECT ${list(next)} FROM ${members}) WHERE (SELECT ${condition} FROM ${members})`;
}

/** The row as the update would leave it: with the record's value where it has a member, and else with the stored one. */
function valuesAfterUpdate({ table, shape, marked }: Source, bits: string): Values {
  return (name) => {
    const column = table.column(name);
    if (column === table.jsonColumn) return `${merged(column, stored(name), excluded(name))}::${column.declared}`;
    const fed = table.fedColumn(name);
    if (!fed) return excluded(name);
    return {
      all: excluded(name),
      none: stored(name),
      not_null: `coalesce(${excluded(name)}, ${stored(name)})`,
      marked: `CASE get_bit(${bits}, ${marked.indexOf(fed)}) WHEN 1 THEN ${excluded(name)} ELSE ${stored(name)} END`,
    }[shape.presence[fed.at] ?? 'all'];
  };
}

/**
 * A condition that fails its statement if a generated column of the key is NULL, since such a record would conflict with
 * nothing. There is none if the key has no such column.
 */
export function generatedKeyTest({ table, proposed }: Source): string | undefined {
  const [index] = table.keyIndexes;
  if (!index || index.matchesNulls) return undefined;
  const generated = index.columns.filter((name) => table.column(name).generatedFrom);
  const isNull = generated.map((name) => `${proposed(name)} IS NULL`).join(' OR ');
  return isNull ? assertion(`NOT (${isNull})`, 'a record has no key') : undefined;
}
