import { backoffMs } from '../internal/backoff.js';
import { findDefinition, type RetryClass } from './catalog.js';

/** What a status means when it comes with no known code, as from a gateway. Other 4xx are `fix`, other 5xx `operator`. */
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
  // Cloudflare's, for an origin that fails, is down, or is slow. A 524 comes after the origin got the request.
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
  /** Absent for a network error or a timeout. */
  readonly status?: number | undefined;
  readonly errorCode?: string | undefined;
  readonly headers?: HeaderSource | undefined;
  /** `retry_after` of the body, in seconds. */
  readonly retryAfter?: number | undefined;
  /** Whether sending it twice is harmless: it had an Idempotency-Key, or only reads. */
  readonly keyed: boolean;
  /** 1 for the first. */
  readonly attempt?: number;
}

export interface RetryAdvice {
  /** Whether to send the same request again after `delayMs`. How often is the caller's choice. */
  readonly retry: boolean;
  readonly action: RetryClass;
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

  // The jitter comes on top, so that callers who were told the same delay do not return together.
  const askedMs = Math.max(retryAfterMs(headers), (retryAfter ?? 0) * 1000);
  return { retry: true, action, delayMs: Math.ceil(askedMs + backoffMs(attempt, FIRST_DELAY_MS, LONGEST_DELAY_MS)) };
}

/** Reads `Retry-After`, which is whole seconds or a date (RFC 9110 §10.2.3). Gives 0 without one. */
export function retryAfterMs(headers: HeaderSource = {}): number {
  const header = (name: string): string =>
    String(
      (typeof headers.get === 'function'
        ? headers.get(name)
        : Object.entries(headers).find(([key]) => key.toLowerCase() === name)?.[1]) ?? '',
    ).trim();
  const value = header('retry-after');
  if (/^\d+(\.\d+)?$/.test(value)) return Number(value) * 1000;
  // Measured on the server's own clock where it shows one.
  return Math.max(0, parseHttpDate(value) - (parseHttpDate(header('date')) || Date.now())) || 0;
}

/** Every HTTP date is in GMT, but the asctime form does not say so (RFC 9110 §5.6.7), and would pass for local time. */
function parseHttpDate(text: string): number {
  return Date.parse(/:\d\d \d{4}$/.test(text) ? `${text} GMT` : text);
}
