// The SQL that turns parameters into typed rows. Each column travels as one list, or for a single record as one value.
import type { Parameter } from '../../postgres/driver/driver.js';
import { literal, quote } from '../../postgres/identifier.js';
import type { ColumnFacts } from '../catalog/facts.js';
import { assertion, PLACE, stampOf, TABLE_CHANGED } from '../catalog/stamp.js';
import type { FedColumn, Table } from '../catalog/table.js';
import type { Rows } from '../rows/rows.js';
import { losslessTest, valueOfText } from '../values/casts.js';
import { isDomain } from '../values/converter.js';
import { collated, conflictsWith, defaultOf, evaluate, type Values } from './expressions.js';
import type { Shape } from './shape.js';

/** Gives a parameter for the records at some positions. */
export type Binder = (rows: Rows, positions: readonly number[]) => Parameter;

/** How a statement is sent. */
export interface Sending {
  /** Set where it may call the functions of the store, which are in this schema. */
  readonly storeSchema?: string | undefined;
  /** Set for the step of a script, which checks the table's stamp once for all its steps. */
  readonly isStep?: boolean;
}

/** A subquery for records of one shape, to be called `sent`. It numbers them from 0 in `etl_number`. */
export class Source {
  readonly binders: Binder[] = [];
  readonly sql: string;
  /** SQL for the number of records. */
  readonly count: string;
  /** The fed columns that only some of the records have. `etl_has` has a bit for each. */
  readonly mixed: readonly FedColumn[];
  /** After the parameters of `binders` comes an array for each of these columns, with the values that the records have. */
  readonly prunedBy: readonly ColumnFacts[];
  readonly isStep: boolean;
  private readonly principal: string | undefined;

  constructor(
    readonly table: Table,
    readonly shape: Shape,
    { storeSchema, isStep = false }: Sending = {},
  ) {
    const { jsonColumn, principalColumn } = table;
    this.mixed = table.fed.filter((column) => shape.presence[column.at] === 'some');
    this.count = shape.isSingle ? '1' : `${this.parameter((_, positions) => String(positions.length))}::integer`;
    const lists = [`${shape.isSingle ? '0' : 'generate_series(0, count - 1)'} AS etl_number`];
    const typed = ['etl_number'];
    const tests: string[] = [];

    for (const column of table.fed.filter(({ at }) => shape.presence[at] !== 'none')) {
      const name = `c${column.at}`;
      lists.push(`${this.cellsOf(column)} AS ${name}`);
      typed.push(`${valueOfText(column, name)} AS ${name}`);
      const test = losslessTest(column, name);
      if (test) tests.push(assertion(`(${test}) IS NOT FALSE`, 'a column would change a value'));
    }
    if (this.mixed.length > 0) {
      const bits: Binder = ({ cells }, positions) => cells.presenceList(this.mixed, positions);
      lists.push(`${shape.isSingle ? this.parameter(bits) : this.split(bits)}::varbit AS etl_has`);
      typed.push('etl_has');
    }
    if (jsonColumn) {
      const type = jsonColumn.scalar === 'jsonb' ? 'jsonb' : 'json';
      // Without the subquery, the planner would parse the JSON once more.
      lists.push(
        `${type}_array_elements((SELECT ${this.parameter((rows, positions) => rows.json(positions))})::${type}) AS etl_json`,
      );
      typed.push(`etl_json::${jsonColumn.unmodified} AS etl_json`);
    }
    if (principalColumn) {
      const principal = this.parameter(({ input }) => input.principal);
      this.principal = valueOfText(principalColumn, principal);
      const test = principalTest(principalColumn, principal);
      if (test) tests.push(assertion(`(${test}) IS NOT FALSE`, 'the principal is misspelt'));
    }
    if (!isStep) tests.unshift(stampTest(table, (value) => this.parameter(() => value), storeSchema));
    this.sql = `(SELECT ${typed.join(', ')} FROM (SELECT ${lists.join(', ')} ${shape.isSingle ? '' : this.layout()}) AS texts
      WHERE ${tests.join(' AND ') || 'true'})`;
    this.isStep = isStep;
    this.prunedBy = isStep ? table.prunedBy : [];
  }

