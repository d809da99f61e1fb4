import type { Deadline } from '../internal/deadline.js';
import { checkOptions } from '../internal/options.js';
import { stringify } from '../json/stringify.js';
import { retryAfterMs } from '../problems/retry.js';
import { isActive, type JobView } from '../store/job-status.js';
import { type LoadResult, load } from './load/load.js';
import type { Post } from './load/sender.js';
import {
  type BatchOptions,
  batchRules,
  type CallOptions,
  callRules,
  clientRules,
  type EtlClientOptions,
  type KeyedOptions,
  keyedRules,
  type ListOptions,
  type LoadOptions,
  listRules,
  loadRules,
  type WaitOptions,
  waitRules,
} from './options.js';
import {
  type JobWithReceipt,
  type ProcessResult,
  type Reader,
  readJob,
  readPage,
  readProcessed,
  readSubmission,
  type SubmittedJob,
} from './responses.js';
import { type Call, pause, Transport } from './transport.js';
import { within } from './within.js';

/** The records, or the JSON text of their array, which is sent unchanged. */
export type Records = readonly object[] | string;

/** Its calls reject with an `EtlClientError`, or with a `TypeError` for misuse, before anything is sent. */
export interface EtlClient {
  /** Stores a batch, once. */
  process(records: Records, options?: BatchOptions): Promise<ProcessResult>;
  /** Stores any number of records in batches, each once. A record is an object, or the JSON text of one. */
  load<Item extends object | string>(
    records: Iterable<Item> | AsyncIterable<Item>,
    options: LoadOptions<Item>,
  ): Promise<LoadResult>;
  /** Hands a batch over as a job, once. */
  submitJob(records: Records, options?: BatchOptions): Promise<SubmittedJob>;
  getJob(id: string, options?: CallOptions): Promise<JobWithReceipt>;
  /** Resolves when the job has ended, also as `FAILED` or `CANCELLED`. */
  waitForJob(id: string, options?: WaitOptions): Promise<JobWithReceipt>;
  /** The caller's jobs, newest first. Pages are fetched as they are needed, each with its own deadline. */
  listJobs(options?: ListOptions): AsyncGenerator<JobView, void, undefined>;
  cancelJob(id: string, options?: KeyedOptions): Promise<JobView>;
}

export function createEtlClient(clientOptions: EtlClientOptions): EtlClient {
  checkOptions('createEtlClient', clientOptions, clientRules, ['baseUrl']);
  const transport = new Transport(clientOptions);

  const timed = <T>({ timeoutMs, signal }: CallOptions, work: (deadline: Deadline) => Promise<T>): Promise<T> =>
    within(timeoutMs ?? clientOptions.timeoutMs ?? 300_000, signal, work);
  const send = <T>(call: Call<T>, options: CallOptions): Promise<T> =>
    timed(options, (deadline) => transport.send(call, deadline));
  const post = <T>(call: Call<T>, options: KeyedOptions): Promise<T> =>
    send({ ...call, key: options.key ?? randomKey() }, options);

  function store(body: Call<unknown>['body'], count: () => number, options: BatchOptions): Promise<ProcessResult> {
    const path = options.onInvalid === 'skip' ? '/process?onInvalid=skip' : '/process?receipt=true';
    return post({ path, body, read: (answer) => readProcessed(answer, count()) }, options);
  }

  return {
    async process(records, options = {}) {
      checkOptions('process', options, batchRules);
      const body = serialise('process', records);
      const count = typeof records === 'string' ? undefined : records.length;
      return store(body, () => count ?? countRecords(body), options);
    },

    async load(records, options) {
      checkOptions('load', options, loadRules, ['label']);
      if (typeof records !== 'object' || !records || !(Symbol.iterator in records || Symbol.asyncIterator in records)) {
        throw new TypeError('load: expected an iterable or async iterable of records');
      }
      const { signal, timeoutMs } = options;
      const postBatch: Post = (body, count, key, onInvalid) =>
        store(body, () => count, { key, onInvalid, signal, timeoutMs });
      return load(postBatch, records, options);
    },

    async submitJob(records, options = {}) {
      checkOptions('submitJob', options, batchRules);
      const path = options.onInvalid === 'skip' ? '/jobs?onInvalid=skip' : '/jobs';
      return post({ path, body: serialise('submitJob', records), read: readSubmission }, options);
    },

    async getJob(id, options = {}) {
      checkOptions('getJob', options, callRules);
      return send({ path: `${jobPath('getJob', id)}?receipt=true`, read: readJob }, options);
    },

    async waitForJob(id, options = {}) {
      checkOptions('waitForJob', options, waitRules);
      const path = `${jobPath('waitForJob', id)}?receipt=true`;
      const read: Reader<{ job: JobWithReceipt; askedMs: number }> = (answer) => {
        const job = readJob(answer);
        return job && { job, askedMs: retryAfterMs(answer.headers) };
      };
      return timed(options, async (deadline) => {
        for (;;) {
          const { job, askedMs } = await transport.send({ path, read }, deadline);
          if (!isActive(job.jobStatus)) return job;
          await pause(deadline, Math.max(askedMs, options.pollIntervalMs ?? 500));
        }
      });
    },

    async *listJobs(options = {}) {
      checkOptions('listJobs', options, listRules);
      const query = new URLSearchParams();
      if (options.status) query.set('status', options.status);
      if (options.pageSize) query.set('limit', String(options.pageSize));
      for (;;) {
        const { jobs, nextCursor } = await send({ path: `/jobs?${query}`, read: readPage }, options);
        yield* jobs;
        if (!nextCursor) return;
        query.set('cursor', nextCursor);
      }
    },

    async cancelJob(id, options = {}) {
      checkOptions('cancelJob', options, keyedRules);
      return post({ path: `${jobPath('cancelJob', id)}/cancellation`, read: readJob }, options);
    },
  };
}

function serialise(caller: string, records: Records): string {
  if (Array.isArray(records)) return stringify(records);
  // fetch would replace an unpaired surrogate in silence.
  if (typeof records === 'string' && records.isWellFormed()) return records;
  throw new TypeError(`${caller}: expected an array of records, or its JSON text without unpaired surrogates`);
}

/** Gives -1 for text that no server of this contract accepts. */
function countRecords(text: string): number {
  try {
    return JSON.parse(text.trim()).length ?? -1;
  } catch {
    return -1;
  }
}

function jobPath(caller: string, id: string): string {
  // Dots alone would step out of the path, encoded or not.
  if (typeof id !== 'string' || /^\.*$/.test(id)) throw new TypeError(`${caller}: expected a job's jobRecordId`);
  return `/jobs/${encodeURIComponent(id)}`;
}

/** Browsers have `crypto.randomUUID` only on secure origins. */
function randomKey(): string {
  return Array.from(crypto.getRandomValues(new Uint8Array(16)), (byte) => byte.toString(16).padStart(2, '0')).join('');
}
