// What the records of one batch have to do with each other. The database compares the values, since it knows when two
// spellings are one.
import type { RunStatements } from '../../store/tx-lookup.js';
import type { Constraint } from '../catalog/describe.js';
import { narrowShape, shapeOf } from '../catalog/shape.js';
import type { Rows } from '../rows/rows.js';
import { completed, joinStored } from '../rows/stored-row.js';
import { columnsOf, keyOrder, type Values } from '../write/expressions.js';
import { Source } from '../write/source.js';

/** By position, the place of the record's key in the order of its index. Empty without `onConflict`. */
export type KeyRanks = ReadonlyMap<number, number>;

/** By position, the records that may have to be written before this one or with it. */
export type Needs = ReadonlyMap<number, readonly number[]>;

/** Whether two records spell their key alike, which is nearly always how a key is repeated. */
export function repeatsKey(rows: Rows, positions: readonly number[]): boolean {
  const { table, cells } = rows;
  if (table.updated.length === 0 || positions.length === 1) return false;
  const keys = table.fed.filter(({ isKey }) => isKey);
  const [first] = keys;
  if (!first) return false;
  const keyAt = (position: number): unknown =>
    keys.length === 1 ? cells.get(first, position) : keys.map((column) => cells.get(column, position)).join('\0');
  return new Set(positions.map(keyAt)).size < positions.length;
}

export async function rankKeys(run: RunStatements, rows: Rows, positions: readonly number[]): Promise<KeyRanks> {
  const [index] = rows.table.keyIndexes;
  if (!index) return new Map();
  if (positions.length < 2) return new Map(positions.map((position) => [position, 1]));
  const source = new Source(rows.table, narrowShape(rows, positions));
  const ranks = `SELECT etl_number, rank() OVER (ORDER BY ${keyOrder(index, source.proposed)}) FROM ${source.sql} AS sent`;
  return new Map(await readPairs(run, ranks, source, rows, positions));
}

/** Records of one key stay in their order. */
export function inKeyOrder(positions: readonly number[], keys: KeyRanks): number[] {
  return positions.toSorted((a, b) => (keys.get(a) ?? 0) - (keys.get(b) ?? 0));
}

export async function findNeeds(
  run: RunStatements,
  rows: Rows,
  positions: readonly number[],
  keys: KeyRanks,
): Promise<Needs> {
  const { table } = rows;
  const needs = new Map<number, number[]>();
  const add = (position: number, needed: number): unknown =>
    position === needed || needs.get(position)?.push(needed) || needs.set(position, [needed]);

  const lastOfKey = new Map<number, number>();
  for (const [position, key] of keys) {
    add(position, lastOfKey.get(key) ?? position);
    lastOfKey.set(key, position);
  }
  if (positions.length < 2) return needs;

  const linking = table.facts.constraints
    .map((each) => knownPart(rows, each))
    .filter((each) => linksRecords(rows, each));
  for (const constraint of linking) {
    const source = new Source(table, shapeOf(rows, positions));
    const pairs = await readPairs(run, holdersQuery(source, constraint), source, rows, positions);
    for (const [position, number] of pairs) add(position, positions[number] as number);
  }
  return needs;
}

/**
 * A foreign key without the columns that a default fills, such as the tenant's. Leaving columns out can only match more
 * records, which is safe: a needless link costs time, a missed one may cost a wrong refusal.
 */
function knownPart({ table }: Rows, constraint: Constraint): Constraint {
  const { columns, references } = constraint;
  if (!references) return constraint;
  const isKnown = (_: string, at: number): boolean => table.isFromRecord(references[at] as string);
  return { ...constraint, columns: columns.filter(isKnown), references: references.filter(isKnown) };
}

/** A foreign key may point to another record, and a deferrable unique value may be given up by one. */
function linksRecords({ table }: Rows, { kind, columns, references, isDeferrable }: Constraint): boolean {
  if (!columns.some((name) => table.isFromRecord(name))) return false;
  return references !== null || (kind === 'u' && isDeferrable && table.updated.length > 0);
}

/** For each record, the first that holds the values which it wants for the constraint's columns. */
function holdersQuery(source: Source, { columns, references }: Constraint): string {
  const { table } = source;
  const updates = table.updated.length > 0;
  const next: Values = (name) =>
    updates && !table.column(name).generatedFrom ? completed(source, table.column(name)) : source.proposed(name);
  const read = [...new Set([...columns, ...(references ?? [])])].map((name) => table.column(name));
  // A trigger may tidy the text of a key, so there the values also match in another case or with spaces around them.
  const loosely = (value: string, at: number): string =>
    table.facts.hasInsertTrigger && table.column(columns[at] as string).collation
      ? `lower(trim(${value}::text))`
      : value;
  const side = (holds: boolean, values: string[]): string =>
    `SELECT etl_number, ${holds}, ${values.map(loosely).join(', ')} FROM ${source.sql} AS sent ${updates ? joinStored(source, read) : ''}`;
  const names = columns.map((_, at) => `value${at}`).join(', ');
  return `SELECT number, holder FROM (
    SELECT number, holds, min(number) FILTER (WHERE holds) OVER (PARTITION BY ${names}) AS holder
    FROM (${side(false, columns.map(next))} UNION ALL ${side(true, references?.map(next) ?? columns.map(columnsOf('old')))})
      AS sides (number, holds, ${names})
    WHERE num_nulls(${names}) = 0) AS matched
  WHERE NOT holds AND holder IS NOT NULL`;
}

/** Runs a query for a record's number and another integer, and gives them by position, in order. */
async function readPairs(
  run: RunStatements,
  query: string,
  source: Source,
  rows: Rows,
  positions: readonly number[],
): Promise<[position: number, value: number][]> {
  const text = `SELECT json_agg(ARRAY[number, value] ORDER BY number)::text AS pairs FROM (${query}) AS found (number, value)`;
  const [reply] = await run([{ text, values: source.bind(rows, positions) }]);
  const pairs: [number, number][] = JSON.parse(reply?.rows[0]?.[0] ?? '[]');
  return pairs.map(([number, value]) => [positions[number] as number, value]);
}
