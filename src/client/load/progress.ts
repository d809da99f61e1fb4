import type { ProcessResult } from '../responses.js';

/** What has become of the records of a load so far. */
export interface LoadProgress {
  /** The sum of `accepted`, `alreadyStored` and `rejectedCount`. */
  readonly total: number;
  /** The number of records that this call has stored. */
  readonly accepted: number;
  /** How many accepted records became new rows. It is 0 unless the target's receipt counts them, as `tableTarget` does. */
  readonly inserted: number;
  /** How many accepted records changed a row. Like `inserted`, it comes from the target's receipt. */
  readonly updated: number;
  /** How many accepted records left their row as it was. Like `inserted`, it comes from the target's receipt. */
  readonly unchanged: number;
  /** How many records an earlier request had stored. That may be an attempt of this call whose answer was lost. */
  readonly alreadyStored: number;
  /** How many records were skipped, in this run or an earlier one. */
  readonly rejectedCount: number;
}

export const noProgress: LoadProgress = {
  total: 0,
  accepted: 0,
  inserted: 0,
  updated: 0,
  unchanged: 0,
  alreadyStored: 0,
  rejectedCount: 0,
};

const OUTCOMES = ['inserted', 'updated', 'unchanged'] as const;

export function addBatch(before: LoadProgress, { ids, rejected, replayed, result }: ProcessResult): LoadProgress {
  const after = { ...before };
  after.total += ids.length + rejected.length;
  after.rejectedCount += rejected.length;
  after[replayed ? 'alreadyStored' : 'accepted'] += ids.length;

  const countOf = (name: string): number => (typeof result?.[name] === 'number' ? result[name] : 0);
  // The receipt of a hand-written target may use these names for something else, such as the rows of a second table.
  const countsRecords = OUTCOMES.reduce((sum, name) => sum + countOf(name), 0) === ids.length;
  if (countsRecords && !replayed) for (const name of OUTCOMES) after[name] += countOf(name);
  return after;
}
