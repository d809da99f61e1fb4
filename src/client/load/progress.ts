import type { ProcessResult } from '../responses.js';

/** What has become of the records so far. `accepted`, `alreadyStored` and `rejectedCount` add up to `total`. */
export interface LoadProgress {
  readonly total: number;
  /** Committed by this call. */
  readonly accepted: number;
  /** These three divide up `accepted`, where the target's receipt does, as that of `tableTarget`. Otherwise 0. */
  readonly inserted: number;
  readonly updated: number;
  readonly unchanged: number;
  /** Committed by an earlier request. That may be an attempt of this call whose answer was lost. */
  readonly alreadyStored: number;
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

export function advance(before: LoadProgress, { ids, rejected, replayed, result }: ProcessResult): LoadProgress {
  const after = { ...before };
  after.total += ids.length + rejected.length;
  after.rejectedCount += rejected.length;
  after[replayed ? 'alreadyStored' : 'accepted'] += ids.length;

  const countOf = (name: string): number => (typeof result?.[name] === 'number' ? result[name] : 0);
  // An owner's receipt may use these names for something else, such as the rows of a second table.
  const countsRecords = OUTCOMES.reduce((sum, name) => sum + countOf(name), 0) === ids.length;
  if (countsRecords && !replayed) for (const name of OUTCOMES) after[name] += countOf(name);
  return after;
}
