// The statement that writes records: an INSERT that selects from a `Source`, with ON CONFLICT if the target has a key.
import { literal, quote } from '../../postgres/identifier.js';
import { offWhilePlanned } from '../../postgres/planner.js';
import type { ShortcutStore, Statement } from '../../store/shortcut.js';
import type { ColumnFacts } from '../catalog/facts.js';
import { hasPlainConstants } from '../catalog/stamp.js';
import type { Table } from '../catalog/table.js';
import type { Rows } from '../rows/rows.js';
import { countsOf } from './counts.js';
import { deletedValue } from './deleted-row.js';
import { deleteQueries } from './deletes.js';
import { columnsOf, isOneHeap, keyOrder } from './expressions.js';
import { generatedKeyTest, generatedVersionTest, NOTE_MEMBERS, onConflict } from './on-conflict.js';
import { isSameShape, loosened, type Shape, shapeOf } from './shape.js';
import { IS_DELETE, Source } from './source.js';
import { completed, joinStored, keptColumns } from './stored-row.js';
import { type NamedQuery, selectAfter } from './with.js';

/**
 * Each prepared statement takes memory in every session. So a table's first 12 shapes get a statement each, further ones
 * share more general statements, and from 24 on a statement is no longer prepared.
 */
const MAX_EXACT_SHAPES = 12;
const MAX_SHAPES = 24;

interface Insert {
  readonly source: Source;
  readonly text: string;
  readonly isHot: boolean;
}

/** A statement, with all that its text depends on besides its table and its source's shape. */
interface KeptInsert extends Insert {
  readonly schema: string | undefined;
  readonly insertsKey: boolean;
}

/** A cache of the statements that have been built for each table. */
const builtInserts = new WeakMap<Table, readonly KeptInsert[]>();

/**
 * The statement for a whole batch. It selects its counts as JSON, unless `insertsAll` holds. With a `store`, it is that
 * store's shortcut. If it counts, it then also inserts the request's key, with the counts as its result.
 */
export function insertStatement(rows: Rows, positions: readonly number[], store?: ShortcutStore): Statement {
  const { table } = rows;
  const key = insertsAll(table) ? undefined : store?.key;
  const built = builtInserts.get(table) ?? [];
  const find = (shape: Shape): KeptInsert | undefined =>
    built.find(
      (each) => each.schema === store?.schema && each.insertsKey === !!key && isSameShape(each.source.shape, shape),
    );
  const { isSingle, hasDeletes, presence } = shapeOf(rows, positions);
  const exact = { isSingle, hasDeletes, presence, typed: table.fed.map((column) => rows.cells.isTyped(column)) };
  let insert = find(exact);
  if (!insert) {
    const shape = built.length < MAX_EXACT_SHAPES ? exact : loosened(table, exact);
    insert = find(shape);
    if (!insert) {
      const hasRoom = built.length < MAX_SHAPES;
      const mayPrepare = hasRoom && hasPlainConstants(table.facts.styles, table.description);
      insert = { ...buildInsert(table, shape, store, mayPrepare), schema: store?.schema, insertsKey: !!key };
      if (hasRoom) builtInserts.set(table, [...built, insert]);
    }
  }
  const values = insert.source.bind(rows, positions);
  if (key) values.push(...key.values);
  return { text: insert.text, values, isHot: insert.isHot };
}

/** Whether a statement that succeeds has surely inserted every record, so that it need not count them. */
export const insertsAll = ({ plan, isPlain }: Table): boolean => !plan.onConflict && isPlain;