  parameter(binder: Binder): string {
    return `$${this.binders.push(binder)}::text`;
  }

  bind(rows: Rows, positions: readonly number[]): Parameter[] {
    return this.binders.map((binder) => binder(rows, positions));
  }

  /** The value that a record gives a column. `otherwise` is SQL for when it gives none. */
  given(column: ColumnFacts, otherwise: string): string {
    const { plan } = this.table;
    if (column.name === plan.jsonColumn) return 'sent.etl_json';
    if (column.name === plan.principalColumn) return this.principal as string;
    const fed = this.table.fedColumn(column.name);
    if (!fed || this.shape.presence[fed.at] === 'none') return otherwise;
    const bit = this.mixed.indexOf(fed);
    // The cell of a missing member is NULL already.
    return bit < 0 || (column.fallback === null && otherwise === defaultOf(column))
      ? `sent.c${fed.at}`
      : `CASE get_bit(sent.etl_has, ${bit}) WHEN 1 THEN sent.c${fed.at} ELSE ${otherwise} END`;
  }

  /** The row that a record would insert. */
  readonly proposed: Values = (name) => {
    const column = this.table.column(name);
    const { generatedFrom, fallback } = column;
    const value = generatedFrom
      ? evaluate(fallback as string, generatedFrom, this.proposed)
      : this.given(column, defaultOf(column));
    return collated(`(${value})::${column.underlying}`, column.collation);
  };

  /** A condition on a row of the table: that it has the key of these values. */
  finds(values: Values): string {
    const inPartitions = this.prunedBy.map(({ name }, at) => `${quote(name)} = ANY ($${this.binders.length + 1 + at})`);
    return [`(${conflictsWith(this.table, values)})`, ...inPartitions].join(' AND ');
  }

  private cellsOf(column: FedColumn): string {
    if (this.shape.isSingle) return this.parameter(({ cells }, [position]) => cells.get(column, position as number));
    if (!this.shape.binary?.[column.at]) return this.split(({ cells }, positions) => cells.list(column, positions));
    return `unnest($${this.binders.push(({ cells }) => cells.binaryList(column))}::pg_catalog.${column.scalar}[])`;
  }

  private split(list: Binder): string {
    return `unnest(string_to_array(${this.parameter(list)}, separator, null_mark))`;
  }

  /** OFFSET hides these from the planner, which would otherwise split the lists itself, and plan anew for each batch. */
  private layout(): string {
    const marks = [this.parameter(({ cells }) => cells.separator), this.parameter(({ cells }) => cells.nullMark)];
    return `FROM (SELECT ${this.count}, ${marks.join(', ')} OFFSET 0) AS layout (count, separator, null_mark)`;
  }
}

/** A condition that fails its statement if the table is no longer as it was described. */
export function stampTest({ plan, facts }: Table, parameter: (value: string) => string, storeSchema?: string): string {
  const table = `${literal(plan.table)}::regclass`;
  // A change to a domain does not make PostgreSQL plan again.
  const stamp =
    storeSchema && !facts.columns.some(isDomain)
      ? `${storeSchema}.ask_when_planned(${table}, ${literal(`SELECT ${stampOf('$1')}`)})`
      : stampOf(table);
  // A prepared statement would go on with its table even after a new one has come before it in the search path.
  const isSame = `${table} = to_regclass(${literal(plan.table)}) AND ${PLACE} = ${parameter(facts.place)}
    AND ${stamp} = ${parameter(facts.stamp)}`;
  return assertion(isSame, TABLE_CHANGED);
}

/** SQL for whether a principal's id is spelt as its column prints it. */
export function principalTest(column: ColumnFacts, id: string): string | undefined {
  if (/^(text|varchar|int[248])$/.test(column.scalar)) return undefined;
  return `${valueOfText(column, id)}::${column.underlying}::text = ${id}`;
}
