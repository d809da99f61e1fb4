// A load, for `client.load` and for the `load` command. An uploader sends the records, and this file counts and reports.
import { pointInto } from '../faults.js';
import type { DryLoadOptions, LoadOptions } from '../options.js';
import type { Rejection } from '../responses.js';
import type { Transport } from '../transport.js';
import { loadAtomically } from './atomic.js';
import { BatchUploader } from './batch-uploader.js';
import type { Entry } from './entries.js';
import { EtlLoadError } from './error.js';
import type { PendingRecords } from './pending.js';
import { addCommit, type LoadProgress, noProgress } from './progress.js';

export interface LoadResult extends LoadProgress {
  /** The skipped records in order, including those of earlier runs. It stays empty if you give `onRejected`. */
  readonly rejected: Rejection[];
}

export async function load<Item>(
  transport: Transport,
  pending: PendingRecords<Item>,
  given: LoadOptions<Item> | DryLoadOptions<Item>,
): Promise<LoadResult> {
  const options: LoadOptions<Item> = given.dryRun ? { ...given, label: '', onInvalid: 'skip' } : given;
  try {
    if (!options.atomic && !options.snapshot) return await loadInBatches(transport, pending, options);
    return { ...(await loadAtomically(transport, pending, options)), rejected: [] };
  } finally {
    pending.close();
  }
}

async function loadInBatches<Item>(
  transport: Transport,
  pending: PendingRecords<Item>,
  options: LoadOptions<Item>,
): Promise<LoadResult> {
  const rejected: Rejection[] = [];
  const { onRejected = (each) => rejected.push(each), onProgress } = options;
  let progress = noProgress;
  const stop = await new BatchUploader(transport, pending, options).sendAll(async (outcome, entries) => {
    for (const rejection of outcome.rejected) {
      const entry = entries[rejection.index] as Entry<Item>;
      await onRejected(rejectionInLoad(rejection, entry, progress.total), entry.record);
    }
    progress = addCommit(progress, outcome.ids.length, outcome);
    await onProgress?.(progress);
  });
  if (stop) throw new EtlLoadError(stop.failure, stop.count, progress, stop.index);
  return { ...progress, rejected };
}

/** Counts the index from the start of the load. For a placeholder, it gives the fault of the record behind it. */
function rejectionInLoad(rejection: Rejection, { fault }: Entry, firstIndex: number): Rejection {
  const index = firstIndex + rejection.index;
  const { pointer = '', rule, detail } = fault ?? rejection;
  return rule === undefined ? { index } : { index, ...pointInto(index, { pointer, rule, detail }) };
}
