// Some values only the database can judge: those of an enum, an `inet` or a domain, and what the table's expressions
// make of a record. These queries write nothing.
import { UsageError } from '../../internal/usage-error.js';
import { sqlStateOf } from '../drivers/classify.js';
import type { Statement } from '../drivers/driver.js';
import { type ColumnFacts, type Constraint, isDomain } from './describe.js';
import { evaluate } from './expressions.js';
import { lacksGeneratedKey } from './on-conflict.js';
import type { Rows } from './rows.js';
import type { Tries } from './savepoints.js';
import { search } from './search.js';
import { groupBy, shapeOf } from './shape.js';
import { principalTest, Source } from './source.js';
import { assertion } from './stamp.js';
import type { FedColumn } from './table.js';
import { isJudged, losslessTest, valueOfText } from './values/convert.js';

/** Data exceptions, a domain's constraints, and the syntax and size errors that some types' input functions raise. */
const BAD_VALUE = /^(22|23502|23514|42601|54000)/;

const needsProbe = (column: ColumnFacts): boolean => !isJudged(column) || isDomain(column);

/** Makes PostgreSQL compute a value for every row, which it may skip for `count`. */
const consume = (value: string): string => `max(length(${value}::text))::text AS longest`;

export async function probePrincipal(tries: Tries, { table, input, fitsPrincipal }: Rows): Promise<void> {
  const column = table.principalColumn;
  if (!column || input.principal === undefined) return;
  const test = principalTest(column, '$1::text');
  const ask = () => tries.run([{ text: `SELECT (${test})::text AS fits`, values: [input.principal] }]);
  if (fitsPrincipal && (!test || (await ask())[0]?.rows[0]?.[0] === 'true')) return;
  throw new UsageError(`tableTarget: principal must give ids as PostgreSQL prints a ${column.declared}`);
}

/** Blames the records that have such a bad value. */
export async function probeValues(tries: Tries, rows: Rows): Promise<void> {
  const { table } = rows;
  for (const column of table.fed.filter(needsProbe)) {
    const cells = rows.cellsOf(column);
    // A trigger never gets to mend a value that a domain refuses, not even NULL.
    const given = rows.sound().filter((position) => cells[position] !== undefined);
    const alike = groupBy(given, (position) => cells[position]);
    const ask = (some: number[][]): Statement =>
      valuesProbe(
        column,
        some.map(([first]) => cells[first as number]),
      );
    await blameFailures(tries, rows, alike, ask, column);
  }
  // The key is computed before any write, to compare it. The other expressions wait for a write to fail.
  const key = table.keyIndexes.flatMap(({ parts, columns }) =>
    parts.map(({ expression }) => ({ expression, columns })),
  );
  const isComputed = table.keyIndexes.some(
    (index) => index.hasExpressions || index.columns.some((name) => table.column(name).generatedFrom),
  );
  if (!isComputed) return;
  await probeComputed(tries, rows, rows.sound(), key);
  await probeMissingKeys(tries, rows, rows.sound());
}

async function probeMissingKeys(tries: Tries, rows: Rows, positions: readonly number[]): Promise<void> {
  const source = new Source(rows.table, shapeOf(rows, positions));
  const lacksKey = lacksGeneratedKey(source);
  if (!lacksKey || positions.length === 0 || rows.hasEnoughFaults) return;
  const text = `SELECT etl_number::text FROM ${source.sql} AS sent WHERE ${lacksKey}`;
  const [reply] = await tries.run([{ text, values: source.bind(rows, positions) }]);
  for (const [number] of reply?.rows ?? []) rows.blame(positions[Number(number)] as number, { rule: 'missing_key' });
}

/** Blames the records for which a generated column, a check or an index cannot be computed, such as by a cast. */
export async function probeExpressions(tries: Tries, rows: Rows, positions: readonly number[]): Promise<void> {
  const { table } = rows;
  const computed = [
    ...table.facts.columns.map(({ generatedFrom, fallback }) => ({
      expression: fallback,
      columns: generatedFrom ?? [],
    })),
    ...table.facts.constraints.filter(({ isOwn }) => isOwn),
  ].filter(({ expression, columns }) => expression && columns.some((name) => table.isFromRecord(name)));
  if (computed.length > 0) await probeComputed(tries, rows, positions, computed);
}

async function probeComputed(
  tries: Tries,
  rows: Rows,
  positions: readonly number[],
  computed: readonly Pick<Constraint, 'expression' | 'columns'>[],
): Promise<void> {
  const ask = (some: number[][]): Statement => {
    const source = new Source(rows.table, shapeOf(rows, some.flat()));
    const values = computed.map(({ expression, columns }) =>
      evaluate(`ROW(${expression})::text`, columns, source.proposed),
    );
    return {
      text: `SELECT ${consume(`ARRAY[${values}]`)} FROM ${source.sql} AS sent`,
      values: source.bind(rows, some.flat()),
    };
  };
  await blameFailures(
    tries,
    rows,
    positions.map((position) => [position]),
    ask,
  );
}

function blameFailures(
  tries: Tries,
  rows: Rows,
  groups: number[][],
  ask: (some: number[][]) => Statement,
  column?: FedColumn,
): Promise<void> | undefined {
  if (rows.hasEnoughFaults) return undefined;
  return search(
    groups,
    async (some) => (await tries.attempt([ask(some)])).error,
    (group, cause) => {
      const state = sqlStateOf(cause) as string;
      if (!BAD_VALUE.test(state)) throw cause;
      for (const position of group)
        rows.blame(position, { rule: ruleFor(state, column), member: column?.member, cause });
      return !rows.hasEnoughFaults;
    },
  );
}

function ruleFor(state: string, column: FedColumn | undefined): string {
  if (state === '23502') return 'column_not_null';
  if (state === '23514') return 'constraint_check';
  if (column?.isEnum) return 'column_enum';
  if (/^220(03|08|15)$/.test(state)) return 'column_range';
  return /^(money|interval)$/.test(column?.scalar ?? '') ? 'column_precision' : 'column_type';
}

function valuesProbe(column: FedColumn, cells: unknown[]): Statement {
  const test = assertion(`(${losslessTest(column, 'cell') ?? 'true'}) IS NOT FALSE`, 'a column would change a value');
  return {
    text: `SELECT ${consume(`${valueOfText(column, 'cell')}::${column.declared}`)}
      FROM json_array_elements_text($1::text::json) AS cell WHERE ${test}`,
    values: [JSON.stringify(cells)],
  };
}
