import { EtlProblem, pointerTo } from '../../problems/problem.js';
import type { Fault } from './rows.js';

/** The 422 that names these records, in their order. Its `cause` is the first that any of the faults has. */
export function refusalOf(faults: ReadonlyMap<number, Fault>): EtlProblem {
  const sorted = [...faults].sort(([a], [b]) => a - b);
  const errors = sorted.map(([position, { member, rule }]) => ({
    pointer: member === undefined ? pointerTo(position) : pointerTo(position, member),
    rule,
  }));
  return new EtlProblem('etl_invalid_record', { errors, cause: sorted.find(([, { cause }]) => cause)?.[1].cause });
}
