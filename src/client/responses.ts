// Reads the bodies of successful responses. They are checked, because a 200 may also be a gateway's login page.
import { isObject } from '../internal/options.js';
import type { JsonObject } from '../json/exact-number.js';
import { parseJsonValue } from '../json/parse.js';
import type { InputError } from '../problems/problem.js';
import { retryAfterMs } from '../problems/retry.js';
import type { JobStatus, JobView } from '../store/job-status.js';
import type { IncomingResponse } from './exchange.js';

/** A response that was read to its end. */
export interface Answer {
  readonly status: number;
  readonly headers: Headers;
  readonly text: string;
}

/** Returns `undefined` for a 2xx that is not the API's. Throws for one that was cut short, which is then retried. */
export type Reader<T> = (answer: Answer) => T | undefined;

/** One request to the API. It is a POST if it has a key or a body. If it writes, it has a key, so it is safe to repeat. */
export interface Call<T> {
  readonly path: string;
  readonly key?: string;
  readonly body?: string | Uint8Array<ArrayBuffer>;
  readonly read: Reader<T>;
  /** The option of the server that turns the route on. */
  readonly option?: string;
  /** How often the call is tried, in place of the client's `attempts`. */
  readonly attempts?: number;
}

/** A record that was skipped. `describeFault` puts its cause into words. */
export interface Rejection {
  /** The record's place in the batch or the load, from 0. */
  readonly index: number;
  /** A JSON pointer to the bad value, such as `/3/qty`. The server sends it only with `extendedProblems`. */
  readonly pointer?: string;
  /** The rule that the record broke, such as `column_range`. It comes together with `pointer`. */
  readonly rule?: string;
  /** What to change, such as `takes at most 12 characters`. A server of an older release does not send it. */
  readonly detail?: string | undefined;
}

export interface ProcessResult {
  /** The ids of the accepted records, in order. */
  readonly ids: string[];
  /** The records that were skipped under `onInvalid: 'skip'`, in order. */
  readonly rejected: Rejection[];
  /** The target's receipt, if it gave one. A number that a double would change is an `ExactNumber`. */
  readonly result?: JsonObject;
  /** Whether an earlier request had stored the batch. That may be an attempt of this call whose answer was lost. */
  readonly replayed: boolean;
}

/** The status of a job. Once it has `SUCCEEDED`, a server that gives receipts adds `rejected` and `result`. */
export interface JobWithReceipt extends JobView, Partial<Pick<ProcessResult, 'rejected' | 'result'>> {
  /** The first 20 errors of a `FAILED` job, from a server with `extendedProblems`. It is empty if no record was at fault. */
  readonly errors?: InputError[];
  /** After `etl_snapshot_too_many_missing`, this is the number of rows that the snapshot would have removed. */
  readonly missing?: number;
}

export interface SubmittedJob {
  /** The job's id, for `getJob`, `waitForJob` and `cancelJob`. */
  readonly jobRecordId: string;
  /** A new job is `PENDING`. A replay gives the job's current status. */
  readonly jobStatus: JobStatus;
  /** The path at which the server gives the job's status. */
  readonly statusUrl: string;
  /** Whether an earlier request with this key had already submitted the job. */
  readonly replayed: boolean;
}

interface JobPage {
  readonly jobs: JobView[];
  readonly nextCursor?: string | null;
}

/** This is more than the answer to the largest batch with the longest ids. */
const MAX_SUCCESS_BYTES = 128 * 2 ** 20;
const MAX_ERROR_BYTES = 2 ** 20;
const LINE_PREFIX = 'Processed: ';

export const isSuccess = ({ status }: { readonly status: number }): boolean => status >= 200 && status < 300;

/** Reads a response to its end. A body that is too long to come from the API counts as empty. */
export async function receive({ status, headers, body }: IncomingResponse): Promise<Answer> {
  const decoder = new TextDecoder();
  let room = isSuccess({ status }) ? MAX_SUCCESS_BYTES : MAX_ERROR_BYTES;
  let text = '';
  for await (const chunk of body) {
    room -= chunk.length;
    if (room < 0) return { status, headers, text: '' };
    text += decoder.decode(chunk, { stream: true });
  }
  return { status, headers, text: text + decoder.decode() };
}

