// How the core uses a target. `createEtlApi` turns its target into a `Writer` once. A target that the library has made
// brings its own, which reads a batch in the form that it already has.
import type { Arena } from '../internal/arena.js';
import type { MadeCheck } from '../records/batch.js';
import type { Records } from '../records/forms.js';
import type { OnInvalid } from '../records/types.js';
import type { Shortcut, ShortcutStore } from './shortcut.js';
import type { SnapshotContext, TargetContext } from './target.js';

/** Records that have passed every rule, and whose they are. */
export interface WriterInput {
  readonly records: Records;
  readonly principal: string | undefined;
  readonly onInvalid: OnInvalid;
  /** Set for a part of a load that has other parts, which may hold the row that a deferred constraint waits for. */
  readonly hasOtherParts?: boolean | undefined;
  /** Why the database refused the `shortcut` for these records, if it has. */
  readonly shortcutError?: unknown;
}

/** Gives what the target returned. The pointers of a refusal lead into `input.records`. */
export type WriterCall = (input: WriterInput, context: TargetContext<unknown>) => Promise<unknown>;

/** One part of a load. */
export interface LoadBatch {
  /** Their `count` is known at once, and their text is read only on demand. */
  readonly records: Records;
  /** How many records of the load come before these. */
  readonly offset: number;
}

/** All the records of a load. They have passed every rule, and the writer's `check`. */
export interface SnapshotInput {
  /**
   * Each loop reads the parts again, one at a time, and gives the job its full time limit anew. It reads them through the
   * guard of `tx`, so a step of the loop that is awaited inside `withStatements` would wait for ever.
   */
  readonly batches: AsyncIterable<LoadBatch>;
  readonly recordCount: number;
  /** Gives the job its full time limit anew. Call it between long steps that read no batch. */
  noteProgress(): void;
}

/** Gives what the target returned. The pointers of a refusal count in the whole load, so they include the `offset`. */
export type SnapshotCall = (
  input: SnapshotInput,
  context: SnapshotContext<unknown> & TargetContext<unknown>,
) => Promise<unknown>;

export interface Writer {
  readonly write: WriterCall;
  /** This runs when a job is submitted, to refuse bad records early. It writes nothing. */
  readonly check: WriterCall | undefined;
  /** Set where the target takes snapshots. */
  readonly snapshot?: SnapshotCall | undefined;
  /**
   * Refuses the records of a plain load that break a deferred constraint, with pointers that count in the whole load. It runs
   * after the load's commit has failed, in a transaction that is rolled back.
   */
  readonly findLoadFaults?: ((load: SnapshotInput, context: TargetContext<unknown>) => Promise<unknown>) | undefined;
  /** This runs for the records that a schema or a transform has made. */
  readonly checkMade?: MadeCheck | undefined;
  /** Whether the host's own code gets the records, as objects. */
  readonly takesObjects: boolean;
  /** Set where the host has given a built-in target a `snapshot` of its own, which gets objects although `write` does not. */
  readonly snapshotTakesObjects?: boolean;
  /** Whether what a row holds in the end may depend on the order of the batches. */
  readonly mayOverwriteNewer: boolean;
  /** How many steps of a pointer into a record that it gets surely mean the same in the record that was sent. */
  readonly keptDepth: number;
  /** Gives one statement that does all that `write` would, if there is one for these records. */
  shortcut?(input: WriterInput, store: ShortcutStore, arena: Arena | undefined): Shortcut | undefined;
  /**
   * Set where the target only adds a row for each record, so that several jobs may share a transaction. It readies that
   * transaction, and tells how to write them so that each fares as it would alone.
   */
  openGroup?(tx: unknown, principal: string): Promise<'as_one_batch' | 'job_by_job'>;
}

/** A target that the library has made. */
export interface BuiltInTarget {
  /**
   * A wrapper or a proxy of the target may have this member too, and must not be bypassed. So the writer is used only if
   * `standsFor` names the very functions that the host has given.
   */
  readonly writer: Omit<Writer, 'keptDepth'> & {
    readonly standsFor: { readonly target: unknown; readonly check: unknown; readonly snapshot?: unknown };
  };
}