function buildInsert(table: Table, shape: Shape, store: ShortcutStore | undefined, mayPrepare: boolean): Insert {
  const source = new Source(table, shape, { storeSchema: store?.schema });
  if (insertsAll(table)) return { source, text: plainInsert(source), isHot: mayPrepare };
  // A statement that reads the table is prepared only with `planByIndex`, which needs a function of the store.
  const readsTable =
    shape.hasDeletes || keptColumns(source).length > 0 || (table.updated.length > 0 && table.facts.kind !== 'r');
  const byIndex = readsTable && store && isOneHeap(table) ? planByIndex(table, store.schema) : undefined;
  const write = writeOf(source);
  const withKey = (query: string): string => store?.key?.around(query, source.binders.length) ?? query;
  const text = selectAfter(byIndex ? [byIndex] : [], countsAsJson(source, write), write.queries, withKey);
  return { source, text, isHot: mayPrepare && (!readsTable || byIndex !== undefined) };
}

/** A scan that cannot be avoided looks very costly while scans are off, and JIT would then compile the statement on every run. */
const SCANS = ['enable_seqscan', 'jit'];

/**
 * Makes a prepared statement find its rows by index. It keeps its plan while the table grows, so a plan that scans a small table
 * for each record would soon be slow. The query must come first in the statement's WITH, which PostgreSQL plans first.
 */
function planByIndex({ plan }: Table, storeSchema: string): NamedQuery {
  return { name: '"etl.planned"', query: `SELECT ${offWhilePlanned(SCANS, plan.table, storeSchema)} AS restored` };
}

/** What a query must select, and from where, to give the write's `TableCounts` as JSON. */
function countsAsJson({ table: { plan }, shape, count }: Source, { judged, counts }: Write): string {
  if (shape.isSingle && !shape.hasDeletes) {
    // One record has only three outcomes, and to choose among them is quicker than to count.
    const json = (inserted: number, updated: number): string =>
      literal(JSON.stringify(countsOf(plan, 1, { inserted, updated })));
    const ifWritten = `SELECT CASE WHEN is_new THEN ${json(1, 0)} ELSE ${json(0, 1)} END FROM ${judged}`;
    return `coalesce((${ifWritten}), ${json(0, 0)}) AS counts`;
  }
  const names = ['inserted', 'updated', ...(plan.deleteWhen ? ['deleted'] : [])];
  const pattern = `{${names.map((name) => `"${name}":%s`)},"unchanged":%s}`;
  return `format('${pattern}', ${names}, ${count} - ${names.join(' - ')}) AS counts FROM ${counts}`;
}

/** A query for the records in the order of their keys. Every write takes its rows so, and no two can wait for each other. */
function sortedRecords(source: Source): string {
  const [index] = source.table.keyIndexes;
  const order = index && !source.shape.isSingle ? `ORDER BY ${keyOrder(index, source.proposed)}, etl_number` : '';
  const tests = [generatedKeyTest(source), generatedVersionTest(source)].filter(Boolean).join(' AND ');
  return `SELECT * FROM ${source.sql} AS sent ${tests && `WHERE ${tests}`} ${order}`;
}

/** The INSERT by itself. `records` is a query for those of the source that it is to write. */
export function plainInsert(source: Source, records = sortedRecords(source)): string {
  const { table, shape } = source;
  const takesDeletes = shape.hasDeletes && table.remembersDeletes;
  const kept = keptColumns(source);
  const isCopiedByDelete = ({ name, isIdentity, isAlwaysGenerated }: ColumnFacts): boolean =>
    takesDeletes && table.plan.members.has(name) && !isIdentity && !isAlwaysGenerated;
  const columns = table.facts.columns.filter(
    (column) => source.isGiven(column) || kept.includes(column) || isCopiedByDelete(column),
  );
  const names = columns.length > 0 ? `(${columns.map(({ name }) => quote(name))})` : '';
  const values = columns.map((column) => {
    const value = kept.includes(column) ? completed(source, column) : source.given(column);
    return takesDeletes ? `CASE WHEN ${IS_DELETE} THEN ${deletedValue(source, column)} ELSE ${value} END` : value;
  });

  // Unless there are kept columns, only the deletes need their stored rows.
  const finds = `${kept.length > 0 ? '' : `${IS_DELETE} AND`} ${source.finds(source.proposed)}`;
  const readsRows = takesDeletes || kept.length > 0;
  const join = readsRows ? joinStored(source, takesDeletes ? columns : kept, 'FOR NO KEY UPDATE', finds) : '';
  // OFFSET keeps the planner from moving `NOTE_MEMBERS` into the subquery, where it would run for all records before the sort.
  const notesMembers = table.updated.length > 0 && source.marked.length > 0;
  const [index] = table.keyIndexes;

  return `INSERT INTO ${table.plan.table} AS stored ${names}
    SELECT ${values.join(', ')} FROM (${records} ${notesMembers ? 'OFFSET 0' : ''}) AS sent
    ${join} ${notesMembers ? NOTE_MEMBERS : ''} ${index ? onConflict(source, index) : ''}`;
}