const wasReplayed = ({ headers }: Answer): boolean => headers.get('idempotency-replayed') === 'true';

/** The call that stores a batch. `count` returns the number of its records, against which the answer is checked. */
export function processCall(body: Call<unknown>['body'], count: () => number, onInvalid?: string): Call<ProcessResult> {
  const path = onInvalid === 'skip' ? '/process?onInvalid=skip' : '/process?receipt=true';
  return { path, body, read: (answer) => readProcessed(answer, count()) };
}

/** The call that tries a batch without storing it. */
export function dryRunCall(body: Call<unknown>['body'], count: () => number): Call<ProcessResult> {
  return { ...processCall(body, count), path: '/process/dry-run', option: 'dryRun' };
}

/** A server that keeps only the three endpoints ignores the query, and answers with lines of text instead of JSON. */
function readProcessed(answer: Answer, count: number): ProcessResult | undefined {
  if (answer.status !== 200 || /html/i.test(answer.headers.get('content-type') ?? '')) return undefined;
  const body = answer.text.startsWith('{') ? readJson(answer) : { ids: readLines(answer, count), rejected: [] };
  if (!isObject(body) || !Array.isArray(body.ids) || !Array.isArray(body.rejected)) return undefined;
  const { ids, rejected, result } = body;
  const isInOrder = rejected.every(
    (each, at) => Number.isInteger(each?.index) && each.index > (rejected[at - 1]?.index ?? -1) && each.index < count,
  );
  if (!isInOrder || ids.length + rejected.length !== count) return undefined;
  return { ids, rejected, ...(isObject(result) && { result: result as JsonObject }), replayed: wasReplayed(answer) };
}

function readLines({ text }: Answer, count: number): string[] | undefined {
  const lines = text === '' ? [] : text.split('\n');
  if (lines.length === count && lines.every((line) => line.startsWith(LINE_PREFIX))) {
    return lines.map((line) => line.slice(LINE_PREFIX.length));
  }
  // A body without a length ends when the connection closes, so only the missing lines show that it was cut.
  if (lines.length <= count && text.startsWith(LINE_PREFIX)) throw new Error('the response was cut short');
  return undefined;
}

function readJson({ headers, text }: Answer): unknown {
  try {
    return parseJsonValue(text);
  } catch {
    const wasJson = /json/i.test(headers.get('content-type') ?? '') && text.startsWith('{');
    if (wasJson) throw new Error('the response was cut short');
    return undefined;
  }
}

const namesJob = (body: unknown): boolean =>
  isObject(body) && typeof body.jobRecordId === 'string' && typeof body.jobStatus === 'string';

export const readJob: Reader<JobWithReceipt> = (answer) => {
  const body = readJson(answer);
  return namesJob(body) ? (body as JobView) : undefined;
};

/** The call that reads a job's status, and how long the server asks the client to wait before it asks again. */
export function pollCall(id: string): Call<{ job: JobWithReceipt; askedMs: number }> {
  return {
    path: `/jobs/${encodeURIComponent(id)}?receipt=true`,
    read(answer) {
      const job = readJob(answer);
      return job && { job, askedMs: retryAfterMs(answer.headers) };
    },
  };
}

export const readPartId: Reader<string> = (answer) => {
  const body = readJson(answer);
  return isObject(body) && typeof body.partId === 'string' ? body.partId : undefined;
};

export const readSubmission: Reader<SubmittedJob> = (answer) => {
  const body = readJson(answer);
  return namesJob(body) ? { ...(body as SubmittedJob), replayed: wasReplayed(answer) } : undefined;
};

export const readPage: Reader<JobPage> = (answer) => {
  const body = readJson(answer);
  return isObject(body) && Array.isArray(body.jobs) && body.jobs.every(namesJob)
    ? (body as object as JobPage)
    : undefined;
};
