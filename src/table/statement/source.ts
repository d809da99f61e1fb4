// Every statement of `tableTarget` reads its records from a source: a subquery that turns parameters into typed rows. For
// several records, each column is one parameter with a list of cells. In outline:
//
//   SELECT etl_number, c0::text AS c0, c1::date AS c1
//   FROM (SELECT generate_series(…) AS etl_number, unnest(…$1…) AS c0, unnest(…$2…) AS c1) AS texts
//   WHERE <the table has not changed, and no column would change its value>
import type { Parameter } from '../../postgres/driver/driver.js';
import { literal, quote } from '../../postgres/identifier.js';
import type { ColumnFacts } from '../catalog/facts.js';
import { assertion, PLACE, STYLES, stampOf, TABLE_CHANGED } from '../catalog/stamp.js';
import type { FedColumn, Table } from '../catalog/table.js';
import type { Rows } from '../rows/rows.js';
import { losslessTest, valueOfText } from '../values/casts.js';
import { isDomain } from '../values/converter.js';
import { collated, conflictsWith, defaultOf, evaluate, type Values } from './expressions.js';
import type { Shape } from './shape.js';
import { noSnapshotTest } from './snapshot-lock.js';

/** Gives the value of one parameter for the records at these positions. */
export type Binder = (rows: Rows, positions: readonly number[]) => Parameter;

/** How a statement is sent. */
export interface Sending {
  /** The schema of the store's functions. It is set only for a shortcut, which may call them. */
  readonly storeSchema?: string | undefined;
  /** Whether it is a step of a script. A script checks the table's stamp once for all its steps. */
  readonly isStep?: boolean;
}

/** SQL for whether a record is a delete. The planner takes such a test to hold for few rows, and so finds theirs by index. */
export const IS_DELETE = `sent.etl_kind = 'delete'`;

/**
 * The subquery for records of one shape. A statement must name it `sent`. Its columns are `etl_number`, which counts the records
 * from 0, then `c0`, `c1` and so on for the fed columns, and where needed `etl_has`, `etl_kind` and `etl_json`, which is
 * the whole record.
 */
export class Source {
  /** One binder for each parameter, in order. */
  readonly binders: Binder[] = [];
  readonly sql: string;
  /** SQL for the number of records. */
  readonly count: string;
  /** The fed columns whose presence is `marked`. `etl_has` has a bit for each. */
  readonly marked: readonly FedColumn[];
  /** `finds` names the partitions to read by these columns. For each, `executeWithNewPlan` adds a parameter with its values. */
  readonly prunedBy: readonly ColumnFacts[];
  readonly isStep: boolean;
  /** SQL for the principal's id. */
  private readonly principal: string | undefined;

  constructor(
    readonly table: Table,
    readonly shape: Shape,
    { storeSchema, isStep = false }: Sending = {},
  ) {
    const { jsonColumn, principalColumn } = table;
    this.marked = table.fed.filter((column) => shape.presence[column.at] === 'marked');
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
    if (this.marked.length > 0) {
      const bits: Binder = ({ cells }, positions) => cells.presenceList(this.marked, positions);
      lists.push(`${shape.isSingle ? this.parameter(bits) : this.split(bits)}::varbit AS etl_has`);
      typed.push('etl_has');
    }
    if (shape.hasDeletes) {
      const kinds: Binder = (rows, positions) =>
        positions.map((position) => (rows.isDelete(position) ? 'delete' : 'upsert')).join(rows.cells.separator);
      lists.push(`${shape.isSingle ? this.parameter(kinds) : this.split(kinds)} AS etl_kind`);
      typed.push('etl_kind');
    }
    if (jsonColumn) {
      lists.push(`${this.wholeRecords(jsonColumn.scalar === 'jsonb' ? 'jsonb' : 'json')} AS etl_json`);
      typed.push(`etl_json::${jsonColumn.unmodified} AS etl_json`);
    }
    if (principalColumn) {
      const principal = this.parameter(({ input }) => input.principal);
      this.principal = valueOfText(principalColumn, principal);
      // PostgreSQL refuses a statement with a parameter that it does not mention, as a probe of another column would be.
      typed.push(`${principal} AS etl_principal`);
      const test = principalTest(principalColumn, principal);
      if (test) tests.push(assertion(`(${test}) IS NOT FALSE`, 'the principal is misspelt'));
    }
    if (storeSchema && table.plan.snapshots) {
      const principal = this.parameter(({ input }) => input.principal);
      tests.push(noSnapshotTest(table.plan, principal));
    }
    if (!isStep) tests.unshift(stampTest(table, (value) => this.parameter(() => value), storeSchema));
    this.sql = `(SELECT ${typed.join(', ')} FROM (SELECT ${lists.join(', ')} ${shape.isSingle ? '' : this.layout()}) AS texts
      WHERE ${tests.join(' AND ') || 'true'})`;
    this.isStep = isStep;
    this.prunedBy = isStep ? table.prunedBy : [];
  }

  private parameter(binder: Binder, type = 'text'): string {
    return `$${this.binders.push(binder)}::${type}`;
  }

  /** Gives the values of the parameters for the records at these positions. */
  bind(rows: Rows, positions: readonly number[]): Parameter[] {
    return this.binders.map((binder) => binder(rows, positions));
  }

  /** Whether any of the records gives the column a value. */
  isGiven({ name }: ColumnFacts): boolean {
    const { plan } = this.table;
    const fed = this.table.fedColumn(name);
    if (fed) return this.shape.presence[fed.at] !== 'none';
    return name === plan.jsonColumn || name === plan.principalColumn || name === plan.softDelete;
  }

