// Some values only the database can judge: those of an enum, an `inet` or a domain, and what a generated column makes
// of a record. These queries write nothing.
import { UsageError } from '../../internal/usage-error.js';
import { sqlStateOf } from '../drivers/classify.js';
import type { Statement } from '../drivers/driver.js';
import { type ColumnFacts, isDomain } from './describe.js';
import type { Rows } from './rows.js';
import type { Tries } from './savepoints.js';
import { search } from './search.js';
import { groupBy, shapeOf } from './shape.js';
import { principalTest, Source } from './source.js';
import { assertion } from './stamp.js';
import type { FedColumn, Table } from './table.js';
import { isJudged, losslessTest, valueOfText } from './values/convert.js';

/** Data exceptions, a domain's constraints, and the syntax and size errors that some types' input functions raise. */
const BAD_VALUE = /^(22|23502|23514|42601|54000)/;

const needsProbe = (column: ColumnFacts): boolean => !isJudged(column) || isDomain(column);

/** In an update, the stored row may have what a generated column needs, unless that is part of the key. */
function generatedColumns(table: Table): ColumnFacts[] {
  const isKnown = (name: string): boolean =>
    table.updated.length === 0 || table.plan.onConflict?.key.includes(name) === true;
  return table.facts.columns.filter(
    ({ name, generatedFrom }) => generatedFrom && table.isFromRecord(name) && isKnown(name),
  );
}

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
  for (const column of generatedColumns(table)) {
    const each = rows.sound().map((position) => [position]);
    await blameFailures(tries, rows, each, (some) => generatedProbe(column, rows, some.flat()));
  }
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
    text: `SELECT count(${valueOfText(column, 'cell')}::${column.declared})::text AS count
      FROM json_array_elements_text($1::text::json) AS cell WHERE ${test}`,
    values: [JSON.stringify(cells)],
  };
}

function generatedProbe(column: ColumnFacts, rows: Rows, positions: number[]): Statement {
  const source = new Source(rows.table, shapeOf(rows, positions));
  return {
    text: `SELECT count(${source.proposed(column.name)})::text AS count FROM ${source.sql} AS sent`,
    values: source.bind(rows, positions),
  };
}
