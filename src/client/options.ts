import { KEY_PROFILE } from '../idempotency/key.js';
import {
  aBoolean,
  aFunction,
  anInteger,
  aText,
  checkOptions,
  isObject,
  matching,
  oneOf,
  rule,
} from '../internal/options.js';
import { highestLimits, limitRules } from '../json/parse.js';
import { type JobStatus, jobStatuses } from '../store/job-status.js';
import type { EtlClientError } from './error.js';
import type { LoadProgress } from './load/progress.js';
import type { Rejection } from './responses.js';

export type HeaderValues = Readonly<Record<string, string | undefined>> | Headers;

export interface RetryEvent {
  /** Why the last attempt failed. */
  readonly error: EtlClientError;
  /** How long the client waits before the next attempt. */
  readonly delayMs: number;
}

export interface EtlClientOptions {
  /** The URL of the API with its base path, such as `https://example.com/api/etl`. In a browser it may be relative. */
  readonly baseUrl: string | URL;
  /** Headers for every request, such as credentials. A function runs for each call, and with `refresh` after a 401. */
  readonly headers?: HeaderValues | ((context: { readonly refresh: boolean }) => HeaderValues | Promise<HeaderValues>);
  /** How often a request is tried in all. A 409 for a key that is in progress does not count. The default is 5. */
  readonly attempts?: number;
  /** The time limit of a whole call, with its retries and waits. The default is 300,000 (five minutes). */
  readonly timeoutMs?: number;
  /** The time limit of one request and its response. The default is 60,000. */
  readonly attemptTimeoutMs?: number;
  /** This is called for each failure that is about to be retried, before the wait. */
  readonly onRetry?: (event: RetryEvent) => void;
  /** A function to use instead of the global `fetch`, such as one with a proxy agent or tracing. */
  readonly fetch?: (url: string, init: RequestInit) => Promise<Response>;
}

export interface CallOptions {
  /** Aborting this signal ends the call with an error named `AbortError`. A batch may have been stored by then. */
  readonly signal?: AbortSignal | undefined;
  /** The time limit of this call, instead of the client's `timeoutMs`. In `load` it holds for each batch. */
  readonly timeoutMs?: number | undefined;
}

export interface KeyedOptions extends CallOptions {
  /** The idempotency key. The default is random, so give your own if the call must be safe to repeat after a crash. */
  readonly key?: string | undefined;
}

/** With `refuse`, one bad record fails its whole batch. With `skip`, it is left out and the others are stored. */
export type OnInvalid = 'refuse' | 'skip';

export interface BatchOptions extends KeyedOptions {
  /** With `skip`, bad records are left out and the others are stored. The default, `refuse`, fails the whole batch. */
  readonly onInvalid?: OnInvalid | undefined;
}

/** The load awaits its callbacks, and ends if one of them throws. */
export interface LoadOptions<Item = unknown> extends CallOptions {
  /** The name of the load, such as `orders-2026-01-15`. The same label resumes, and a new one stores every record. */
  readonly label: string;
  /** With `skip`, bad records are left out. With the default, `refuse`, the load stops at the first one. */
  readonly onInvalid?: OnInvalid | undefined;
  /** Sends each batch as a dry run, so nothing is stored and bad records are skipped. The server needs `dryRun`. */
  readonly dryRun?: boolean | undefined;
  /** Stores all records in one commit, or none. The server needs `loads`. */
  readonly atomic?: boolean | undefined;
  /** Makes the load atomic, and has the server remove the principal's rows that no record names, in the same commit. */
  readonly snapshot?: SnapshotOptions | undefined;
  /** The most records in a request. The default is 1,000. */
  readonly batchSize?: number | undefined;
  /** The most bytes in a request. The default is 1,048,576. */
  readonly batchBytes?: number | undefined;
  /** This is called for each skipped record, in order. The result's `rejected` then stays empty. */
  readonly onRejected?: ((rejection: Rejection, record: Item) => unknown) | undefined;
  /** This is called after each batch, with the counts so far, and after each look at the job of an atomic load. */
  readonly onProgress?: ((progress: LoadProgress) => unknown) | undefined;
}

/** A dry run needs no label. */
export interface DryLoadOptions<Item = unknown> extends Omit<LoadOptions<Item>, 'label'> {
  readonly dryRun: true;
  readonly label?: string | undefined;
}

export interface SnapshotOptions {
  /** If more rows than this would be removed, nothing changes. The default is a fifth of the principal's rows. */
  readonly maxMissing?: number | undefined;
}

export interface WaitOptions extends CallOptions {
  /** The wait between two requests for the status, unless the server asks for a longer one. The default is 500. */
  readonly pollIntervalMs?: number | undefined;
}

export interface ListOptions extends CallOptions {
  /** Only jobs with this status are listed. */
  readonly status?: JobStatus | undefined;
  /** How many jobs each request fetches, up to 100. */
  readonly pageSize?: number | undefined;
}

/** `setTimeout` fires at once for any longer delay. */
export const LONGEST_TIMER_MS = 2 ** 31 - 1;
export const POLL_INTERVAL_MS = 500;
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
const loadRules = {
  ...callRules,
  label: matching(/\S/, 'a name for this load, such as "orders-2026-01-15"; the same one resumes it'),
  onInvalid,
  dryRun: aBoolean,
  atomic: aBoolean,
  snapshot: rule('an object, such as {} or { maxMissing: 100 }', isObject),
  batchSize: limitRules.maxBatchRecords,
  batchBytes: anInteger(MIN_BATCH_BYTES, highestLimits.maxPayloadBytes),
  onRejected: aFunction,
  onProgress: aFunction,
};
export const waitRules = { ...callRules, pollIntervalMs: aDuration };
export const listRules = { ...callRules, status: oneOf(...jobStatuses), pageSize: anInteger(1, 100) };

export function checkLoadOptions<Item>(options: LoadOptions<Item> | DryLoadOptions<Item>): void {
  checkOptions('load', options, loadRules, options?.dryRun ? [] : ['label']);
  const { atomic, snapshot, dryRun } = options;
  if (snapshot) checkOptions('load (snapshot)', snapshot, { maxMissing: anInteger(0, Number.MAX_SAFE_INTEGER) });
  if (snapshot && atomic === false) throw new TypeError('load: a snapshot is always atomic');
  if ((atomic || snapshot) && (dryRun || options.onInvalid === 'skip')) {
    throw new TypeError(
      "load: an atomic load or a snapshot is all or nothing, so it takes neither dryRun nor onInvalid: 'skip'. " +
        'To find bad records first, load them with dryRun alone.',
    );
  }
}

/** Returns the absolute URL, without a final slash, to which the paths of the routes are appended. */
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