  /** SQL for the value that a record gives a column. If it gives none, that is `otherwise`, or else the column's default. */
  given(column: ColumnFacts, otherwise?: string): string {
    const { plan, softDelete } = this.table;
    if (column.name === softDelete?.column.name) return softDelete.live;
    if (column.name === plan.jsonColumn) return 'sent.etl_json';
    if (column.name === plan.principalColumn) return this.principal as string;
    const ifMissing = otherwise ?? defaultOf(column);
    const fed = this.table.fedColumn(column.name);
    const presence = fed && this.shape.presence[fed.at];
    if (!fed || presence === 'none') return ifMissing;
    const cell = `sent.c${fed.at}`;
    // The cell of a missing member is NULL, which is what a column without a default gets anyway.
    if (presence === 'all' || (!otherwise && column.fallback === null)) return cell;
    if (presence === 'not_null') return `coalesce(${cell}, ${ifMissing})`;
    return `CASE get_bit(sent.etl_has, ${this.marked.indexOf(fed)}) WHEN 1 THEN ${cell} ELSE ${ifMissing} END`;
  }

  /** The values of the row that a record would insert, with the table's defaults and generated columns. */
  readonly proposed: Values = (name) => {
    const column = this.table.column(name);
    const { generatedFrom, fallback } = column;
    const value = generatedFrom ? evaluate(fallback as string, generatedFrom, this.proposed) : this.given(column);
    return collated(`(${value})::${column.underlying}`, column.collation);
  };

  /** A condition that finds the row of the table which has the same key as these values. */
  finds(values: Values): string {
    const inPartitions = this.prunedBy.map(({ name }, at) => `${quote(name)} = ANY ($${this.binders.length + 1 + at})`);
    return [`(${conflictsWith(this.table, this.hidingPrincipal(values))})`, ...inPartitions].join(' AND ');
  }

  /**
   * The planner takes a principal that its statistics do not know for one without rows. It may then choose any index on that
   * column, and read all the principal's rows for each record. In a subquery, the principal counts as an average one.
   */
  private hidingPrincipal(values: Values): Values {
    const { plan, facts } = this.table;
    const indexes = facts.constraints.filter(
      ({ kind, columns }) => (kind === 'u' || kind === 'i') && columns.some((name) => name === plan.principalColumn),
    );
    // A partitioned table needs the constant, to leave out the other partitions.
    if (indexes.length < 2 || facts.kind !== 'r') return values;
    return (name) =>
      name === plan.principalColumn && values(name) === this.proposed(name) ? `(SELECT ${values(name)})` : values(name);
  }

  private cellsOf(column: FedColumn): string {
    const type = this.shape.typed?.[column.at] ? `pg_catalog.${column.scalar}` : undefined;
    if (this.shape.isSingle)
      return this.parameter(({ cells }, positions) => cells.get(column, positions[0] as number), type);
    if (!type) return this.split(({ cells }, positions) => cells.list(column, positions));
    return `unnest(${this.parameter(({ cells }) => cells.binaryList(column), `${type}[]`)})`;
  }

  private wholeRecords(type: 'json' | 'jsonb'): string {
    if (this.shape.isSingle) return `${this.parameter((rows, [position]) => rows.jsonAt(position as number))}::${type}`;
    // Without the subquery, the planner would parse the JSON once more.
    return `${type}_array_elements((SELECT ${this.parameter((rows, positions) => rows.json(positions))})::${type})`;
  }

  private split(list: Binder): string {
    return `unnest(string_to_array(${this.parameter(list)}, separator, null_mark))`;
  }

  /** The FROM clause that the lists need. OFFSET hides its values from the planner, which would else split the lists itself. */
  private layout(): string {
    const marks = [this.parameter(({ cells }) => cells.separator), this.parameter(({ cells }) => cells.nullMark)];
    return `FROM (SELECT ${this.count}, ${marks.join(', ')} OFFSET 0) AS layout (count, separator, null_mark)`;
  }
}

/** A condition that fails its statement if the table is no longer as it was described. */
export function stampTest({ plan, facts }: Table, parameter: (value: string) => string, storeSchema?: string): string {
  const table = `${literal(plan.table)}::regclass`;
  const stateOf = (relation: string): string => `concat_ws(' ', ${PLACE}, ${stampOf(relation)})`;
  // A shortcut reads the place and the stamp only when it is planned, since PostgreSQL plans again after every change to the
  // table or the search path. It does not do so after a change to a domain. The styles matter only while the statement is
  // read, so under others it must fail before its plan is kept.
  const question = `SELECT ${stateOf('$1')} WHERE ${assertion(`${STYLES} = ${literal(facts.styles)}`, TABLE_CHANGED)}`;
  const state =
    storeSchema && !facts.columns.some(isDomain)
      ? `${storeSchema}.ask_when_planned(${table}, ${literal(question)})`
      : stateOf(table);
  // A prepared statement would go on with its table even after a new one has come before it in the search path.
  const isSame = `${table} = to_regclass(${literal(plan.table)}) AND ${state} = ${parameter(`${facts.place} ${facts.stamp}`)}`;
  return assertion(isSame, TABLE_CHANGED);
}

/** SQL for whether a principal's id is spelt as its column prints it, or `undefined` if `Rows.fitsPrincipal` can tell. */
export function principalTest(column: ColumnFacts, id: string): string | undefined {
  if (/^(text|varchar|int[248])$/.test(column.scalar)) return undefined;
  return `${valueOfText(column, id)}::${column.underlying}::text = ${id}`;
}
