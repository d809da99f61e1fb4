// The one statement that writes records: INSERT, with ON CONFLICT where the target has a key.

import { quote } from '../../postgres/identifier.js';
import type { ShortcutStore, Statement } from '../../store/shortcut.js';
import type { ColumnFacts } from '../catalog/facts.js';
import { assertion } from '../catalog/stamp.js';
import type { Table } from '../catalog/table.js';
import type { Rows } from '../rows/rows.js';
import { columnsOf, defaultOf, keyOrder } from './expressions.js';
import { lacksGeneratedKey, membersByKey, NOTE_MEMBERS, onConflict } from './on-conflict.js';
import { loosened, type Shape, shapeOf } from './shape.js';
import { Source } from './source.js';
import { completed, joinStored, keptColumns } from './stored-row.js';

/** Each prepared statement takes memory in every session. Past the first limit, shapes are made to share statements. */
const MAX_EXACT_SHAPES = 12;
const MAX_SHAPES = 24;

interface Insert {
  readonly source: Source;
  readonly text: string;
  readonly isHot: boolean;
}

const inserts = new WeakMap<Table, Map<string, Insert>>();

/** Its reply is its counts as JSON, or nothing if it simply inserts every record. A `store` makes it a shortcut. */
export function insertStatement(rows: Rows, positions: readonly number[], store?: ShortcutStore): Statement {
  const { table } = rows;
  const keyHash = insertsAll(table) ? undefined : store?.keyHash;
  const nameOf = ({ isSingle, presence, binary }: Shape): string =>
    `${store?.schema} ${!keyHash} ${isSingle} ${presence.join()} ${binary?.join()}`;
  const known = inserts.get(table) ?? new Map<string, Insert>();
  const { isSingle, presence } = shapeOf(rows, positions);
  const exact = { isSingle, presence, binary: table.fed.map((column) => rows.cells.hasBinaryList(column)) };
  let insert = known.get(nameOf(exact));
  if (!insert) {
    const shape = known.size < MAX_EXACT_SHAPES ? exact : loosened(table, exact);
    const hasRoom = known.size < MAX_SHAPES;
    insert =
      known.get(nameOf(shape)) ??
      buildInsert(new Source(table, shape, { storeSchema: store?.schema }), keyHash && store?.schema, hasRoom);
    if (hasRoom) inserts.set(table, known.set(nameOf(shape), insert));
  }
  const values = insert.source.bind(rows, positions);
  if (keyHash) values.push(keyHash);
  return { text: insert.text, values, isHot: insert.isHot };
}

export const insertsAll = ({ plan, isPlain }: Table): boolean => !plan.onConflict && isPlain;

/** With `savingSchema`, it saves its counts with the key that is its last parameter. */
function buildInsert(source: Source, savingSchema: string | undefined, mayPrepare: boolean): Insert {
  const { table } = source;
  if (insertsAll(table)) return { source, text: plainInsert(source), isHot: mayPrepare };
  const counts = `format('{"inserted":%s,"updated":%s,"unchanged":%s}', ${COUNTS}, ${source.count} - count(*))`;
  const saved = savingSchema ? `${savingSchema}.save_result($${source.binders.length + 1}::text, ${counts})` : counts;
  // A plan that was kept from when the table was small would read all of it for each record.
  const readsTable = keptColumns(source).length > 0 || (table.updated.length > 0 && table.facts.kind !== 'r');
  return { source, text: countingInsert(source, `${saved} AS counts`), isHot: mayPrepare && !readsTable };
}

/** For `countingInsert`: how many rows were inserted, and how many updated. */
export const COUNTS = 'count(*) FILTER (WHERE is_new), count(*) FILTER (WHERE NOT is_new)';

/** The statement that gives nothing. */
export function plainInsert(source: Source): string {
  const { tables, insert } = piecesOf(source);
  return tables.length > 0 ? `WITH ${tables.join(', ')} ${insert}` : insert;
}

/** The statement that selects `results` from the rows that it has written, each of which has a column `is_new`. */
export function countingInsert(source: Source, results: string): string {
  const { table } = source;
  const { tables, insert } = piecesOf(source);
  const select = (returned: string, from: string): string =>
    `WITH ${[...tables, `"etl.written" AS (${insert} RETURNING ${returned})`].join(', ')} SELECT ${results} FROM ${from}`;
  if (table.updated.length === 0) return select('true AS is_new', '"etl.written"');
  // An updated row bears the lock that was taken on it. Only an ordinary table shows that.
  if (table.facts.kind === 'r') return select(`stored.xmax = '0' AS is_new`, '"etl.written"');

  // Elsewhere a row is new if its key was not there when the statement began. Citus takes no subquery in RETURNING.
  const key = new Set(table.keyIndexes.flatMap(({ columns, predicateColumns }) => [...columns, ...predicateColumns]));
  const earlier = `SELECT FROM ${table.plan.table} AS earlier WHERE ${source.finds(columnsOf('written'))} OFFSET 0`;
  const judged = `(SELECT NOT EXISTS (${earlier}) AS is_new FROM "etl.written" AS written OFFSET 0) AS judged`;
  return select([...key].map(columnsOf('stored')).join(', '), judged);
}

/** The INSERT, and the tables that a WITH must define for it. */
function piecesOf(source: Source): { tables: string[]; insert: string } {
  const { table, shape } = source;
  const { plan, facts, keyIndexes } = table;
  const kept = keptColumns(source);
  const isGiven = (column: ColumnFacts): boolean => source.given(column, '') !== '';
  const columns = facts.columns.filter((column) => isGiven(column) || kept.includes(column));
  const values = columns.map((column) =>
    kept.includes(column) ? completed(source, column) : source.given(column, defaultOf(column)),
  );

  // Every writer takes its rows in the order of their keys, so that no two can wait for each other.
  const [index] = keyIndexes;
  const order = index && !shape.isSingle ? `ORDER BY ${keyOrder(index, source.proposed)}, etl_number` : '';
  const lacksKey = lacksGeneratedKey(source);
  const keyTest = lacksKey ? `WHERE ${assertion(`NOT (${lacksKey})`, 'a record has no key')}` : '';
  const sent = `(SELECT * FROM ${source.sql} AS sent ${keyTest} ${order})`;

  // Where the records have different members, ON CONFLICT must look up those of each.
  const isMixed = table.updated.length > 0 && source.mixed.length > 0;
  const notesMembers = isMixed && !shape.isSingle && facts.hasInsertTrigger;
  const tables = isMixed ? [`"etl.sent" AS ${notesMembers ? 'MATERIALIZED' : ''} ${sent}`] : [];
  if (isMixed && !shape.isSingle && !notesMembers) tables.push(`"etl.members" AS (${membersByKey(source)})`);

  const names = columns.length > 0 ? `(${columns.map(({ name }) => quote(name))})` : '';
  const insert = `INSERT INTO ${plan.table} AS stored ${names}
    SELECT ${values.join(', ')} FROM ${isMixed ? '"etl.sent"' : sent} AS sent
    ${kept.length > 0 ? joinStored(source, kept, 'FOR NO KEY UPDATE') : ''} ${notesMembers ? NOTE_MEMBERS : ''}
    ${index ? onConflict(source, index) : ''}`;
  return { tables, insert };
}
