// A snapshot keeps two lists of keys in temporary tables, which spill to disk and go with the transaction. `NAMED` has the key
// of each record, and `MISSING` that of each row which no record names. A list holds what the unique index holds: the values of
// its expressions, with its collations. Where the index is partial, a flag says whether the row is in it.
import type { Statement } from '../../postgres/driver/driver.js';
import type { UniqueIndex } from '../catalog/facts.js';
import type { Table } from '../catalog/table.js';
import type { Rows } from '../rows/rows.js';
import type { Savepoints } from '../savepoints.js';
import { collated, evaluate, storedRows } from '../statement/expressions.js';
import { narrowShape } from '../statement/shape.js';
import { Source } from '../statement/source.js';

/** A temporary table would hide the target's table if it had the same name. The dot makes that most unlikely. */
export const NAMED = 'pg_temp."etl.named"';
export const MISSING = 'pg_temp."etl.missing"';

/** The SQL for the lists of one table. Its conditions read a row of that table by the bare names of its columns. */
export class Keys {
  private readonly index: UniqueIndex;
  /** The values of the index, and the columns of a list that hold them. */
  private readonly values: readonly string[];
  readonly columns: readonly string[];
  /** The condition of each partial index. */
  private readonly predicates: readonly string[];

  constructor(private readonly table: Table) {
    this.index = table.keyIndexes[0] as UniqueIndex;
    this.values = this.index.parts.map(({ expression, collation }) => collated(`(${expression})`, collation));
    this.columns = this.values.map((_, at) => `etl_key${at}`);
    this.predicates = table.keyIndexes.flatMap(({ predicate }) => (predicate ? `(${predicate})` : []));
  }

  /** The select list that makes an entry of a list from a row. */
  get ofRow(): string {
    const flags = this.predicates.map((predicate, at) => `${predicate} AS etl_in${at}`);
    return [...this.values.map((value, at) => `${value} AS ${this.columns[at]}`), ...flags].join(', ');
  }

  /** Whether a record could name the row. It cannot if the row is outside the index, or has a NULL in its key. */
  get canBeNamed(): string {
    const hasKey = this.index.matchesNulls ? 'true' : `num_nulls(${this.values.join(', ')}) = 0`;
    return `${hasKey} AND (${this.predicates.join(' OR ') || 'true'})`;
  }

  /** Whether the row has the key of a list's entry. The condition has no OR, so that PostgreSQL can join by hash. */
  get hasSameKey(): string {
    const tests = this.index.parts.map(({ equals }, at) => {
      const [value, column] = [this.values[at], this.columns[at]];
      if (!this.index.matchesNulls) return `${value} ${equals} ${column}`;
      // Arrays take two NULLs as equal. They also take a NULL array for an empty one, which the count tells apart.
      return `ARRAY[${value}] = ARRAY[${column}] AND num_nulls(${value}) = num_nulls(${column})`;
    });
    return tests.join(' AND ');
  }

  /** Whether a list's entry stands for the row. */
  get isSameRow(): string {
    const inSameIndex = this.predicates.map((predicate, at) => `${predicate} AND etl_in${at}`);
    return `${this.hasSameKey} AND (${inSameIndex.join(' OR ') || 'true'})`;
  }

  isIn(list: string): string {
    return `EXISTS (SELECT FROM ${list} WHERE ${this.isSameRow})`;
  }

  /** In `NAMED`, `etl_index` is the record's place in the load. */
  get createLists(): Statement[] {
    const create = (list: string, columns: string): Statement => ({
      text: `CREATE TEMP TABLE ${list} ON COMMIT DROP AS SELECT ${columns} FROM ${storedRows(this.table)} WITH NO DATA`,
    });
    return [create(NAMED, `0::int8 AS etl_index, false AS etl_deletes, ${this.ofRow}`), create(MISSING, this.ofRow)];
  }

  /** The statement that adds the keys of a batch to `NAMED`. `offset` is the number of records before the batch. */
  note(rows: Rows, offset: number): Statement {
    const positions = rows.goodPositions();
    const source = new Source(rows.table, narrowShape(rows, positions), { isStep: true });
    const { parts, columns } = this.index;
    const entry = [
      ...parts.map(({ expression }) => evaluate(expression, columns, source.proposed)),
      ...this.table.keyIndexes.flatMap(({ predicate, predicateColumns }) =>
        predicate ? evaluate(predicate, predicateColumns, source.proposed) : [],
      ),
    ];
    const values = source.bind(rows, positions);
    const index = `$${values.push(String(offset))}::text::int8 + etl_number`;
    const deletes = positions.filter((position) => rows.isDelete(position));
    const isDelete = `etl_number = ANY ($${values.push(`{${deletes}}`)}::text::integer[])`;
    const text = `INSERT INTO ${NAMED} SELECT ${index}, ${isDelete}, ${entry} FROM ${source.sql} AS sent`;
    return { text, values, isHot: true };
  }

  /** For each record from the index `first` on that repeats a key, gives the index of the record before it with that key. */
  async findRepeats(db: Savepoints, first: number): Promise<Map<number, number>> {
    const text = `SELECT etl_index::text, previous::text FROM (
      SELECT etl_index, lag(etl_index) OVER (PARTITION BY ${this.columns} ORDER BY etl_index) AS previous
      FROM ${NAMED} WHERE etl_index >= ${first}) AS sorted WHERE previous IS NOT NULL`;
    const [reply] = await db.run([{ text }]);
    return new Map(reply?.rows.map(([index, previous]) => [Number(index), Number(previous)]));
  }
}
