import type { JsonObject } from '../json/exact-number.js';
import type { AnyContext, Caller, OnInvalid } from '../records/types.js';

export interface TargetContext<Tx, Context = AnyContext> extends Caller<Context> {
  /** The store's open transaction. Only what goes through it happens exactly once. */
  readonly tx: Tx;
  /** The same records as exact JSON text. */
  readonly json: string;
  /** Aborts when time runs out, the connection is lost or the worker stops. */
  readonly signal: AbortSignal;
  /** A job has that of its submission. */
  readonly correlationId: string;
  /** 1 at first, and one more after each transient failure or crash. */
  readonly attempt: number;
  /** Set while a job runs. */
  readonly jobId: string | undefined;
  /** Under `skip`, the records that an `etl_invalid_record` points to are left out, and the target is called again. */
  readonly onInvalid: OnInvalid;
}

/** Writes one batch. It may run again after a rollback. Only a return value from `receipt()` reaches the caller. */
export interface Target<Row = JsonObject, Tx = unknown, Context = AnyContext> {
  (records: Row[], context: TargetContext<Tx, Context>): unknown;
  /** Runs when a job is submitted, so that a batch that the target would refuse is refused at once. Writes nothing. */
  readonly check?: (records: Row[], context: TargetContext<Tx, Context>) => unknown;
}

/** Wraps each call of a target or its `check`, inside the transaction. It must call `run` once. */
export type Around<Tx = unknown, Context = AnyContext> = (
  context: TargetContext<Tx, Context>,
  run: () => Promise<unknown>,
) => unknown;
