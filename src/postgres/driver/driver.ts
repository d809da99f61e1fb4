// A driver holds all that differs between `pg`, PGlite and the ORMs. The rest of the store sees only these interfaces.
import type { Deadline } from '../../internal/deadline.js';
import type { Work } from '../../store/key-store.js';
import type { Parameter, Statement } from '../../store/shortcut.js';
import type { Reply, TextRow } from '../../store/tx-lookup.js';

export type { Parameter, Reply, Statement, TextRow };

/** Stores that take their connections from the same pool have the same object of this type. */
export interface SharedPool {
  /** How many connections can be open at once. */
  readonly size: number;
}

/** One connection, for as long as it is checked out. */
export interface Session<Tx = unknown> {
  /** Runs the statements in order, in one round trip where the driver can, and stops at the first that fails. */
  batch(statements: readonly Statement[]): Promise<Reply[]>;
  /** Whether a batch that is sent now would be one transaction by itself, without BEGIN and COMMIT. */
  isBatchAtomic?(): boolean;
  /**
   * Runs a target's work in the open transaction, behind a `Guard`. It rejects when the deadline ends. `hasKey` says that the
   * ledger can tell later whether the transaction has committed, so that a connection may as well be lost in the COMMIT.
   */
  run(work: Work<Tx>, deadline: Deadline, hasKey: boolean): Promise<string | undefined>;
  /** With `discard`, the connection is closed, which rolls back whatever is open on it. */
  release(discard: boolean): void;
}

export interface Driver<Tx = unknown> {
  readonly pool: SharedPool;
  /** Whether parameters may also have other types than text, and be in binary. */
  readonly takesBinary?: boolean;
  /** A function of the schema that the statement before a target's work must call, with the time that is left. */
  readonly callBeforeWork?: 'guard_work' | 'delay_hang_up' | undefined;
  /** Rejects when the deadline ends. `onLost` is called if the connection dies while it is checked out. */
  connect(deadline: Deadline, onLost: (error: unknown) => void): Promise<Session<Tx>>;
}
