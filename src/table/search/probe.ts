// Some values only the database can judge: those of an enum, an `inet` or a domain, and what the table's expressions
// make of a record. A probe computes such a value for the whole batch, and only if that fails for each record alone.
import { UsageError } from '../../internal/usage-error.js';
import { sqlStateOf } from '../../store/error-facts.js';
import { type ColumnFacts, isDomain } from '../catalog/describe.js';
import { groupBy, narrowShape } from '../catalog/shape.js';
import { assertion } from '../catalog/stamp.js';
import type { FedColumn } from '../catalog/table.js';
import type { Rows } from '../rows/rows.js';
import { isJudged } from '../values/convert.js';
import { evaluate } from '../write/expressions.js';
import { lacksGeneratedKey } from '../write/on-conflict.js';
import type { Savepoints } from '../write/savepoints.js';
import { RECORD_ERROR, runScript } from '../write/script.js';
import { principalTest, Source } from '../write/source.js';
import { stepsOfShape } from './steps.js';

interface Probe {
  /** The columns that `value` reads. */
  readonly columns: string[];
  value(source: Source): string;
  ruleFor(sqlState: string): string;
  readonly member?: string;
}

const needsProbe = (column: ColumnFacts): boolean => !isJudged(column) || isDomain(column);
const alone = (positions: readonly number[]): number[][] => positions.map((position) => [position]);

/** Adds the faults that only the database can see in a value. It writes nothing. */
export async function checkValues(db: Savepoints, rows: Rows): Promise<void> {
  const { table } = rows;
  await checkPrincipal(db, rows);
  for (const column of table.fed.filter(needsProbe)) {
    // A trigger never gets to mend a value that a domain refuses, not even NULL.
    const given = rows.sound().filter((position) => rows.cells.has(column, position));
    await runProbe(
      db,
      rows,
      groupBy(given, (position) => rows.cells.get(column, position)),
      {
        columns: [column.name],
        value: () => `sent.c${column.at}::${column.declared}`,
        ruleFor: (state) => ruleFor(state, column),
        member: column.member,
      },
    );
  }

  // The key is computed before any write, to compare it. The other expressions wait for a write to fail.
  const [index] = table.keyIndexes;
  if (!index?.hasExpressions && !index?.columns.some((name) => table.column(name).generatedFrom)) return;
  const columns = [...index.columns];
  await runProbe(
    db,
    rows,
    alone(rows.sound()),
    computing(index.parts.map(({ expression }) => ({ expression, columns }))),
  );
  await runProbe(db, rows, alone(rows.sound()), {
    columns,
    value: (source) => assertion(`NOT (${lacksGeneratedKey(source) || 'false'})`, 'a record has no key'),
    ruleFor: () => 'missing_key',
  });
}

/** Blames those of the records for which a generated column, a check or an index cannot be computed, such as by a cast. */
export async function probeExpressions(db: Savepoints, rows: Rows, positions: readonly number[]): Promise<void> {
  const { table } = rows;
  const generated = table.facts.columns.map((each) => ({
    expression: each.fallback,
    columns: each.generatedFrom ?? [],
  }));
  const computed = [...generated, ...table.facts.constraints].flatMap(({ expression, columns }) =>
    expression && columns.some((name) => table.isFromRecord(name)) ? { expression, columns } : [],
  );
  if (computed.length > 0) await runProbe(db, rows, alone(positions.toSorted((a, b) => a - b)), computing(computed));
}

function computing(computed: readonly { expression: string; columns: readonly string[] }[]): Probe {
  return {
    columns: computed.flatMap(({ columns }) => columns),
    value: ({ proposed }) =>
      `ARRAY[${computed.map(({ expression, columns }) => evaluate(`ROW(${expression})::text`, columns, proposed))}]`,
    ruleFor,
  };
}

/** The records of one group have the same values, so the first stands for all. */
async function runProbe(db: Savepoints, rows: Rows, groups: readonly number[][], probe: Probe): Promise<void> {
  if (groups.length === 0 || rows.hasEnoughFaults) return;
  const firsts = groups.map(([first]) => first as number);
  const shape = narrowShape(rows, firsts, probe.columns);
  const source = new Source(rows.table, shape);
  try {
    // PostgreSQL may leave out a value that is only counted, but not one whose length is asked for.
    const text = `SELECT max(length((${probe.value(source)})::text))::text AS longest FROM ${source.sql} AS sent`;
    await db.run([{ text, values: source.bind(rows, firsts) }]);
    return;
  } catch (error) {
    if (!RECORD_ERROR.test(sqlStateOf(error) ?? '')) throw error;
  }

  const stepFor = stepsOfShape(rows, shape, (single) => `PERFORM ${probe.value(single)} FROM ${single.sql} AS sent`);
  const steps = groups.map((group) => Object.assign(stepFor(group.slice(0, 1)), { group }));
  for (const [{ group }, cause] of (await runScript(db.run, steps, 'note')).errors) {
    const fault = { rule: probe.ruleFor(cause.code), member: probe.member, cause };
    for (const position of group) rows.blame(position, fault);
  }
}

function ruleFor(state: string, column?: FedColumn): string {
  if (state === '23502') return 'column_not_null';
  if (state === '23514') return 'constraint_check';
  if (column?.isEnum) return 'column_enum';
  if (/^220(03|08|15)$/.test(state)) return 'column_range';
  return /^(money|interval)$/.test(column?.scalar ?? '') ? 'column_precision' : 'column_type';
}

async function checkPrincipal(db: Savepoints, { table, input, fitsPrincipal }: Rows): Promise<void> {
  const column = table.principalColumn;
  if (!column || input.principal === undefined) return;
  const test = principalTest(column, '$1::text');
  const ask = () => db.run([{ text: `SELECT (${test})::text AS fits`, values: [input.principal] }]);
  if (fitsPrincipal && (!test || (await ask())[0]?.rows[0]?.[0] === 'true')) return;
  throw new UsageError(`tableTarget: principal must give ids as PostgreSQL prints a ${column.declared}`);
}
