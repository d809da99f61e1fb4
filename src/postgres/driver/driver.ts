import type { Deadline } from '../../internal/deadline.js';
import type { Work } from '../../store/key-store.js';
import type { Parameter, Statement } from '../../store/shortcut.js';
import type { Reply, TextRow } from '../../store/tx-lookup.js';

export type { Parameter, Reply, Statement, TextRow };

/** What a store shows of its connections. */
export interface SharedPool {
  /** How many connections can be open at once. */
  readonly size: number;
}

export interface QueryConfig {
  readonly text: string;
  readonly values?: readonly unknown[];
  readonly name?: string;
  readonly rowMode?: 'array';
  readonly types?: unknown;
}

export interface QueryResult<Row> {
  rows: Row[];
  rowCount: number | null;
  command: string;
  fields: { name: string; dataTypeID: number }[];
}

/** One connection, for as long as it is checked out. */
export interface Session<Tx = unknown> {
  /** Runs the statements in order, in one round trip, and stops at the first that fails. */
  batch(statements: readonly Statement[]): Promise<Reply[]>;
  /**
   * Runs a target's work in the open transaction, so that it cannot end the transaction, hide a failure in it or
   * outlive it. Rejects when the deadline ends.
   */
  run(work: Work<Tx>, deadline: Deadline): Promise<string | undefined>;
  /** `discard` closes the connection, which rolls back whatever is open on it. */
  release(discard: boolean): void;
}

/** All that differs between `pg`, PGlite and the ORMs. */
export interface Driver<Tx = unknown> {
  readonly pool: SharedPool;
  /** Whether parameters may also have other types than text, in binary. */
  readonly takesBinary?: boolean;
  /** Set where a session cannot see every COMMIT that a target sends, so that the database must refuse it. */
  readonly needsGuard?: boolean;
  /** Rejects when the deadline ends. `onLost` is called if the connection dies while it is checked out. */
  connect(deadline: Deadline, onLost: (error: unknown) => void): Promise<Session<Tx>>;
}
