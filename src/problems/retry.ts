import { backoffMs } from '../internal/backoff.js';
import { findDefinition, type RetryClass } from './catalog.js';

/** The retry class of a status that comes without a known code. Any other 4xx is `fix`, and any other 5xx `operator`. */
export const retryByStatus: Readonly<Record<number, RetryClass>> = Object.freeze({
  401: 'authenticate',
  403: 'never',
  404: 'never',
  408: 'backoff',
  409: 'conflict',
  429: 'backoff',
  502: 'backoff',
  503: 'backoff',
  504: 'backoff',
  // Cloudflare sends these when the server behind it fails, is down or is slow.
  520: 'backoff',
  521: 'backoff',
  522: 'backoff',
  523: 'backoff',
  524: 'backoff',
});

export function retryClassOf(status: number): RetryClass {
  return retryByStatus[status] ?? (status >= 500 ? 'operator' : status >= 400 ? 'fix' : 'never');
}

type HeaderSource = { get(name: string): string | null } | Readonly<Record<string, string | string[] | undefined>>;

export interface FailedAttempt {
  /** The HTTP status. Leave it out after a network error or a timeout. */
  readonly status?: number | undefined;
  /** The code in the body of the response, if it had one. */
  readonly errorCode?: string | undefined;
  /** The headers of the response, for `Retry-After`. */
  readonly headers?: HeaderSource | undefined;
  /** The body's `retry_after`, in seconds. */
  readonly retryAfter?: number | undefined;
  /** Whether it is harmless to send the request twice, because it has an Idempotency-Key or only reads. */
  readonly keyed: boolean;
  /** The number of the attempt that failed. The default is 1, the first. */
  readonly attempt?: number;
}

export interface RetryAdvice {
  /** Whether to send the same request again after `delayMs`. You decide when to give up. */
  readonly retry: boolean;
  /** What to do about the failure. It is `backoff` exactly when `retry` is true. */
  readonly action: RetryClass;
  /** How long to wait: what the server asked for, plus a random backoff that grows with `attempt`. */
  readonly delayMs: number;
}

export const FIRST_DELAY_MS = 200;
export const LONGEST_DELAY_MS = 20_000;

/** Decides whether a failed request may be sent again, and when. */
export function retryAdvice({
  status,
  errorCode,
  headers,
  retryAfter,
  keyed,
  attempt = 1,
}: FailedAttempt): RetryAdvice {
  const known = findDefinition(errorCode ?? '');
  const definition = known?.status === status ? known : undefined;
  const action = definition?.retry ?? (status ? retryClassOf(status) : 'backoff');
  if (action !== 'backoff') return { retry: false, action, delayMs: 0 };

  // A lost answer or a gateway's error may hide a commit, which only a key makes safe to repeat.
  const storedNothing = definition !== undefined || status === 429;
  if (!keyed && !storedNothing) return { retry: false, action: 'operator', delayMs: 0 };

  // The jitter comes on top, so that clients that were told the same delay do not return together.
  const askedMs = Math.max(retryAfterMs(headers), (retryAfter ?? 0) * 1000);
  return { retry: true, action, delayMs: Math.ceil(askedMs + backoffMs(attempt, FIRST_DELAY_MS, LONGEST_DELAY_MS)) };
}

/** Reads `Retry-After`, which is whole seconds or a date (RFC 9110 §10.2.3). Returns 0 without one. */
export function retryAfterMs(headers: HeaderSource = {}): number {
  const header = (name: string): string =>
    String(
      (typeof headers.get === 'function'
        ? headers.get(name)
        : Object.entries(headers).find(([key]) => key.toLowerCase() === name)?.[1]) ?? '',
    ).trim();
  const value = header('retry-after');
  if (/^\d+(\.\d+)?$/.test(value)) return Number(value) * 1000;
  // A date counts from the response's `Date` header if it has one, since the two clocks may differ.
  return Math.max(0, parseHttpDate(value) - (parseHttpDate(header('date')) || Date.now())) || 0;
}

/** Every HTTP date is in GMT, but the asctime form does not say so (RFC 9110 §5.6.7), and would pass for local time. */
function parseHttpDate(text: string): number {
  return Date.parse(/:\d\d \d{4}$/.test(text) ? `${text} GMT` : text);
}
