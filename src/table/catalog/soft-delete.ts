import { quote } from '../../postgres/identifier.js';
import type { ColumnFacts } from './facts.js';

/** The column of the option `softDelete`, with the SQL that sets, clears and reads it. */
export interface SoftDelete {
  readonly column: ColumnFacts;
  /** The value that a delete gives the column. */
  readonly deleted: string;
  /** The value that it has in a row which is not deleted. */
  readonly live: string;
  /** A condition for whether the row with this name in a query is deleted. It is never NULL. */
  isDeleted(row: string): string;
}

/** A column without a time zone gets the time in UTC, so that the session's zone does not change what is stored. */
const NOW_IN_UTC = `(now() AT TIME ZONE 'UTC')`;
const DELETED_BY_TYPE: Record<string, string> = {
  bool: 'true',
  timestamptz: 'now()',
  timestamp: NOW_IN_UTC,
  date: NOW_IN_UTC,
};

/** Gives `undefined` if the column cannot say whether a row is deleted. */
export function softDeleteOf(column: ColumnFacts): SoftDelete | undefined {
  const deleted = DELETED_BY_TYPE[column.scalar];
  const isFlag = column.scalar === 'bool';
  if (!deleted || column.isArray || column.isAlwaysGenerated || (column.isNotNull && !isFlag)) return undefined;
  return {
    column,
    deleted: `${deleted}::${column.unmodified}`,
    live: `${isFlag ? 'false' : 'NULL'}::${column.unmodified}`,
    isDeleted: (row) => `(${row}.${quote(column.name)} IS ${isFlag ? 'TRUE' : 'NOT NULL'})`,
  };
}
