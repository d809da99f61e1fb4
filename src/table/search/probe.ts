// Some values only the database can judge: those of an enum, an `inet` or a domain, and what the table's own expressions
// make of a record. A probe is a query that computes such a value and writes nothing. It runs once for the whole batch, and
// only if that fails does a script run it for each record, to find those at fault.
import { UsageError } from '../../internal/usage-error.js';
import { keywordDetail } from '../../records/schema-details.js';
import type { FedColumn } from '../catalog/table.js';
import { MISSING_VERSION } from '../rows/deletes.js';
import type { Fault } from '../rows/faults.js';
import type { Rows } from '../rows/rows.js';
import type { Savepoints } from '../savepoints.js';
import { mayBeRecordError } from '../script/program.js';
import { type Part, runScript } from '../script/script.js';
import { stepMaker } from '../script/steps.js';
import { evaluate } from '../statement/expressions.js';
import { generatedKeyTest, generatedVersionTest } from '../statement/on-conflict.js';
import { groupBy, narrowShape } from '../statement/shape.js';
import { principalTest, Source } from '../statement/source.js';
import { isDomain } from '../values/converter.js';

interface Probe {
  /** The records to judge. Those of one part have the same values, so the first stands for all. */
  readonly parts: readonly Part[];
  /** The columns that `value` reads. */
  readonly columns: readonly string[];
  /** SQL for the value, whose computation fails for a bad record. */
  value(source: Source): string;
  faultFor(sqlState: string): Fault | Promise<Fault>;
}

/** An expression from the catalog, and the columns that it reads. */
interface Computed {
  readonly expression: string;
  readonly columns: readonly string[];
}

const eachAlone = (positions: Part): Part[] => positions.map((position) => [position]);

/** Adds to `rows` the faults that only the database can see in a value or in a conflict key. */
export async function probeValues(db: Savepoints, rows: Rows): Promise<void> {
  const { table, cells } = rows;
  await checkPrincipal(db, rows);
  for (const column of table.fed.filter((each) => each.needsProbe || isDomain(each))) {
    // This includes `null`: if a domain refuses it, no trigger gets the chance to replace it.
    const isJudged = (position: number): boolean => !rows.isDelete(position) || table.isSetByDelete(column.name);
    const given = rows.goodPositions().filter((position) => cells.has(column, position) && isJudged(position));
    await runProbe(db, rows, {
      parts: groupBy(given, (position) => cells.get(column, position)),
      columns: [column.name],
      value: () => `sent.c${column.at}::${column.declared}`,
      faultFor: async (sqlState) => ({ ...(await valueFault(db, sqlState, column)), member: column.member }),
    });
  }

  if (table.plan.newerBy.some((name) => table.column(name).generatedFrom)) {
    await runProbe(db, rows, {
      parts: eachAlone(rows.goodPositions().filter((position) => rows.isDelete(position))),
      columns: table.plan.newerBy,
      value: (source) => generatedVersionTest(source) ?? 'true',
      faultFor: () => MISSING_VERSION,
    });
  }

  // A computed key is probed now, since `rankKeys` must compute it for every record. Other expressions wait for the search.
  const [index] = table.keyIndexes;
  if (!index?.hasExpressions && !index?.columns.some((name) => table.column(name).generatedFrom)) return;
  const { columns } = index;
  const keyParts = index.parts.map(({ expression }) => ({ expression, columns }));
  await runProbe(db, rows, probeOf(keyParts, rows.goodPositions()));
  await runProbe(db, rows, {
    parts: eachAlone(rows.goodPositions()),
    columns,
    value: (source) => generatedKeyTest(source) ?? 'true',
    faultFor: () => ({ rule: 'missing_key', detail: "needs the members from which the table's key is computed" }),
  });
}

/** Adds a fault for each of these records for which a generated column, a check or an index cannot be computed. */
export async function probeExpressions(db: Savepoints, rows: Rows, positions: readonly number[]): Promise<void> {
  const { table } = rows;
  const generated = table.facts.columns.map((each) => ({
    expression: each.fallback,
    columns: each.generatedFrom ?? [],
  }));
  const computed = [...generated, ...table.facts.constraints].flatMap(({ expression, columns }) =>
    expression && columns.some((name) => table.isFromRecord(name)) ? { expression, columns } : [],
  );
  const ascending = positions.toSorted((a, b) => a - b);
  if (computed.length > 0) await runProbe(db, rows, probeOf(computed, ascending));
}

