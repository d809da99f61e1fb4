import { UsageError } from '../../internal/usage-error.js';
import { EtlProblem, MAX_INPUT_ERRORS, pointerTo, refusal } from '../../problems/problem.js';
import { sqlStateOf } from '../drivers/classify.js';
import type { PostgresTx } from '../drivers/guarded-tx.js';
import { quote } from '../identifier.js';
import { mustRoundTrip, needsProbe } from './convert.js';
import type { ColumnType } from './describe.js';
import type { Rows } from './rows.js';
import { sourceOf } from './source.js';

/** Data exceptions, and the syntax and size errors that some types' input functions raise. */
const BAD_VALUE = /^(22|42601|54000)/;

/** Asks the database about values of types that only it can judge, such as an enum or `inet`. */
export async function probeValues(tx: PostgresTx, { columns, cells }: Rows): Promise<void> {
  for (const [at, { type, member }] of columns.entries()) {
    if (member === undefined || !needsProbe(type)) continue;
    const values = cells.map((row) => (typeof row[at] === 'string' ? row[at] : null));
    if (await allFit(tx, type, values)) continue;

    // The error does not say which value it was, so halve the batch until one is left.
    let [from, to] = [0, values.length];
    while (to - from > 1) {
      const middle = (from + to) >> 1;
      if (await allFit(tx, type, values.slice(from, middle))) from = middle;
      else to = middle;
    }
    throw refusal('etl_invalid_record', 'column_type', pointerTo(from, member));
  }
}

/** A value fits if it can be read, and the type's length or precision leaves it as it is. */
async function allFit(tx: PostgresTx, type: ColumnType, values: readonly (string | null)[]): Promise<boolean> {
  const text = type.isArray ? 'text[]' : 'text';
  const expected = mustRoundTrip(type) ? `value::${text}` : `value::${type.unmodified}::${text}`;
  // The items of an array have been held to their length or precision, which may pad them.
  const stored = type.isArray && !/interval|bit/.test(type.scalar) ? type.unmodified : type.underlying;
  await tx.query('SAVEPOINT etl_probe');
  try {
    const { rows } = await tx.query(
      `SELECT 1 FROM jsonb_array_elements_text($1::text::jsonb) AS value
      WHERE value::${stored}::${text} <> ${expected} LIMIT 1`,
      [JSON.stringify(values)],
    );
    await tx.query('RELEASE etl_probe');
    return rows.length === 0;
  } catch (error) {
    if (!BAD_VALUE.test(sqlStateOf(error) ?? '')) throw error;
    await tx.query('ROLLBACK TO etl_probe; RELEASE etl_probe');
    return false;
  }
}

/** Two spellings of one number or UUID are two principals, but would be one key. */
export async function checkPrincipal(tx: PostgresTx, type: ColumnType, principal: string | undefined): Promise<void> {
  if (type.scalar === 'text' || type.scalar === 'varchar') return;
  const { rows } = await tx.query(`SELECT 1 WHERE $1::text::${type.underlying}::text = $1`, [principal]);
  if (rows.length === 0)
    throw new UsageError(`tableTarget: principal must give ids as PostgreSQL prints a ${type.declared}`);
}

/** The source with every column of the key, also one that the table would generate. */
export function keyedSource(rows: Rows, key: readonly string[], typeOf: (column: string) => ColumnType): string {
  const generated = key.filter((name) => !rows.columns.some((column) => column.name === name));
  const values = generated.map((name) => `, (${typeOf(name).generated})::${typeOf(name).declared} AS ${quote(name)}`);
  return `(SELECT *${values.join('')} FROM ${sourceOf(rows)} AS typed)`;
}

/** The database compares the keys, since it knows when two spellings are one value. */
export async function checkKeys(tx: PostgresTx, source: string, key: readonly string[], rows: Rows): Promise<void> {
  const columns = key.map(quote).join(', ');
  const { rows: found } = await tx.query<{ position: string; rule: string }>(
    `SELECT etl_position::text AS position, CASE WHEN lacks_key THEN 'missing_key' ELSE 'duplicate_key' END AS rule
    FROM (
      SELECT etl_position, num_nulls(${columns}) > 0 AS lacks_key,
        row_number() OVER (PARTITION BY ${columns} ORDER BY etl_position) AS occurrence
      FROM ${source} AS source
    ) numbered WHERE lacks_key OR occurrence > 1 ORDER BY etl_position LIMIT ${MAX_INPUT_ERRORS}`,
    [JSON.stringify(rows.cells)],
  );
  const errors = found.map(({ position, rule }) => ({ pointer: pointerTo(position), rule }));
  if (errors.length > 0) throw new EtlProblem('etl_invalid_record', { errors });
}
