import { UsageError } from '../../internal/usage-error.js';
import { EtlProblem, pointerTo } from '../../problems/problem.js';

/** Why a record cannot be stored. */
export interface Fault {
  /** The rule that the 422 shows, such as `column_length`. */
  readonly rule: string;
  /** What the client should change, such as `takes at most 12 characters`. It never quotes a value. */
  readonly detail?: string | undefined;
  /** The member at fault, if there is just one, as the target's options name it. */
  readonly member?: string | undefined;
  /** The names that lead to it in the record. `Rows.blame` finds them for a `member`. */
  readonly path?: readonly string[];
  /** A number that grows with the place of that member in its record. */
  readonly place?: number;
  /** The error behind it, which only the host sees. */
  readonly cause?: unknown;
  /** What the host could change in the target's options or table. It stands in for a `cause`. */
  readonly advice?: string | undefined;
}

/** The 422 that names these records, in their order. Its `cause` is the first that any of the faults has. */
export function refusalOf(faults: ReadonlyMap<number, Fault>): EtlProblem {
  const sorted = [...faults].sort(([a], [b]) => a - b);
  const errors = sorted.map(([position, { path = [], rule, detail }]) => ({
    pointer: pointerTo(position, ...path),
    rule,
    detail,
  }));
  const { cause, advice } = sorted.find(([, fault]) => fault.cause || fault.advice)?.[1] ?? {};
  return new EtlProblem('etl_invalid_record', {
    errors,
    cause: advice ? new UsageError(`tableTarget: ${advice}`) : cause,
  });
}
