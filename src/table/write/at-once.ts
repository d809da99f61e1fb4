// The usual way to write a batch: one INSERT for all its records.
import { isRefusedByDatabase } from '../../postgres/driver/classify.js';
import type { ShortcutStore, Statement } from '../../store/shortcut.js';
import type { Constraint } from '../catalog/facts.js';
import type { Rows } from '../rows/rows.js';
import type { Savepoints } from '../savepoints.js';
import { mayCascade } from '../script/parts.js';
import { checkNow } from '../script/steps.js';
import { countsOf, type TableCounts } from '../statement/counts.js';
import { insertStatement } from '../statement/insert.js';
import { canShareInsert } from '../statement/shape.js';

/** Gives the statement that writes the whole batch, or `undefined` if it is already plain that no one statement can. */
export function oneStatement(rows: Rows, store?: ShortcutStore): Statement | undefined {
  const { table } = rows;
  if (rows.faults.size > 0 || !rows.fitsPrincipal) return undefined;
  // Only a script can count the rows that a rule lets through, or tell PostgreSQL which partitions to read.
  if (table.facts.hasRules || table.prunedBy.length > 0) return undefined;
  const positions = rows.goodPositions();
  if (mayCascade(rows) && rows.count > 1) return undefined;
  if (repeatsKey(rows, positions) || !canShareInsert(rows, positions)) return undefined;
  return insertStatement(rows, positions, store);
}

/** Gives the counts, or the error with which the database refused the one statement, or neither if there is no such statement. */
export async function writeAtOnce(
  db: Savepoints,
  rows: Rows,
  deferred: readonly Constraint[],
): Promise<{ counts?: TableCounts; error?: unknown }> {
  const statement = oneStatement(rows);
  if (!statement) return {};
  try {
    const [reply] = await db.run([statement, ...checkNow(deferred)]);
    const counts = reply?.rows[0]?.[0];
    return { counts: countsOf(rows.table.plan, rows.count, counts ? JSON.parse(counts) : undefined) };
  } catch (error) {
    if (!isRefusedByDatabase(error)) throw error;
    return { error };
  }
}

/**
 * Whether two records would change the same row, which one statement cannot do. This sees only keys that are spelt alike.
 * For two spellings of one key the statement fails, and the batch is then written in parts.
 */
function repeatsKey(rows: Rows, positions: readonly number[]): boolean {
  const { table, cells } = rows;
  if ((table.updated.length === 0 && !rows.hasDeletes) || positions.length === 1) return false;
  const keys = table.fed.filter(({ isKey }) => isKey);
  const [first] = keys;
  if (!first) return false;
  const keyAt = (position: number): unknown =>
    keys.length === 1 ? cells.get(first, position) : keys.map((column) => cells.get(column, position)).join('\0');
  return new Set(positions.map(keyAt)).size < positions.length;
}