const WRITTEN = '"etl.written"';

/**
 * The whole write, as a query that selects `results` from its counts, which are `inserted`, `updated` and `deleted`. The
 * queries of `first` run to their end, one after another, before the write begins.
 */
export function countingWrite(source: Source, results: string, first: readonly NamedQuery[] = []): string {
  const { queries, counts } = writeOf(source);
  return selectAfter(first, `${results} FROM ${counts}`, queries);
}

/** The queries of a write, for a WITH, and two subqueries that tell what they did. */
interface Write {
  readonly queries: readonly NamedQuery[];
  /** This has a row for each row that the INSERT has written, with a column `is_new`. */
  readonly judged: string;
  /** This has one row, with the columns `inserted`, `updated` and `deleted`. */
  readonly counts: string;
}

function writeOf(source: Source): Write {
  const { table, shape } = source;
  const deletes = shape.hasDeletes && !table.remembersDeletes && deleteQueries(source, sortedRecords(source));
  const insert = plainInsert(source, deletes ? deletes.others : undefined);
  const isDeleted = shape.hasDeletes && table.remembersDeletes && table.softDelete?.isDeleted('stored');
  const { returned, judged } = findNewRows(source);
  const written = {
    name: WRITTEN,
    query: `${insert} RETURNING ${returned}, ${isDeleted || 'false'} AS etl_is_deleted`,
  };
  const queries = deletes ? [deletes.locking, written, deletes.deleting] : [written];

  // PostgreSQL runs the subquery only after it has counted all that the INSERT gives, so the rows are locked by then.
  const deleted = deletes ? deletes.count : 'count(*) FILTER (WHERE NOT is_new AND etl_is_deleted)';
  const counts = `(
    SELECT count(*) FILTER (WHERE is_new AND NOT etl_is_deleted) AS inserted,
      count(*) FILTER (WHERE NOT is_new AND NOT etl_is_deleted) AS updated, ${deleted} AS deleted
    FROM ${judged}) AS counts`;
  return { queries, judged, counts };
}

/** Gives what the INSERT must return, and SQL for the rows that it has written, each with a column `is_new`. */
function findNewRows(source: Source): { returned: string; judged: string } {
  const { table } = source;
  if (table.updated.length === 0) return { returned: 'true AS is_new', judged: WRITTEN };
  // ON CONFLICT locks a row before it updates it, and `xmax` still shows that lock. Only an ordinary table has that column.
  if (table.facts.kind === 'r') return { returned: `stored.xmax = '0' AS is_new`, judged: WRITTEN };

  // Elsewhere a row is new if its key was not there when the statement began. That is asked outside RETURNING, where Citus
  // takes no subquery.
  const earlier = `SELECT FROM ${table.plan.table} AS earlier WHERE ${source.finds(columnsOf('written'))} OFFSET 0`;
  const judged = `(SELECT NOT EXISTS (${earlier}) AS is_new, etl_is_deleted FROM ${WRITTEN} AS written OFFSET 0) AS judged`;
  return { returned: table.keyColumns.map(columnsOf('stored')).join(', '), judged };
}
