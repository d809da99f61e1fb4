import { EtlProblem, pointerTo } from '../../problems/problem.js';

/** Why a record cannot be stored. */
export interface Fault {
  /** The rule that the 422 shows, such as `column_length`. */
  readonly rule: string;
  /** What the client should change, such as `takes at most 12 characters`. It never quotes a value. */
  readonly detail?: string | undefined;
  /** The member at fault, if there is just one. */
  readonly member?: string | undefined;
  /** A number that grows with the place of that member in its record. */
  readonly place?: number;
  /** The error behind it, which only the host sees. */
  readonly cause?: unknown;
}

/** The 422 that names these records, in their order. Its `cause` is the first that any of the faults has. */
export function refusalOf(faults: ReadonlyMap<number, Fault>): EtlProblem {
  const sorted = [...faults].sort(([a], [b]) => a - b);
  const errors = sorted.map(([position, { member, rule, detail }]) => ({
    pointer: member === undefined ? pointerTo(position) : pointerTo(position, member),
    rule,
    detail,
  }));
  return new EtlProblem('etl_invalid_record', { errors, cause: sorted.find(([, { cause }]) => cause)?.[1].cause });
}
