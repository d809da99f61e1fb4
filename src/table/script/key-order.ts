// Every write takes its rows in the order of their conflict keys, so that two writes never wait for each other. One statement
// does that with ORDER BY. A script needs the order beforehand, and asks the database for it, since only the database knows
// how the keys sort and when two spellings are the same key.
import type { RunStatements } from '../../store/tx-lookup.js';
import type { Rows } from '../rows/rows.js';
import { keyOrder } from '../statement/expressions.js';
import { narrowShape } from '../statement/shape.js';
import { Source } from '../statement/source.js';
import type { Part } from './script.js';

/** By position, the rank of the record's key. Records with the same key have the same rank. It is empty without `onConflict`. */
export type KeyRanks = ReadonlyMap<number, number>;

export async function rankKeys(run: RunStatements, rows: Rows, positions: Part): Promise<KeyRanks> {
  const [index] = rows.table.keyIndexes;
  if (!index) return new Map();
  if (positions.length < 2) return new Map(positions.map((position) => [position, 1]));
  const source = new Source(rows.table, narrowShape(rows, positions));
  const ranks = `SELECT etl_number, rank() OVER (ORDER BY ${keyOrder(index, source.proposed)}) FROM ${source.sql} AS sent`;
  return new Map(await readPairs(run, ranks, source, rows, positions));
}

/** Sorts records by their keys. Records with the same key stay in their order. */
export function inKeyOrder(positions: readonly number[], keys: KeyRanks): number[] {
  return positions.toSorted((a, b) => (keys.get(a) ?? 0) - (keys.get(b) ?? 0));
}

/** Runs a query on `source` that selects `etl_number` and an integer. Gives each record's position with its integer, in order. */
export async function readPairs(
  run: RunStatements,
  query: string,
  source: Source,
  rows: Rows,
  positions: Part,
): Promise<[position: number, value: number][]> {
  const text = `SELECT json_agg(ARRAY[number, value] ORDER BY number)::text AS pairs FROM (${query}) AS found (number, value)`;
  const [reply] = await run([{ text, values: source.bind(rows, positions) }]);
  const pairs: [number, number][] = JSON.parse(reply?.rows[0]?.[0] ?? '[]');
  return pairs.map(([number, value]) => [positions[number] as number, value]);
}
