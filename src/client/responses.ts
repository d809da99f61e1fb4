import { isObject } from '../internal/options.js';
import type { JobStatus, JobView } from '../store/job-status.js';

/** A response that was read to its end. */
export interface Answer {
  readonly status: number;
  readonly headers: Headers;
  readonly text: string;
}

/** Gives `undefined` for a 2xx that is not the API's, such as a login page. Throws for one that was cut short. */
export type Reader<T> = (answer: Answer) => T | undefined;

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

export const wasReplayed = ({ headers }: Answer): boolean => headers.get('idempotency-replayed') === 'true';

/** Reads one id for each of `count` records. */
export function readIds({ status, headers, text }: Answer, count: number): string[] | undefined {
  if (status !== 200 || /html/i.test(headers.get('content-type') ?? '')) return undefined;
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
    return JSON.parse(text);
  } catch {
    const wasJson = /json/i.test(headers.get('content-type') ?? '') && text.startsWith('{');
    if (wasJson) throw new Error('the response was cut short');
    return undefined;
  }
}

const namesJob = (body: unknown): boolean =>
  isObject(body) && typeof body.jobRecordId === 'string' && typeof body.jobStatus === 'string';

export const readJob: Reader<JobView> = (answer) => {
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
