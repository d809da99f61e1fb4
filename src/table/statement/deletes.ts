// One statement takes deletes and other records together, so that it locks all their rows in the order of the keys.
//
// Without `newerBy`, a delete only locks its row while the INSERT goes through the records. A DELETE, or under `softDelete`
// an UPDATE, then deals with those rows. With `newerBy`, a delete is itself an upsert: see deleted-row.ts.
import { quote } from '../../postgres/identifier.js';
import type { UniqueIndex } from '../catalog/facts.js';
import { assertion } from '../catalog/stamp.js';
import { isOneHeap, keyOrder, storedRows, type Values } from './expressions.js';
import { IS_DELETE, type Source } from './source.js';

/** The queries of a WITH, for a statement whose deletes are no upserts. */
interface DeleteQueries {
  /** Gives the records of `sorted`, and locks the row of each delete as it comes to it. */
  readonly locking: string;
  /** Deletes those rows, and gives a row for each. It reads the records from the query `locking`. */
  readonly deleting: string;
}

/** `sorted` is a query for the records in the order of their keys, and `lockingName` is what the WITH calls `locking`. */
export function deleteQueries(source: Source, sorted: string, lockingName: string): DeleteQueries {
  const { table } = source;
  const { softDelete } = table;
  const index = table.keyIndexes[0] as UniqueIndex;
  const lock = softDelete ? 'FOR NO KEY UPDATE' : 'FOR UPDATE';
  const lookUp = (locking: string): string => `LEFT JOIN LATERAL (
    SELECT ${isOneHeap(table) ? 'ctid' : 'true'} AS etl_found FROM ${storedRows(table)} AS stored
    WHERE ${IS_DELETE} AND ${findsByKey(source, index, source.proposed)} LIMIT 1 ${locking}) AS old ON true`;
  const locked = `${lockingName} AS sent`;
  const hasRow = `${IS_DELETE} AND sent.etl_found IS NOT NULL`;

  // The planner may turn a join into a scan, so a row is found by its place where that is possible. If another transaction has
  // just updated it, the statement sees it in one place and has locked it in another, and must be given both.
  const places = `SELECT unnest(ARRAY[sent.etl_found, old.etl_found]) FROM ${locked} ${lookUp('')} WHERE ${hasRow}`;
  const aliasOf: Values = (name) => `"etl.${index.columns.indexOf(name)}"`;
  const keys = [...new Set(index.columns)].map((name) => `${source.proposed(name)} AS ${aliasOf(name)}`);
  const which = isOneHeap(table)
    ? `stored.ctid = ANY (ARRAY(${places}))`
    : `EXISTS (SELECT FROM (SELECT ${keys} FROM ${locked} WHERE ${hasRow} OFFSET 0) AS gone WHERE ${findsByKey(source, index, aliasOf)})`;

  const change = softDelete
    ? `UPDATE ${storedRows(table)} AS stored SET ${quote(softDelete.column.name)} = ${softDelete.deleted}
      WHERE NOT ${softDelete.isDeleted('stored')} AND`
    : `DELETE FROM ${storedRows(table)} AS stored WHERE`;
  return {
    locking: `SELECT sent.*, old.etl_found FROM ${withDistinctKeys(source, index, sorted)} AS sent ${lookUp(lock)}`,
    deleting: `${change} ${which} RETURNING true`,
  };
}

/** Finds the row with this key. A delete has nothing but its key, so a partial index's condition is asked of the row alone. */
function findsByKey(source: Source, index: UniqueIndex, key: Values): string {
  return source.finds((name) => (index.columns.includes(name) ? key(name) : `stored.${quote(name)}`));
}

/**
 * Fails the statement if two records have the same key, since its DELETE and its INSERT do not see each other's work. The
 * batch is then written in parts. Keys that are spelt alike have been found before.
 */
function withDistinctKeys(source: Source, index: UniqueIndex, sorted: string): string {
  if (source.shape.isSingle) return `(${sorted})`;
  const ranked = `SELECT *, rank() OVER keys = row_number() OVER keys AS etl_is_first FROM (${sorted}) AS sent
    WINDOW keys AS (ORDER BY ${keyOrder(index, source.proposed)})`;
  return `(SELECT * FROM (${ranked}) AS sent WHERE ${assertion('etl_is_first', 'a key comes twice (nothing is wrong)')})`;
}
