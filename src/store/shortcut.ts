// Where a target's whole work is one statement, a PostgreSQL store sends it with the key, in one round trip that also commits.
// If the database refuses that statement, nothing is stored, and the work runs as any other.

/** A `Uint8Array` is in PostgreSQL's binary format, which for text is UTF-8. */
export type Parameter = string | Uint8Array | null | undefined;

/**
 * One SQL command. Every ORM must be able to run it, so each parameter is text or is cast from text (`$1::text::uuid`),
 * and the result columns have distinct names and are text, integers or booleans.
 */
export interface Statement {
  readonly text: string;
  readonly values?: readonly Parameter[];
  /** Whether it is worth preparing, because it runs for every write and one plan suits all its values. */
  readonly isHot?: boolean;
}

/**
 * Lets a statement insert the request's key itself, with a result that is known only once it has run. That is quicker than
 * to insert the key first and update it, and leaves no dead row in the ledger.
 */
export interface KeyInsert {
  readonly values: readonly Parameter[];
  /**
   * Turns a query for the result into an INSERT of the key, which gives that result too. Its parameters are `values`, and
   * come after the statement's own.
   */
  around(query: string, ownParameterCount: number): string;
}

/** The store that is going to send a shortcut. */
export interface ShortcutStore {
  /** The quoted schema of the store's functions, which the statement may call. */
  readonly schema: string;
  /** This is `undefined` for a request that has no key. */
  readonly key: KeyInsert | undefined;
  /** Whether parameters may also have other types than text, and be in binary. */
  readonly takesBinary: boolean;
}

export interface Shortcut {
  readonly statement: Statement;
  /** The work's result, if that is known beforehand. Otherwise the statement inserts the key, and gives the result. */
  readonly result: string | undefined;
}
