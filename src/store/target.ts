import type { JsonObject } from '../json/exact-number.js';
import type { AnyContext, Caller, OnInvalid } from '../records/types.js';

/** What a target gets beside the records. */
export interface TargetContext<Tx, Context = AnyContext> extends Caller<Context> {
  /** The store's open transaction. Only what you write through it commits with the key, and so happens exactly once. */
  readonly tx: Tx;
  /** The same records as the text of a JSON array, in which every number has all its digits. */
  readonly json: string;
  /** This signal aborts when the time limit passes, the database connection is lost or the worker stops. */
  readonly signal: AbortSignal;
  /** The correlation id of the request. In a job, it is that of the request which submitted the job. */
  readonly correlationId: string;
  /** The number of this attempt. It is 1 at first, and grows after each transient failure or crash. */
  readonly attempt: number;
  /** The id of the job that is running, or `undefined` in a request. */
  readonly jobId: string | undefined;
  /**
   * What the client wants done with bad records. Under `skip`, if you throw an `etl_invalid_record`, the records that it
   * points to are left out, and your target is called again with the rest.
   */
  readonly onInvalid: OnInvalid;
  /** Whether the transaction is going to be rolled back. If so, leave out whatever a rollback does not undo. */
  readonly isDryRun: boolean;
}

/** What a target's `snapshot` gets beside the batches. */
export interface SnapshotContext<Tx, Context = AnyContext> extends Omit<TargetContext<Tx, Context>, 'json'> {
  /**
   * The most rows that the snapshot may remove. If it is `undefined`, allow a fifth of the principal's rows, rounded up.
   * Past it, throw `new EtlProblem('etl_snapshot_too_many_missing', { extensions: { missing } })`.
   */
  readonly maxMissing: number | undefined;
}

/**
 * The function that writes one batch, through `context.tx`. It may be called again for the same batch after a rollback.
 * The client sees what it returns only if you wrap that value in `receipt()`.
 */
export interface Target<Row = JsonObject, Tx = unknown, Context = AnyContext> {
  (records: Row[], context: TargetContext<Tx, Context>): unknown;
  /**
   * This runs when a job is submitted, and must write nothing. Throw from it to refuse a batch at once, instead of letting
   * its job fail later.
   */
  readonly check?: (records: Row[], context: TargetContext<Tx, Context>) => unknown;
  /**
   * Give the target this member to take snapshots. It writes all the batches, and removes the principal's rows that no
   * record names. Each loop over `batches` reads them from the start. A refusal's pointers count through all the batches.
   */
  readonly snapshot?: (batches: AsyncIterable<Row[]>, context: SnapshotContext<Tx, Context>) => unknown;
}

/** A function that wraps each call of the target, its `check` or its `snapshot`, inside the transaction. It must call `run` exactly once. */
export type Around<Tx = unknown, Context = AnyContext> = (
  context: TargetContext<Tx, Context>,
  run: () => Promise<unknown>,
) => unknown;
