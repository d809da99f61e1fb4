// One statement takes deletes and other records together, so that it locks all their rows in the order of the keys.
//
// Without `newerBy`, a delete only locks its row while the INSERT goes through the records. A DELETE, or under `softDelete`
// an UPDATE, then deals with those rows. With `newerBy`, a delete is itself an upsert: see deleted-row.ts.
import { quote } from '../../postgres/identifier.js';
import type { UniqueIndex } from '../catalog/facts.js';
import { assertion } from '../catalog/stamp.js';
import type { Table } from '../catalog/table.js';
import { isOneHeap, keyOrder, storedRows, type Values } from './expressions.js';
import { IS_DELETE, type Source } from './source.js';
import type { NamedQuery } from './with.js';

const LOCKED = '"etl.locked"';
const DELETED = '"etl.deleted"';

/** The pieces of a statement with deletes, where there is no `newerBy`. */
interface DeleteQueries {
  /** Gives all the records, and locks the row of each delete as it comes to it. */
  readonly locking: NamedQuery;
  /** A query for the records that are not deletes. The INSERT reads it, and so drives `locking`. */
  readonly others: string;
  /** Deletes the locked rows. */
  readonly deleting: NamedQuery;
  /** SQL for the number of deleted rows. */
  readonly count: string;
}

/** `sorted` is a query for the records in the order of their keys. */
export function deleteQueries(source: Source, sorted: string): DeleteQueries {
  const { table } = source;
  const { softDelete } = table;
  const index = table.keyIndexes[0] as UniqueIndex;
  const lock = softDelete ? 'FOR NO KEY UPDATE' : 'FOR UPDATE';
  const lookUp = (locking: string): string => `LEFT JOIN LATERAL (
    SELECT ${isOneHeap(table) ? 'ctid' : 'true'} AS etl_found FROM ${storedRows(table)} AS stored
    WHERE ${IS_DELETE} AND ${findsByKey(source, index, source.proposed)} LIMIT 1 ${locking}) AS old ON true`;
  const locked = `${LOCKED} AS sent`;
  const hasRow = `${IS_DELETE} AND sent.etl_found IS NOT NULL`;

  // The planner may turn a join into a scan, so a row is found by its `ctid` where that is possible. If another transaction has
  // just updated the row, the version that the statement sees is not the one that it has locked, and the DELETE needs both.
  const places = `SELECT unnest(ARRAY[sent.etl_found, old.etl_found]) FROM ${locked} ${lookUp('')} WHERE ${hasRow}`;
  const aliasOf: Values = (name) => `"etl.${index.columns.indexOf(name)}"`;
  const keys = [...new Set(index.columns)].map((name) => `${source.proposed(name)} AS ${aliasOf(name)}`);
  const which = isOneHeap(table)
    ? `stored.ctid = ANY (ARRAY(${places}))`
    : `EXISTS (SELECT FROM (SELECT ${keys} FROM ${locked} WHERE ${hasRow} OFFSET 0) AS gone WHERE ${findsByKey(source, index, aliasOf)})`;

  const isLive = softDelete ? `AND NOT ${softDelete.isDeleted('stored')}` : '';
  const locking = `SELECT sent.*, old.etl_found FROM ${withDistinctKeys(source, index, sorted)} AS sent ${lookUp(lock)}`;

  // A DELETE passes over the rows that no policy lets it delete, and their deletes would be counted as `unchanged`.
  const count = `(SELECT count(*) FROM ${DELETED})`;
  const isAllowed = assertion(
    `${count} = (SELECT count(*) FROM ${locked} WHERE ${hasRow})`,
    'no policy allows a delete',
  );
  const mayBeForbidden = table.facts.hasRowSecurity && !softDelete && !table.facts.hasDeleteTrigger;
  return {
    locking: { name: LOCKED, query: locking },
    others: `SELECT * FROM ${locked} WHERE NOT ${IS_DELETE}`,
    deleting: { name: DELETED, query: `${deleteRows(table)} WHERE ${which} ${isLive} RETURNING true` },
    count: mayBeForbidden ? `CASE WHEN ${isAllowed} THEN ${count} END` : count,
  };
}

/** The start of a statement that deletes rows, or marks them under `softDelete`. It names the table `stored`. */
export function deleteRows(table: Table): string {
  const { softDelete } = table;
  const stored = `${storedRows(table)} AS stored`;
  return softDelete
    ? `UPDATE ${stored} SET ${quote(softDelete.column.name)} = ${softDelete.deleted}`
    : `DELETE FROM ${stored}`;
}

/** Finds the row with this key. A delete has nothing but its key, so only the row must meet a partial index's condition. */
function findsByKey(source: Source, index: UniqueIndex, key: Values): string {
  return source.finds((name) => (index.columns.includes(name) ? key(name) : `stored.${quote(name)}`));
}

/**
 * Fails the statement if two records have the same key, since its DELETE and its INSERT do not see each other's work. The
 * batch is then written in parts. This catches two spellings of one key, which `repeatsKey` cannot see.
 */
function withDistinctKeys(source: Source, index: UniqueIndex, sorted: string): string {
  if (source.shape.isSingle) return `(${sorted})`;
  const ranked = `SELECT *, rank() OVER keys = row_number() OVER keys AS etl_is_first FROM (${sorted}) AS sent
    WINDOW keys AS (ORDER BY ${keyOrder(index, source.proposed)})`;
  return `(SELECT * FROM (${ranked}) AS sent WHERE ${assertion('etl_is_first', 'a key comes twice (nothing is wrong)')})`;
}
