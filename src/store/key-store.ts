import type { Deadline } from '../internal/deadline.js';
import type { Shortcut, ShortcutStore } from './shortcut.js';

/**
 * What a store runs inside a transaction. It may give a result, which the store commits with it. The result is well-formed
 * text without U+0000. The deadline ends early if the transaction is lost.
 */
export interface Work<Tx> {
  /** `shortcutError` is the database's error, if the store has tried the `shortcut` first and it was refused. */
  (tx: Tx, deadline: Deadline, shortcutError?: unknown): Promise<string | undefined>;
  /** A PostgreSQL store may send this statement in place of running the work. Any other store ignores it. */
  shortcut?: ((store: ShortcutStore) => Shortcut | undefined) | undefined;
}

/** What is known of a key before its work runs. Hashes are SHA-256 in hex. */
export interface NewKey {
  /** The name of the API, by which its keys are pruned. */
  readonly api: string;
  /** This names the key in the ledger. It covers the API, the principal and the endpoint too. */
  readonly hash: string;
  /** The hash of the input that the key stands for. */
  readonly digest: string;
  /** A random text for each request, by which it can tell its own commit from an earlier one. */
  readonly mark: string;
  /** The id of a job, or what is needed to give a batch's ids again. Keep it as it is, white space included. */
  readonly response: string;
}

/** What the ledger remembers of a key. */
export interface StoredKey extends Pick<NewKey, 'digest' | 'mark' | 'response'> {
  readonly result: string | undefined;
}

/** What is committed under the key, by this call or an earlier one, or that another call holds the key now. */
export type KeyOutcome = StoredKey | 'in_progress';

/** One step of pruning or requeueing. It takes the oldest `limit` entries of an API that finished at least `olderThanMs` ago. */
export interface Sweep {
  readonly api: string;
  readonly olderThanMs: number;
  readonly limit: number;
  /** The `reached` of the step before. Entries older than that need not be looked at again. */
  readonly from?: number | undefined;
}

/** What one step of a `Sweep` did. */
export interface Swept {
  readonly count: number;
  /** The time of the newest entry that was taken, in microseconds since the epoch. */
  readonly reached?: number | undefined;
}

/**
 * Keeps keys in the same transactions as the rows. Each operation is atomic, settles when its deadline ends at the
 * latest, and reports its own failures as `TransientError`, `TargetFailureError` or `CommitInDoubtError`.
 */
export interface KeyStore<Tx = unknown> {
  /** Runs the work only if the key is free, and commits key, work and result together. Never waits for a rival. */
  once(key: NewKey, work: Work<Tx>, deadline: Deadline): Promise<KeyOutcome>;
  /** Runs the work in a transaction that has no key, and gives its result. */
  transact(work: Work<Tx>, deadline: Deadline): Promise<string | undefined>;
  /**
   * Runs the work, fails wherever a commit would, and then rolls everything back. It gives the work's result. An API with
   * the option `dryRun` needs this operation.
   */
  dryRun?(work: Work<Tx>, deadline: Deadline): Promise<string | undefined>;
  /** Gives what is committed under a key, if anything is. */
  findKey(hash: string, deadline: Deadline): Promise<StoredKey | undefined>;
  /** Removes keys that `once` has stored. */
  pruneKeys(sweep: Sweep, deadline: Deadline): Promise<Swept>;
}
