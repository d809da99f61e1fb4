// The statement that writes records: an INSERT that selects from a `Source`, with ON CONFLICT if the target has a key.
import { quote } from '../../postgres/identifier.js';
import type { ShortcutStore, Statement } from '../../store/shortcut.js';
import type { Table } from '../catalog/table.js';
import type { Rows } from '../rows/rows.js';
import { columnsOf, keyOrder } from './expressions.js';
import { generatedKeyTest, NOTE_MEMBERS, onConflict } from './on-conflict.js';
import { loosened, type Shape, shapeOf } from './shape.js';
import { Source } from './source.js';
import { completed, joinStored, keptColumns } from './stored-row.js';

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

/** A cache of the statements that have been built for each table, by a name for all that their text depends on. */
const builtInserts = new WeakMap<Table, Map<string, Insert>>();

/**
 * The statement for a whole batch. It selects its counts as JSON, unless `insertsAll` holds. With a `store`, it is that
 * store's shortcut, and also saves the counts with the key.
 */
export function insertStatement(rows: Rows, positions: readonly number[], store?: ShortcutStore): Statement {
  const { table } = rows;
  const keyHash = insertsAll(table) ? undefined : store?.keyHash;
  const nameOf = ({ isSingle, presence, binary }: Shape): string =>
    `${store?.schema} ${!keyHash} ${isSingle} ${presence.join()} ${binary?.join()}`;
  const built = builtInserts.get(table) ?? new Map<string, Insert>();
  const { isSingle, presence } = shapeOf(rows, positions);
  const exact = { isSingle, presence, binary: table.fed.map((column) => rows.cells.hasBinaryList(column)) };
  let insert = built.get(nameOf(exact));
  if (!insert) {
    const shape = built.size < MAX_EXACT_SHAPES ? exact : loosened(table, exact);
    const hasRoom = built.size < MAX_SHAPES;
    insert =
      built.get(nameOf(shape)) ??
      buildInsert(new Source(table, shape, { storeSchema: store?.schema }), keyHash && store?.schema, hasRoom);
    if (hasRoom) builtInserts.set(table, built.set(nameOf(shape), insert));
  }
  const values = insert.source.bind(rows, positions);
  if (keyHash) values.push(keyHash);
  return { text: insert.text, values, isHot: insert.isHot };
}

/** Whether a statement that succeeds has surely inserted every record, so that it need not count them. */
export const insertsAll = ({ plan, isPlain }: Table): boolean => !plan.onConflict && isPlain;

/** With `savingSchema`, the statement saves its counts with the key whose hash is its last parameter. */
function buildInsert(source: Source, savingSchema: string | undefined, mayPrepare: boolean): Insert {
  const { table } = source;
  if (insertsAll(table)) return { source, text: plainInsert(source), isHot: mayPrepare };
  const counts = `format('{"inserted":%s,"updated":%s,"unchanged":%s}', ${COUNTS}, ${source.count} - count(*))`;
  const saved = savingSchema ? `${savingSchema}.save_result($${source.binders.length + 1}::text, ${counts})` : counts;
  // A statement that reads the table is not prepared: a plan from when the table was small would scan it for each record.
  const readsTable = keptColumns(source).length > 0 || (table.updated.length > 0 && table.facts.kind !== 'r');
  return { source, text: countingInsert(source, `${saved} AS counts`), isHot: mayPrepare && !readsTable };
}

/** The INSERT by itself. */
export function plainInsert(source: Source): string {
  const { table, shape } = source;
  const kept = keptColumns(source);
  const columns = table.facts.columns.filter((column) => source.isGiven(column) || kept.includes(column));
  const names = columns.length > 0 ? `(${columns.map(({ name }) => quote(name))})` : '';
  const values = columns.map((column) => (kept.includes(column) ? completed(source, column) : source.given(column)));

  // Every write takes its rows in the order of their keys, so that no two can wait for each other.
  const [index] = table.keyIndexes;
  const order = index && !shape.isSingle ? `ORDER BY ${keyOrder(index, source.proposed)}, etl_number` : '';
  const keyTest = generatedKeyTest(source);
  // OFFSET keeps the planner from moving `NOTE_MEMBERS` into the subquery, where it would run for all records before the sort.
  const notesMembers = table.updated.length > 0 && source.marked.length > 0;
  const sent = `SELECT * FROM ${source.sql} AS sent ${keyTest ? `WHERE ${keyTest}` : ''} ${order}`;

  return `INSERT INTO ${table.plan.table} AS stored ${names}
    SELECT ${values.join(', ')} FROM (${sent} ${notesMembers ? 'OFFSET 0' : ''}) AS sent
    ${kept.length > 0 ? joinStored(source, kept, 'FOR NO KEY UPDATE') : ''} ${notesMembers ? NOTE_MEMBERS : ''}
    ${index ? onConflict(source, index) : ''}`;
}

/** For the `results` of `countingInsert`: how many rows were inserted, and how many updated. */
export const COUNTS = 'count(*) FILTER (WHERE is_new), count(*) FILTER (WHERE NOT is_new)';

/** A WITH hides a table of the same name. No target's table has this one, since its dot would stand for a schema. */
const WRITTEN = '"etl.written"';

/** The INSERT inside a query that selects `results` from the rows it has written, each of which has a column `is_new`. */
export function countingInsert(source: Source, results: string): string {
  const { table } = source;
  const select = (returned: string, from = WRITTEN): string =>
    `WITH ${WRITTEN} AS (${plainInsert(source)} RETURNING ${returned}) SELECT ${results} FROM ${from}`;
  if (table.updated.length === 0) return select('true AS is_new');
  // ON CONFLICT locks a row before it updates it, and `xmax` still shows that lock. Only an ordinary table has that column.
  if (table.facts.kind === 'r') return select(`stored.xmax = '0' AS is_new`);

  // Elsewhere a row is new if its key was not there when the statement began. That is asked outside RETURNING, where Citus
  // takes no subquery.
  const earlier = `SELECT FROM ${table.plan.table} AS earlier WHERE ${source.finds(columnsOf('written'))} OFFSET 0`;
  const judged = `(SELECT NOT EXISTS (${earlier}) AS is_new FROM ${WRITTEN} AS written OFFSET 0) AS judged`;
  return select(table.keyColumns.map(columnsOf('stored')).join(', '), judged);
}
