import { UsageError } from '../../internal/usage-error.js';
import { TargetFailureError } from '../../store/errors.js';
import type { PostgresTx } from '../drivers/guarded-tx.js';
import { quote } from '../identifier.js';
import type { TablePlan } from './options.js';
import { type Cell, MISSING, type Rows } from './rows.js';
import { isMissing, sourceOf } from './source.js';

/** Below the protocol's limit, which some drivers read as a signed number. */
const MAX_PARAMETERS = 32_000;

/** Gives the number of rows that were inserted. */
export async function insertRows(tx: PostgresTx, plan: TablePlan, rows: Rows): Promise<number> {
  const { columns, cells } = rows;
  if (cells.length === 0) return 0;
  const skip = plan.onConflict ? ` ON CONFLICT (${plan.onConflict.key.map(quote).join(', ')}) DO NOTHING` : '';
  const present = columns.filter((_, at) => cells.some((row) => row[at] !== MISSING));
  const isUniform = cells.every((row) => row.filter((cell) => cell !== MISSING).length === present.length);

  if (isUniform && present.length > 0) {
    const names = present.map(({ name }) => quote(name)).join(', ');
    const sql = `INSERT INTO ${plan.table} (${names}) SELECT ${names} FROM ${sourceOf(rows)} AS source${skip}`;
    return (await tx.query(sql, [JSON.stringify(cells)])).rowCount ?? 0;
  }

  // Only VALUES can ask for a column's default row by row.
  const names = columns.map(({ name }) => quote(name)).join(', ');
  const rowsAtOnce = Math.floor(MAX_PARAMETERS / columns.length);
  let inserted = 0;
  for (let from = 0; from < cells.length; from += rowsAtOnce) {
    const values: (string | null)[] = [];
    const tuples = cells.slice(from, from + rowsAtOnce).map((row) => {
      const items = columns.map(({ type }, at) => {
        const cell = row[at] as Cell;
        return cell === MISSING ? 'DEFAULT' : `$${values.push(cell)}::text::${type.underlying}`;
      });
      return `(${items.join(',')})`;
    });
    inserted +=
      (await tx.query(`INSERT INTO ${plan.table} (${names}) VALUES ${tuples.join(',')}${skip}`, values)).rowCount ?? 0;
  }
  return inserted;
}

/**
 * Updates first and inserts the rest. ON CONFLICT DO UPDATE would hold a partial record to the NOT NULL constraints of
 * a new row, even where its row exists.
 */
export async function upsertRows(tx: PostgresTx, plan: TablePlan, source: string, rows: Rows): Promise<void> {
  const fresh = await updateRows(tx, plan, source, rows);
  if ((await insertRows(tx, plan, fresh)) === fresh.cells.length) return;
  // An insert is skipped where a rival has added that key meanwhile. Its row is there to update now.
  if ((await updateRows(tx, plan, source, fresh)).cells.length === 0) return;
  const cause = new UsageError(
    'tableTarget: a record was neither inserted nor updated. Does a trigger change its key?',
  );
  throw new TargetFailureError('A record would have been dropped', { cause });
}

/** Gives the rows whose key is not in the table. */
async function updateRows(tx: PostgresTx, plan: TablePlan, source: string, rows: Rows): Promise<Rows> {
  const key = plan.onConflict?.key ?? [];
  const changes = rows.columns.flatMap(({ name, type }, at) => {
    const column = quote(name);
    if (key.includes(name)) return [];
    if (name === plan.jsonColumn) {
      return `${column} = (coalesce(stored.${column}::jsonb, '{}') || source.${column}::jsonb)::${type.underlying}`;
    }
    return `${column} = CASE WHEN ${isMissing(at)} THEN stored.${column} ELSE source.${column} END`;
  });

  const { rows: updated } = await tx.query<{ position: string }>(
    `UPDATE ${plan.table} AS stored SET ${changes.join(', ')} FROM ${source} AS source
    WHERE ${key.map((name) => `stored.${quote(name)} = source.${quote(name)}`).join(' AND ')}
    RETURNING source.etl_position::text AS position`,
    [JSON.stringify(rows.cells)],
  );
  const done = new Set(updated.map(({ position }) => Number(position)));
  return { columns: rows.columns, cells: rows.cells.filter((_, position) => !done.has(position)) };
}
