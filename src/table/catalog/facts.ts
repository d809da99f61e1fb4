// What PostgreSQL's catalog says of a table, as describe.ts reads it. Types, collations, operators and expressions are SQL
// that is ready to use in the session that asked. The names of columns and constraints are not quoted.
import type { ColumnType } from '../values/converter.js';

export interface TableFacts {
  /** stamp.ts explains these three. */
  readonly place: string;
  readonly styles: string;
  readonly stamp: string;
  /** The `relkind`: `r` for an ordinary table, `p` for a partitioned one, `v` for a view. */
  readonly kind: string;
  readonly hasRules: boolean;
  readonly hasRowSecurity: boolean;
  /** Whether the table or a partition has a trigger. A foreign key counts only if an update makes it reset other rows. */
  readonly hasTriggers: boolean;
  /** Whether a trigger may change or drop a row before it is inserted. */
  readonly hasInsertTrigger: boolean;
  /** Whether a trigger may keep a row from being deleted. */
  readonly hasDeleteTrigger: boolean;
  /** Whether it may be a hypertable of TimescaleDB, which keeps all its rows in tables that inherit from it. */
  readonly mayHaveChunks: boolean;
  /** The columns by which it is partitioned. This is empty unless it has many partitions. */
  readonly manyPartitionsBy: readonly string[];
  readonly columns: readonly ColumnFacts[];
  /** The unique indexes that ON CONFLICT can use. */
  readonly indexes: readonly UniqueIndex[];
  readonly constraints: readonly Constraint[];
}

export interface ColumnFacts extends ColumnType {
  readonly name: string;
  readonly collation: string | null;
  readonly isNotNull: boolean;
  readonly isIdentity: boolean;
  /** Whether it is GENERATED ALWAYS, as an identity or from other columns, and so takes no value. */
  readonly isAlwaysGenerated: boolean;
  /** What a row gets that leaves the column out: the column's default, its domain's, or the expression that generates it. */
  readonly fallback: string | null;
  /** For a generated column, the columns that `fallback` is computed from. */
  readonly generatedFrom: readonly string[] | null;
}

export interface UniqueIndex {
  readonly name: string;
  readonly parts: readonly IndexPart[];
  /** The columns that the parts read. */
  readonly columns: readonly string[];
  readonly hasExpressions: boolean;
  /** The condition of a partial index, and the columns that it reads. */
  readonly predicate: string | null;
  readonly predicateColumns: readonly string[];
  /** Whether the index is NULLS NOT DISTINCT. */
  readonly matchesNulls: boolean;
}

/** One column or expression of an index, with the operators by which the index compares its values. */
export interface IndexPart {
  readonly expression: string;
  readonly collation: string | null;
  readonly equals: string;
  readonly less: string;
}

/** A constraint or an index of the table, a check that only some of its partitions have, or a foreign key that points to it. */
export interface Constraint {
  readonly name: string;
  /** A check, a foreign key, a unique index, an exclusion constraint, any other index, or another table's deferred foreign key. */
  readonly kind: 'c' | 'f' | 'u' | 'x' | 'i' | 'r';
  readonly columns: readonly string[];
  /** What it computes from the columns, if anything: a check's condition, or the list of an index's expressions. */
  readonly expression: string | null;
  readonly isDeferrable: boolean;
  /**
   * Its name for SET CONSTRAINTS, if it is initially deferred. That command takes all the constraints of one name in a schema,
   * so this is also null if one of the others cannot be deferred.
   */
  readonly deferredName: string | null;
  /** The columns that a foreign key points to, if they are in the same table. */
  readonly references: readonly string[] | null;
}
