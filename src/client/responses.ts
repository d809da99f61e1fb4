import { isObject } from '../internal/options.js';
import type { JsonObject } from '../json/exact-number.js';
import { parseJsonValue } from '../json/parse.js';
import type { JobStatus, JobView } from '../store/job-status.js';

/** A response that was read to its end. */
export interface Answer {
  readonly status: number;
  readonly headers: Headers;
  readonly text: string;
}

/** Gives `undefined` for a 2xx that is not the API's, such as a login page. Throws for one that was cut short. */
export type Reader<T> = (answer: Answer) => T | undefined;

/** A record that was left out. `pointer` and `rule` are there where the cause is known. */
export interface Rejection {
  readonly index: number;
  readonly pointer?: string;
  readonly rule?: string;
}

export interface ProcessResult {
  /** One for each accepted record, in order. */
  readonly ids: string[];
  /** The others, in order. */
  readonly rejected: Rejection[];
  /** The target's receipt, if it gave one. A number that a double would change is an `ExactNumber`. */
  readonly result?: JsonObject;
  /** Whether an earlier request had stored the batch. That may be an attempt of this call whose answer was lost. */
  readonly replayed: boolean;
}

/** With `rejected` and `result` once it has `SUCCEEDED`, on a server that gives receipts. */
export type JobWithReceipt = JobView & Partial<Pick<ProcessResult, 'rejected' | 'result'>>;

export interface SubmittedJob {
  readonly jobRecordId: string;
  readonly jobStatus: JobStatus;
  readonly statusUrl: string;
  readonly replayed: boolean;
}

export interface JobPage {
  readonly jobs: JobView[];
  readonly nextCursor?: string | null;
}

/** Above the answer to the largest batch with the longest ids. */
const MAX_SUCCESS_BYTES = 128 * 2 ** 20;
const MAX_ERROR_BYTES = 2 ** 20;
const LINE_PREFIX = 'Processed: ';

/** Reads a body, and takes one that is too long to be the API's for empty. */
export async function receive({ status, headers, body, ok }: Response): Promise<Answer> {
  const reader = body?.getReader();
  const decoder = new TextDecoder();
  let room = ok ? MAX_SUCCESS_BYTES : MAX_ERROR_BYTES;
  let text = '';
  for (let part = await reader?.read(); part && !part.done; part = await reader?.read()) {
    room -= part.value.length;
    if (room < 0) {
      await reader?.cancel();
      return { status, headers, text: '' };
    }
    text += decoder.decode(part.value, { stream: true });
  }
  return { status, headers, text: text + decoder.decode() };
}

const wasReplayed = ({ headers }: Answer): boolean => headers.get('idempotency-replayed') === 'true';

/** Reads what became of each of `count` records. A server that ignores the query answers with lines of text. */
export function readProcessed(answer: Answer, count: number): ProcessResult | undefined {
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
  // Where only the connection's end marks the body's, fetch cannot tell that some is missing.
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
