import type { JsonObject } from '../json/exact-number.js';
import type { Caller } from '../records/types.js';

export interface TargetContext<Tx> extends Caller {
  /** The store's open transaction. Only what goes through it happens exactly once. */
  readonly tx: Tx;
  /** The same records as exact JSON text. */
  readonly json: string;
  /** Aborts when time runs out, the connection is lost or the worker stops. */
  readonly signal: AbortSignal;
}

/** Says that a target does nothing but insert each record into one column. The names are quoted SQL identifiers. */
export interface InlineInsert {
  readonly table: string;
  readonly jsonColumn: string;
  readonly principalColumn: string | undefined;
}

/** Writes one batch. It may run again after a rollback. */
export interface Target<Row = JsonObject, Tx = unknown> {
  (records: Row[], context: TargetContext<Tx>): unknown;
  /** Runs when a job is submitted, so that a batch that the target would refuse is refused at once. Writes nothing. */
  readonly check?: (records: Row[], context: TargetContext<Tx>) => unknown;
  /** Lets a store that understands it do the insert itself, without calling the target. */
  readonly inline?: InlineInsert;
}
