import { checkOptions } from '../internal/options.js';
import { stringify } from '../json/stringify.js';
import { isActive, type JobView } from '../store/job-status.js';
import { fetchExchange } from './exchange.js';
import { IterableSource } from './load/iterable-source.js';
import { type LoadResult, load } from './load/load.js';
import { PendingRecords } from './load/pending.js';
import {
  type BatchOptions,
  batchRules,
  type CallOptions,
  callRules,
  checkLoadOptions,
  clientRules,
  type DryLoadOptions,
  type EtlClientOptions,
  type KeyedOptions,
  keyedRules,
  type ListOptions,
  type LoadOptions,
  listRules,
  POLL_INTERVAL_MS,
  type WaitOptions,
  waitRules,
} from './options.js';
import {
  type Call,
  dryRunCall,
  type JobWithReceipt,
  type ProcessResult,
  pollCall,
  processCall,
  readJob,
  readPage,
  readSubmission,
  type SubmittedJob,
} from './responses.js';
import { pause, Transport } from './transport.js';

/** A batch is an array of records, or the JSON text of such an array, which is sent unchanged. */
export type Records = readonly object[] | string;

/** A call that fails rejects with an `EtlClientError`. Misuse is a `TypeError`, and then nothing is sent. */
export interface EtlClient {
  /** Stores a batch. Retries use the same key, so the batch is stored only once. */
  process(records: Records, options?: BatchOptions): Promise<ProcessResult>;
  /** Tells what `process` would do under `onInvalid: 'skip'`, and stores nothing. The server needs `dryRun`. */
  dryRun(records: Records, options?: CallOptions): Promise<ProcessResult>;
  /** Stores any number of records in batches, each record once. A record is an object, or the JSON text of one. */
  load<Item extends object | string>(
    records: Iterable<Item> | AsyncIterable<Item>,
    options: LoadOptions<Item> | DryLoadOptions<Item>,
  ): Promise<LoadResult>;
  /** Submits a batch as a job, which a worker stores later. Retries make no second job. */
  submitJob(records: Records, options?: BatchOptions): Promise<SubmittedJob>;
  /** Reads the current status of a job. */
  getJob(id: string, options?: CallOptions): Promise<JobWithReceipt>;
  /** Waits until a job has ended. It also resolves for a `FAILED` or `CANCELLED` job, so check `jobStatus`. */
  waitForJob(id: string, options?: WaitOptions): Promise<JobWithReceipt>;
  /** Lists the principal's jobs, newest first. Pages are fetched as they are needed, each with its own deadline. */
  listJobs(options?: ListOptions): AsyncGenerator<JobView, void, undefined>;
  /** Cancels a job that has not ended, so that none of its records is stored. The server needs `jobCancellation`. */
  cancelJob(id: string, options?: KeyedOptions): Promise<JobView>;
}

/** Makes a client for any server that keeps the HTTP contract. It needs only `fetch`, so it also runs in a browser. */
export function createEtlClient(clientOptions: EtlClientOptions): EtlClient {
  checkOptions('createEtlClient', clientOptions, clientRules, ['baseUrl']);
  const transport = new Transport(clientOptions, fetchExchange(clientOptions.fetch));
  const post = <T>(call: Call<T>, options: KeyedOptions): Promise<T> =>
    transport.send({ ...call, key: options.key ?? randomKey() }, options);

  return {
    async process(records, options = {}) {
      checkOptions('process', options, batchRules);
      const body = serialise('process', records);
      return post(
        processCall(body, () => countOf(records), options.onInvalid),
        options,
      );
    },

    async dryRun(records, options = {}) {
      checkOptions('dryRun', options, callRules);
      return transport.send(
        dryRunCall(serialise('dryRun', records), () => countOf(records)),
        options,
      );
    },

    async load(records, options) {
      checkLoadOptions(options);
      if (typeof records !== 'object' || !records || !(Symbol.iterator in records || Symbol.asyncIterator in records)) {
        throw new TypeError('load: expected an iterable or async iterable of records');
      }
      return load(transport, new PendingRecords(new IterableSource(records), options.batchBytes), options);
    },

    async submitJob(records, options = {}) {
      checkOptions('submitJob', options, batchRules);
      const path = options.onInvalid === 'skip' ? '/jobs?onInvalid=skip' : '/jobs';
      return post({ path, body: serialise('submitJob', records), read: readSubmission }, options);
    },

    async getJob(id, options = {}) {
      checkOptions('getJob', options, callRules);
      return (await transport.send(pollCall(checkId('getJob', id)), options)).job;
    },

    async waitForJob(id, options = {}) {
      checkOptions('waitForJob', options, waitRules);
      const call = pollCall(checkId('waitForJob', id));
      return transport.withCallDeadline(options, async (deadline) => {
        for (;;) {
          const { job, askedMs } = await transport.sendWithin(call, deadline);
          if (!isActive(job.jobStatus)) return job;
          await pause(deadline, Math.max(askedMs, options.pollIntervalMs ?? POLL_INTERVAL_MS));
        }
      });
    },

    async *listJobs(options = {}) {
      checkOptions('listJobs', options, listRules);
      const query = new URLSearchParams();
      if (options.status) query.set('status', options.status);
      if (options.pageSize) query.set('limit', String(options.pageSize));
      for (;;) {
        const { jobs, nextCursor } = await transport.send({ path: `/jobs?${query}`, read: readPage }, options);
        yield* jobs;
        if (!nextCursor) return;
        query.set('cursor', nextCursor);
      }
    },

    async cancelJob(id, options = {}) {
      checkOptions('cancelJob', options, keyedRules);
      return post(
        { path: `/jobs/${encodeURIComponent(checkId('cancelJob', id))}/cancellation`, read: readJob },
        options,
      );
    },
  };
}

function serialise(method: string, records: Records): string {
  if (Array.isArray(records)) return stringify(records);
  // `fetch` would silently replace an unpaired surrogate with U+FFFD.
  if (typeof records === 'string' && records.isWellFormed()) return records;
  throw new TypeError(`${method}: expected an array of records, or its JSON text without unpaired surrogates`);
}

/** Returns -1 for text that no server of this contract accepts. */
function countOf(records: Records): number {
  if (typeof records !== 'string') return records.length;
  try {
    return JSON.parse(records.trim()).length ?? -1;
  } catch {
    return -1;
  }
}

function checkId(method: string, id: string): string {
  // An id such as `..` would lead to another path, even if it were percent-encoded.
  if (typeof id !== 'string' || /^\.*$/.test(id)) throw new TypeError(`${method}: expected a job's jobRecordId`);
  return id;
}

/** This does without `crypto.randomUUID`, which browsers offer only on https pages. */
function randomKey(): string {
  return Array.from(crypto.getRandomValues(new Uint8Array(16)), (byte) => byte.toString(16).padStart(2, '0')).join('');
}
