import type { JobWithReceipt, ProcessResult } from '../responses.js';

/** What has become of the records of a load so far. */
export interface LoadProgress {
  /** The sum of `accepted`, `alreadyStored` and `rejectedCount`. */
  readonly total: number;
  /** The number of records that this call has stored, or in a dry run would have. */
  readonly accepted: number;
  /** How many accepted records became new rows. It is 0 unless the target's receipt counts them, as `tableTarget` does. */
  readonly inserted: number;
  /** How many accepted records changed a row. Like `inserted`, it comes from the target's receipt. */
  readonly updated: number;
  /** How many accepted records left their row as it was. Like `inserted`, it comes from the target's receipt. */
  readonly unchanged: number;
  /** How many accepted records deleted a row. It is there only if the target's receipt counts deletes. */
  readonly deleted?: number;
  /** How many rows a snapshot has removed because no record named them. */
  readonly missing?: number;
  /** How many records an earlier request had stored. That may be an attempt of this call whose answer was lost. */
  readonly alreadyStored: number;
  /** How many records were skipped, in this run or an earlier one. */
  readonly rejectedCount: number;
  /** How many records of an atomic load the server has received. The other counts stay 0 until the load commits. */
  readonly uploaded?: number;
  /** The job of an atomic load, once that has been submitted. */
  readonly job?: Pick<JobWithReceipt, 'jobRecordId' | 'jobStatus'> & Partial<JobWithReceipt>;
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

const OUTCOMES = ['inserted', 'updated', 'unchanged', 'deleted'] as const;

/** Adds what one commit has done with `count` records, beside those that it rejected. */
export function addCommit(
  before: LoadProgress,
  count: number,
  { rejected, replayed, result = {} }: Omit<ProcessResult, 'ids'>,
  isSnapshot = false,
): LoadProgress {
  const after = { ...before };
  after.total += count + rejected.length;
  after.rejectedCount += rejected.length;
  after[replayed ? 'alreadyStored' : 'accepted'] += count;
  if (replayed) return after;
  if (isSnapshot && typeof result.missing === 'number') after.missing = result.missing;

  const withDeletes = OUTCOMES.filter((name) => typeof result[name] === 'number');
  // The receipt of a hand-written target may use these names for something else, such as the rows of a second table.
  const names = [withDeletes, withDeletes.filter((name) => name !== 'deleted')].find(
    (each) => each.reduce((sum, name) => sum + Number(result[name]), 0) === count,
  );
  for (const name of names ?? []) after[name] = (after[name] ?? 0) + Number(result[name]);
  return after;
}
