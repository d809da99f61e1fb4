// The loop of a load, for `client.load` and for the `load` command: read a batch, have the server store it, and report.
import { defaultLimits } from '../../json/parse.js';
import { interrupted } from '../failures.js';
import { pointInto } from '../faults.js';
import { LONGEST_TIMER_MS, type LoadOptions } from '../options.js';
import type { Rejection } from '../responses.js';
import { type Transport, withDeadline } from '../transport.js';
import type { Entry } from './entries.js';
import { EtlLoadError } from './error.js';
import type { PendingRecords } from './pending.js';
import { addBatch, type LoadProgress, noProgress } from './progress.js';
import { Uploader } from './uploader.js';

export interface LoadResult extends LoadProgress {
  /** The skipped records in order, including those of earlier runs. It stays empty if you give `onRejected`. */
  readonly rejected: Rejection[];
}

export async function load<Item>(
  transport: Transport,
  pending: PendingRecords<Item>,
  options: LoadOptions<Item>,
): Promise<LoadResult> {
  const rejected: Rejection[] = [];
  const { onRejected = (each) => rejected.push(each), onProgress, signal } = options;
  const { batchSize = defaultLimits.maxBatchRecords } = options;
  const uploader = new Uploader(transport, pending, options, { records: batchSize, bytes: pending.maxBatchBytes });
  let progress = noProgress;

  // Reading the records has no time limit. Only the signal ends the wait.
  function unlessAborted<T>(step: Promise<T>): Promise<T> {
    if (!signal) return step;
    return withDeadline(LONGEST_TIMER_MS, signal, (deadline) =>
      deadline.race(step).catch((error) => {
        throw deadline.reason ? new EtlLoadError(interrupted(deadline.reason), 1, progress) : error;
      }),
    );
  }

  try {
    for (;;) {
      await unlessAborted(pending.fill(uploader.limits));
      if (pending.entries.length === 0) return { ...progress, rejected };
      const outcome = await unlessAborted(uploader.sendNext());
      if ('failure' in outcome) throw new EtlLoadError(outcome.failure, outcome.count, progress, outcome.index);

      const entries = pending.take(outcome.ids.length + outcome.rejected.length);
      for (const rejection of outcome.rejected) {
        const entry = entries[rejection.index] as Entry<Item>;
        await onRejected(rejectionInLoad(rejection, entry, progress.total), entry.record);
      }
      progress = addBatch(progress, outcome);
      await onProgress?.(progress);
    }
  } finally {
    pending.close();
  }
}

/** Counts the index from the start of the load. For a placeholder, it gives the fault of the record behind it. */
function rejectionInLoad(rejection: Rejection, { fault }: Entry, firstIndex: number): Rejection {
  const index = firstIndex + rejection.index;
  const { pointer = '', rule, detail } = fault ?? rejection;
  return rule === undefined ? { index } : { index, ...pointInto(index, { pointer, rule, detail }) };
}
