// The ON CONFLICT clause. An update sets only the columns for which its record has a member, and happens only if that changes
// the row. In the clause, `stored` is the row in the table and `excluded` is the row that the record would have inserted.
import { quote } from '../../postgres/identifier.js';
import type { ColumnFacts, UniqueIndex } from '../catalog/facts.js';
import { assertion } from '../catalog/stamp.js';
import { keptValue, mayHaveBlank } from './blanks.js';
import { columnsOf, isNewer, type Values } from './expressions.js';
import { IS_DELETE, type Source } from './source.js';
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
  const changed = table.updated.filter((column) => source.isGiven(column) || mayHaveBlank(table, column));
  if (changed.length === 0) {
    // A later step of a script may change the row. An update that never happens locks it now, in the order of the keys.
    const any = source.isStep && table.updated.find(({ isAlwaysGenerated }) => !isAlwaysGenerated);
    return any ? `${target} DO UPDATE SET ${quote(any.name)} = DEFAULT WHERE false` : `${target} DO NOTHING`;
  }

  const hasFewMarked = source.marked.length <= FEW_MARKED;
  const next = valuesAfterUpdate(source, hasFewMarked ? NOTED_MEMBERS : 'etl_has');
  const list = (values: Values): string => changed.map(({ name }) => values(name)).join(', ');
  // `*<>` compares bytes, so it works for types that have no equality, and sees 1.0 become 1.00.
  const changesRow = `ROW(${list(stored)})::record *<> ROW(${list(next)})::record`;
  const condition = `${takesEffect(source, next)} AND ${changesRow}`;
  const update = `${target} DO UPDATE SET (${list(quote)})`;
  if (hasFewMarked) return `${update} = ROW(${list(next)}) WHERE ${condition}`;
  const members = `(SELECT ${NOTED_MEMBERS} AS etl_has OFFSET 0) AS members`;
  return `${update} = (SELECT ${list(next)} FROM ${members}) WHERE (SELECT ${condition} FROM ${members})`;
}

/** SQL for whether a record may change the stored row, which would then have the values `next`. */
function takesEffect(source: Source, next: Values): string {
  const { table } = source;
  // Under the action `skip`, a record can only bring a deleted row back.
  if (table.softDelete && table.plan.onConflict?.action === 'skip') return table.softDelete.isDeleted('stored');
  if (table.plan.newerBy.length === 0) return 'true';
  const [isRecordNewer, isNotOlder] = [isNewer(table, next, stored), `NOT ${isNewer(table, stored, next)}`];
  // A row that one snapshot lacks may be back in the next with the version that it had.
  const comesBack =
    table.plan.isSnapshot && table.softDelete && `${table.softDelete.isDeleted('stored')} AND ${isNotOlder}`;
  // A delete wins a tie, since a source often gives it the version of the row's last update.
  return ifDelete(source, isNotOlder, comesBack ? `(${isRecordNewer} OR ${comesBack})` : isRecordNewer);
}

/** Chooses between two pieces of SQL by whether the record is a delete, which here shows in the row that it proposes. */
function ifDelete({ table, shape }: Source, forDelete: string, otherwise: string): string {
  if (!shape.hasDeletes || !table.remembersDeletes) return otherwise;
  return `CASE WHEN ${table.softDelete?.isDeleted('excluded')} THEN ${forDelete} ELSE ${otherwise} END`;
}

/** The row as the update would leave it. */
function valuesAfterUpdate(source: Source, bits: string): Values {
  const { table } = source;
  const { softDelete } = table;
  return (name) => {
    // A row that is deleted again keeps the time of its first delete, and a live row keeps a NULL in a boolean column.
    if (name === softDelete?.column.name) {
      const stays = `${softDelete.isDeleted('stored')} = ${softDelete.isDeleted('excluded')}`;
      return `CASE WHEN ${stays} THEN ${stored(name)} ELSE ${excluded(name)} END`;
    }
    const value = sentOrStored(source, table.column(name), bits);
    return table.isSetByDelete(name) ? value : ifDelete(source, stored(name), value);
  };
}

/** SQL for the record's value where it has a member for the column, and else for the stored one. */
function sentOrStored({ table, shape, marked }: Source, column: ColumnFacts, bits: string): string {
  const { name } = column;
  if (column === table.jsonColumn) return `${merged(column, stored(name), excluded(name))}::${column.declared}`;
  const fed = table.fedColumn(name);
  if (!fed) return excluded(name);
  const kept = keptValue(table, column);
  return {
    all: excluded(name),
    none: kept,
    not_null: `coalesce(${excluded(name)}, ${kept})`,
    marked: `CASE get_bit(${bits}, ${marked.indexOf(fed)}) WHEN 1 THEN ${excluded(name)} ELSE ${kept} END`,
  }[shape.presence[fed.at] ?? 'all'];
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

/** The same for a delete for which a generated column of `newerBy` is NULL, since it would never take effect. */
export function generatedVersionTest({ table, shape, proposed }: Source): string | undefined {
  const generated = shape.hasDeletes ? table.plan.newerBy.filter((name) => table.column(name).generatedFrom) : [];
  const isNull = generated.map((name) => `${proposed(name)} IS NULL`).join(' OR ');
  return isNull
    ? assertion(`CASE WHEN ${IS_DELETE} THEN NOT (${isNull}) ELSE true END`, 'a delete has no version')
    : undefined;
}