function probeOf(computed: readonly Computed[], positions: Part): Probe {
  return {
    parts: eachAlone(positions),
    columns: computed.flatMap(({ columns }) => columns),
    value: ({ proposed }) =>
      `ARRAY[${computed.map(({ expression, columns }) => evaluate(`ROW(${expression})::text`, columns, proposed))}]`,
    faultFor: (sqlState) => faultFor(sqlState, 'has a value that the table cannot compute with'),
  };
}

async function runProbe(db: Savepoints, rows: Rows, probe: Probe): Promise<void> {
  if (probe.parts.length === 0 || rows.hasEnoughFaults) return;
  const firsts = probe.parts.map(([first]) => first as number);
  const shape = narrowShape(rows, firsts, probe.columns);
  const source = new Source(rows.table, shape);
  try {
    // PostgreSQL may skip computing a value that is only counted, but not one whose length is asked for.
    const text = `SELECT max(length((${probe.value(source)})::text))::text AS longest FROM ${source.sql} AS sent`;
    await db.run([{ text, values: source.bind(rows, firsts) }]);
    return;
  } catch (error) {
    if (!mayBeRecordError(error)) throw error;
  }

  const makeStep = stepMaker(rows, shape, (single) => `PERFORM ${probe.value(single)} FROM ${single.sql} AS sent`);
  const steps = probe.parts.map((part) => Object.assign(makeStep(part.slice(0, 1)), { part }));
  const { errors } = await runScript(db.run, steps, 'note');
  const faults = new Map<string, Fault>();
  for (const [{ part = [] }, cause] of errors) {
    if (!faults.has(cause.code)) faults.set(cause.code, await probe.faultFor(cause.code));
    const fault = { ...(faults.get(cause.code) as Fault), cause };
    for (const position of part) rows.blame(position, fault);
  }
}

/** A number, a time or an interval is out of range. */
const OVERFLOW = /^220(03|08|15)$/;

function faultFor(sqlState: string, otherwise: string): Fault {
  if (sqlState === '23502') return { rule: 'column_not_null', detail: 'needs a value' };
  if (sqlState === '23514') return { rule: 'constraint_check', detail: "fails a check of its column's type" };
  if (OVERFLOW.test(sqlState)) return { rule: 'column_range', detail: 'has or gives a value that is out of range' };
  return { rule: 'column_type', detail: otherwise };
}

/** The labels of the enum inside any domains and arrays. Nothing tells us when one is added, so each refusal reads them anew. */
const LABELS = `
WITH RECURSIVE inside (oid) AS (
  SELECT $1::text::regtype::oid
  UNION SELECT CASE typtype WHEN 'd' THEN typbasetype ELSE typelem END FROM pg_type JOIN inside USING (oid))
SELECT enumlabel::text AS label FROM pg_enum WHERE enumtypid IN (SELECT oid FROM inside) ORDER BY enumsortorder`;

async function valueFault(db: Savepoints, sqlState: string, column: FedColumn): Promise<Fault> {
  const typeName = column.scalar.split('.').at(-1);
  const fault = faultFor(
    sqlState,
    column.takes ?? (typeName ? `takes a valid ${typeName}` : "is not valid for its column's type"),
  );
  if (fault.rule !== 'column_type') return fault;
  if (column.isEnum) {
    const [reply] = await db.run([{ text: LABELS, values: [column.declared] }]);
    return { rule: 'column_enum', detail: keywordDetail('enum', reply?.rows.flat()) };
  }
  // The converters of these two have checked the syntax, so the value can only have failed its `losslessTest`.
  const isRounded = /^(money|interval)$/.test(column.scalar);
  return isRounded ? { rule: 'column_precision', detail: 'is more precise than its column can store' } : fault;
}

/** A principal that its column would spell in another way is the host's mistake, so it fails the whole batch. */
async function checkPrincipal(db: Savepoints, { table, input, fitsPrincipal }: Rows): Promise<void> {
  const column = table.principalColumn;
  if (!column || input.principal === undefined) return;
  const test = principalTest(column, '$1::text');
  const ask = () => db.run([{ text: `SELECT (${test})::text AS fits`, values: [input.principal] }]);
  if (fitsPrincipal && (!test || (await ask())[0]?.rows[0]?.[0] === 'true')) return;
  throw new UsageError(`tableTarget: principal must give ids as PostgreSQL prints a ${column.declared}`);
}
