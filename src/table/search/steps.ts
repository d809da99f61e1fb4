// Turns the parts of a batch into the steps of a script. A part is the records that one INSERT writes.
import { literal } from '../../postgres/identifier.js';
import type { Constraint } from '../catalog/describe.js';
import { groupBy, hiddenDefaultsOf, type Shape, shapeOf } from '../catalog/shape.js';
import type { Table } from '../catalog/table.js';
import type { Rows } from '../rows/rows.js';
import { COUNTS, countingInsert, plainInsert } from '../write/insert.js';
import { OWN_STATEMENT, type Step } from '../write/script.js';
import { Source, stampTest } from '../write/source.js';

/** The positions of its records, in order. */
export type Part = readonly number[];

export interface PartStep extends Step {
  /** The records that the step writes, if it writes any. */
  readonly part?: Part;
}

/** A statement that names the partitions to read slows down with the square of its records, so it gets only so many. */
const MAX_PRUNING_PART = 100;

/** Gives the step that writes a part of these records. With `counts`, it also counts the rows. */
export function writerOf(rows: Rows, positions: readonly number[], counts: boolean): (part: Part) => PartStep {
  const { table } = rows;
  const defaultsOf = hiddenDefaultsOf(rows);
  const shapes = new Map(
    groupBy(positions, defaultsOf).map((alike) => [defaultsOf(alike[0] as number), shapeOf(rows, alike)]),
  );
  function write(source: Source): string {
    if (!counts) return execute(source, plainInsert(source));
    if (table.updated.length === 0) {
      return `${execute(source, plainInsert(source))};
        GET DIAGNOSTICS etl_new = ROW_COUNT; etl_inserted := etl_inserted + etl_new`;
    }
    return `${execute(source, countingInsert(source, COUNTS), 'INTO etl_new, etl_changed')};
      etl_inserted := etl_inserted + etl_new; etl_updated := etl_updated + etl_changed`;
  }
  const writers = new Map([...shapes].map(([defaults, shape]) => [defaults, stepsOfShape(rows, shape, write)]));
  return (part) => {
    const stepFor = writers.get(defaultsOf(part[0] ?? (positions[0] as number))) as (part: Part) => Step;
    return Object.assign(stepFor(part), { part });
  };
}

/** Cuts records into as few parts as can be without changing their order. Those of one part are of one kind. */
export function inParts(rows: Rows, positions: readonly number[], kindOf: (position: number) => string): Part[] {
  const maxLength = rows.table.prunedBy.length > 0 ? MAX_PRUNING_PART : Infinity;
  const parts: number[][] = [];
  let lastKind: string | undefined;
  for (const position of positions) {
    const [kind, last] = [kindOf(position), parts.at(-1)];
    if (last && kind === lastKind && last.length < maxLength) last.push(position);
    else parts.push([position]);
    lastKind = kind;
  }
  return parts.map((part) => part.sort((a, b) => a - b));
}

/** A step that fails if the table is no longer as it was described. After a write, the table's lock keeps it so. */
export function stampStep(table: Table): Step {
  const values: string[] = [];
  return { text: `PERFORM ${stampTest(table, (value) => `$${values.push(value)}`)}`, values };
}

/** Gives the step for any part of records that have this shape. `textOf` is asked at most twice. */
export function stepsOfShape(rows: Rows, shape: Shape, textOf: (source: Source) => string): (part: Part) => Step {
  const known: { source: Source; text: string }[] = [];
  function build(isSingle: boolean): { source: Source; text: string } {
    const source = new Source(rows.table, { ...shape, isSingle }, { isStep: true });
    return { source, text: textOf(source) };
  }
  return (part) => {
    const isSingle = part.length === 1;
    known[Number(isSingle)] ??= build(isSingle);
    const { source, text } = known[Number(isSingle)] as ReturnType<typeof build>;
    return { text, values: source.bind(rows, part) };
  };
}

/** PL/pgSQL that runs a statement. One that names the partitions to read needs a new plan each time. */
export function execute(source: Source, statement: string, into = ''): string {
  const marked = statement.replace(' ', ` ${OWN_STATEMENT} `);
  return source.prunedBy.length > 0 ? executeAnew(source, marked, into) : `${marked} ${into}`;
}

/** PL/pgSQL that plans a statement for its very values and runs it. `more` are values after those of the source. */
export function executeAnew(source: Source, statement: string, into: string, more: readonly string[] = []): string {
  const own = source.binders.map((_, at) => `$${at + 1}`);
  const lists = source.prunedBy.map(
    ({ name }) => `ARRAY(SELECT DISTINCT ${source.proposed(name)} FROM ${source.sql} AS sent)`,
  );
  return `EXECUTE ${literal(statement)} ${into} USING ${[...own, ...lists, ...more].join(', ')}`;
}

/** PL/pgSQL that sets when these constraints are checked. Making them IMMEDIATE also checks what has waited so far. */
export function setConstraints(constraints: readonly Constraint[], mode: 'IMMEDIATE' | 'DEFERRED'): string {
  return constraints.length > 0
    ? `SET CONSTRAINTS ${constraints.map(({ deferredName }) => deferredName)} ${mode}`
    : 'NULL';
}

/** A script keeps its plans while it fills the table. One that was made to read all of a small table would soon be slow. */
export function preferIndexes({ updated }: Table): Step[] {
  if (updated.length === 0) return [];
  return [{ text: `PERFORM set_config('enable_seqscan', 'off', true), set_config('jit', 'off', true)` }];
}
