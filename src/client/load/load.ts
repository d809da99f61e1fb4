import { defaultLimits } from '../../json/parse.js';
import { interrupted } from '../failures.js';
import { pointInto } from '../faults.js';
import { LONGEST_TIMER_MS, type LoadOptions } from '../options.js';
import type { Rejection } from '../responses.js';
import { within } from '../within.js';
import { Backlog, type Entry } from './backlog.js';
import { EtlLoadError } from './error.js';
import { advance, type LoadProgress, noProgress } from './progress.js';
import { type Post, Sender } from './sender.js';

export interface LoadResult extends LoadProgress {
  /** In order, those of earlier runs included. It stays empty where `onRejected` takes them. */
  readonly rejected: Rejection[];
}

export async function load<Item>(
  post: Post,
  records: Iterable<Item> | AsyncIterable<Item>,
  options: LoadOptions<Item>,
): Promise<LoadResult> {
  const rejected: Rejection[] = [];
  const { label, onInvalid = 'refuse', onRejected = (each) => rejected.push(each), onProgress, signal } = options;
  const { batchSize = defaultLimits.maxBatchRecords, batchBytes = defaultLimits.maxPayloadBytes } = options;
  const backlog = new Backlog(records, batchBytes);
  const sender = new Sender(post, backlog, label, onInvalid, { records: batchSize, bytes: batchBytes });
  let progress = noProgress;

  // The source of the records may take as long as it likes, unless the signal aborts.
  const unlessAborted = <T>(step: Promise<T>): Promise<T> =>
    within(LONGEST_TIMER_MS, signal, (deadline) =>
      deadline.race(step).catch((error) => {
        throw deadline.reason ? new EtlLoadError(interrupted(deadline.reason), 1, progress) : error;
      }),
    );

  try {
    for (;;) {
      await unlessAborted(backlog.fill(sender.limits));
      if (backlog.length === 0) return { ...progress, rejected };
      const outcome = await unlessAborted(sender.sendNext());
      if ('failure' in outcome) throw new EtlLoadError(outcome.failure, outcome.count, progress, outcome.index);

      const entries = backlog.take(outcome.ids.length + outcome.rejected.length);
      for (const rejection of outcome.rejected) {
        const entry = entries[rejection.index] as Entry;
        await onRejected(placeInLoad(rejection, entry, progress.total), entry.record as Item);
      }
      progress = advance(progress, outcome);
      await onProgress?.(progress);
    }
  } finally {
    backlog.close();
  }
}

/** Counts from the start of the load and not of the batch. A placeholder gets the fault of the record it stood for. */
function placeInLoad(rejection: Rejection, { fault }: Entry, firstIndex: number): Rejection {
  const index = firstIndex + rejection.index;
  const { pointer = '', rule } = fault ?? rejection;
  return rule === undefined ? { index } : { index, pointer: pointInto(index, pointer), rule };
}
