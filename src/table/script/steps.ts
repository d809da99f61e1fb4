// Makes the steps of a script: those that run a statement for a part of the batch, and those that come before and after them.
import type { Statement } from '../../postgres/driver/driver.js';
import { literal } from '../../postgres/identifier.js';
import type { Constraint } from '../catalog/facts.js';
import type { Table } from '../catalog/table.js';
import type { Rows } from '../rows/rows.js';
import { countingWrite, plainInsert } from '../statement/insert.js';
import { groupBy, hiddenDefaultsOf, type Shape, shapeOf } from '../statement/shape.js';
import { Source, stampTest } from '../statement/source.js';
import { OWN_STATEMENT } from './program.js';
import type { Part, Step } from './script.js';

export type StepMaker = (part: Part) => Step;

/** Makes steps for records of this shape. `textOf` is called once for single records and once for longer parts, at most. */
export function stepMaker(rows: Rows, shape: Shape, textOf: (source: Source) => string): StepMaker {
  const built = new Map<boolean, { source: Source; text: string }>();
  return (part) => {
    const isSingle = part.length === 1;
    let statement = built.get(isSingle);
    if (!statement) {
      const source = new Source(rows.table, { ...shape, isSingle }, { isStep: true });
      statement = { source, text: textOf(source) };
      built.set(isSingle, statement);
    }
    return { text: statement.text, values: statement.source.bind(rows, part) };
  };
}

/** Makes the steps that write parts of these records, with `insertText` or `countingInsertText` as `textOf`. */
export function insertStepMaker(rows: Rows, positions: Part, textOf: (source: Source) => string): StepMaker {
  const defaultsOf = hiddenDefaultsOf(rows);
  const makers = new Map<string, StepMaker>();
  for (const alike of groupBy(positions, defaultsOf)) {
    makers.set(defaultsOf(alike[0] as number), stepMaker(rows, shapeOf(rows, alike), textOf));
  }
  return (part) => {
    // Any of the statements will do for an empty part.
    const makeStep = makers.get(defaultsOf(part[0] ?? (positions[0] as number))) as StepMaker;
    const { text, values } = makeStep(part);
    return { text, values, part };
  };
}

/** Writes the records. The deletes among them take more than an INSERT. */
export const insertText = (source: Source): string =>
  source.shape.hasDeletes ? countingInsertText(source) : execute(source, plainInsert(source));

/** Writes the records, and adds the rows that it inserts, updates and deletes to the script's counts. */
export function countingInsertText(source: Source): string {
  if (source.table.updated.length === 0 && !source.shape.hasDeletes) {
    // A rule may turn one record into several rows, but the counts are of records.
    return `${insertText(source)}; GET DIAGNOSTICS etl_new = ROW_COUNT;
      etl_inserted := etl_inserted + least(etl_new, ${source.count})`;
  }
  return `${execute(source, countingWrite(source, 'inserted, updated, deleted'), 'INTO etl_new, etl_changed, etl_gone')};
    etl_inserted := etl_inserted + etl_new; etl_updated := etl_updated + etl_changed;
    etl_deleted := etl_deleted + etl_gone`;
}

/** PL/pgSQL that runs a statement. One that names the partitions to read needs a new plan each time. */
export function execute(source: Source, statement: string, into = ''): string {
  const marked = statement.replace(' ', ` ${OWN_STATEMENT} `);
  return source.prunedBy.length > 0 ? executeWithNewPlan(source, marked, into) : `${marked} ${into}`;
}

/** PL/pgSQL that plans a statement for its present values and runs it. `more` are parameters after those of the source. */
export function executeWithNewPlan(source: Source, statement: string, into: string, more: string[] = []): string {
  const own = source.binders.map((_, at) => `$${at + 1}`);
  const partitionValues = source.prunedBy.map(
    ({ name }) => `ARRAY(SELECT DISTINCT ${source.proposed(name)} FROM ${source.sql} AS sent)`,
  );
  return `EXECUTE ${literal(statement)} ${into} USING ${[...own, ...partitionValues, ...more].join(', ')}`;
}

/** PL/pgSQL that sets when these constraints are checked. Making them IMMEDIATE also checks the rows written so far. */
export function setConstraints(constraints: readonly Constraint[], mode: 'IMMEDIATE' | 'DEFERRED'): string {
  if (constraints.length === 0) return 'NULL';
  return `SET CONSTRAINTS ${constraints.map(({ deferredName }) => deferredName)} ${mode}`;
}

/** PL/pgSQL that checks these deferred constraints now, and leaves them deferred for whatever the transaction does next. */
export function checkConstraints(deferred: readonly Constraint[]): string {
  return `${setConstraints(deferred, 'IMMEDIATE')}; ${setConstraints(deferred, 'DEFERRED')}`;
}

/** The same as a statement of its own, or as none if there is nothing to check. */
export const checkNow = (deferred: readonly Constraint[]): Statement[] =>
  deferred.length > 0 ? [{ text: `DO ${literal(`BEGIN ${checkConstraints(deferred)}; END`)}` }] : [];

/** Adds the steps that every script which writes to the table needs before and after its own. */
export function framed(table: Table, steps: readonly Step[]): Step[] {
  // An upsert reads the table, and keeps its plan while the table fills. A plan that scans a small table would soon be slow.
  const preferIndexes = { text: `PERFORM set_config('enable_seqscan', 'off', true), set_config('jit', 'off', true)` };
  // The stamp is checked last, when the writes hold the table's lock, so that the table cannot change after the check.
  const values: string[] = [];
  const checkStamp = { text: `PERFORM ${stampTest(table, (value) => `$${values.push(value)}`)}`, values };
  return [...(table.changesRows ? [preferIndexes] : []), ...steps, checkStamp];
}
