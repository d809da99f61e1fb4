import { KEY_PROFILE } from '../idempotency/key.js';
import { aFunction, anInteger, aText, isObject, matching, oneOf, rule } from '../internal/options.js';
import { highestLimits, limitRules } from '../json/parse.js';
import { type JobStatus, jobStatuses } from '../store/job-status.js';
import type { EtlClientError } from './error.js';
import type { LoadProgress } from './load/progress.js';
import type { Rejection } from './responses.js';

export type HeaderValues = Readonly<Record<string, string | undefined>> | Headers;

export interface RetryEvent {
  readonly error: EtlClientError;
  readonly delayMs: number;
}

export interface EtlClientOptions {
  /** Ends in the API's base path, such as `https://example.com/api/etl`. In a browser it may be relative. */
  readonly baseUrl: string | URL;
  /** A function is asked once for each call, and once more, with `refresh`, after a 401. */
  readonly headers?: HeaderValues | ((context: { readonly refresh: boolean }) => HeaderValues | Promise<HeaderValues>);
  /** Tries of a request, the first included. A 409 in progress uses up none. Default 5. */
  readonly attempts?: number;
  /** The deadline of a whole call, waits included. Default 300,000. */
  readonly timeoutMs?: number;
  /** The limit for one request and its response. Default 60,000. */
  readonly attemptTimeoutMs?: number;
  /** Told of each failure that is about to be retried. */
  readonly onRetry?: (event: RetryEvent) => void;
  /** Default: the global one. */
  readonly fetch?: (url: string, init: RequestInit) => Promise<Response>;
}

export interface CallOptions {
  readonly signal?: AbortSignal | undefined;
  /** Replaces the client's deadline for this call. */
  readonly timeoutMs?: number | undefined;
}

export interface KeyedOptions extends CallOptions {
  /** Default: a new random key, kept for all attempts. */
  readonly key?: string | undefined;
}

/** Whether one bad record refuses its whole batch, or is left out of it. */
export type OnInvalid = 'refuse' | 'skip';

export interface BatchOptions extends KeyedOptions {
  /** Default `refuse`. */
  readonly onInvalid?: OnInvalid | undefined;
}

/** `timeoutMs` holds for each batch. A callback is waited for, and ends the load if it throws. */
export interface LoadOptions<Item = unknown> extends CallOptions {
  /** Names the load, such as `orders-2026-01-15`. The same label resumes, and a new one stores every record. */
  readonly label: string;
  /** Default `refuse`: the load stops at the first bad record. */
  readonly onInvalid?: OnInvalid | undefined;
  /** The most records in a request. Default 1,000. */
  readonly batchSize?: number | undefined;
  /** The most bytes in a request. Default 1,048,576. */
  readonly batchBytes?: number | undefined;
  /** Takes each skipped record, in order, instead of the result's `rejected`. */
  readonly onRejected?: ((rejection: Rejection, record: Item) => unknown) | undefined;
  /** Told after each batch. */
  readonly onProgress?: ((progress: LoadProgress) => unknown) | undefined;
}

export interface WaitOptions extends CallOptions {
  /** The wait between two looks, unless the server asks for a longer one. Default 500. */
  readonly pollIntervalMs?: number | undefined;
}

export interface ListOptions extends CallOptions {
  readonly status?: JobStatus | undefined;
  /** Jobs in each request, up to 100. */
  readonly pageSize?: number | undefined;
}

/** A longer timer would fire at once. */
export const LONGEST_TIMER_MS = 2 ** 31 - 1;
export const MIN_BATCH_BYTES = '[{}]'.length;

const aDuration = anInteger(1, LONGEST_TIMER_MS);
const onInvalid = oneOf('refuse', 'skip');

export const clientRules = {
  baseUrl: (value: unknown) => (value instanceof URL ? undefined : aText(value)),
  headers: rule('an object or a function', (value) => isObject(value) || typeof value === 'function'),
  attempts: anInteger(1, 1_000),
  timeoutMs: aDuration,
  attemptTimeoutMs: aDuration,
  onRetry: aFunction,
  fetch: aFunction,
};

export const callRules = {
  signal: rule('an AbortSignal', (value) => isObject(value) && typeof value.addEventListener === 'function'),
  timeoutMs: aDuration,
};
export const keyedRules = { ...callRules, key: matching(KEY_PROFILE, '16 to 128 characters of A-Z a-z 0-9 . _ : -') };
export const batchRules = { ...keyedRules, onInvalid };
export const loadRules = {
  ...callRules,
  label: matching(/\S/, 'a name for this load, such as "orders-2026-01-15"; the same one resumes it'),
  onInvalid,
  batchSize: limitRules.maxBatchRecords,
  batchBytes: anInteger(MIN_BATCH_BYTES, highestLimits.maxPayloadBytes),
  onRejected: aFunction,
  onProgress: aFunction,
};
export const waitRules = { ...callRules, pollIntervalMs: aDuration };
export const listRules = { ...callRules, status: oneOf(...jobStatuses), pageSize: anInteger(1, 100) };

/** The URL that paths are appended to. */
export function resolveBaseUrl(baseUrl: string | URL): string {
  const page = (globalThis as { location?: { href: string } }).location?.href;
  const url = URL.canParse(String(baseUrl), page) ? new URL(baseUrl, page) : undefined;
  if (!url || !/^https?:$/.test(url.protocol) || url.username || url.password || url.search || url.hash) {
    throw new TypeError('The base URL must be an http or https URL without credentials, a query or a fragment');
  }
  return url.origin + url.pathname.replace(/\/+$/, '');
}

export function toHeaders(values: HeaderValues): Headers {
  if (!isObject(values)) throw new TypeError('The headers must be an object');
  const entries = values instanceof Headers ? [...values] : Object.entries(values);
  try {
    return new Headers(entries.filter((entry): entry is [string, string] => entry[1] !== undefined));
  } catch {
    // The platform's message quotes the value, which may be a token.
    throw new TypeError('A header has a name or value that HTTP does not allow');
  }
}
