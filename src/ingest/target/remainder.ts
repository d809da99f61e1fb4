import type { ArrayText } from '../../json/array-text.js';
import type { InputError } from '../../problems/problem.js';
import type { Records } from '../../records/forms.js';
import type { Rejection } from '../../records/types.js';
import { splitPointer } from './pointers.js';

/** The records of a batch that have not been rejected, and the others in the order of the request. */
export interface Remainder {
  readonly records: Records;
  readonly rejected: readonly Rejection[];
  /** All the records as they were sent. A job no longer has them when it runs. */
  readonly sent?: ArrayText;
}

/** The place in the request of each record that is left. */
export function indexesOf({ records, rejected }: Remainder): number[] {
  const indexes: number[] = [];
  for (let index = 0, passed = 0; indexes.length < records.count; index++) {
    if (rejected[passed]?.index === index) passed++;
    else indexes.push(index);
  }
  return indexes;
}

/** Leaves out the records that the errors point to in the request. Gives `undefined` if they point to none. */
export function without(left: Remainder, errors: readonly InputError[]): Remainder | undefined {
  const firstErrors = new Map(errors.toReversed().map((error) => [splitPointer(error.pointer)?.[0], error]));
  const kept: number[] = [];
  const rejected = [...left.rejected];
  for (const [position, index] of indexesOf(left).entries()) {
    const error = firstErrors.get(index);
    if (error) rejected.push({ index, ...error });
    else kept.push(position);
  }
  if (kept.length === left.records.count) return undefined;
  return { ...left, records: left.records.select(kept), rejected: rejected.sort((a, b) => a.index - b.index) };
}
