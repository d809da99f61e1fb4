import { formatIdempotencyKey } from '../idempotency/key.js';
import type { Deadline } from '../internal/deadline.js';
import { retryAdvice } from '../problems/retry.js';
import { EtlClientError, type Failure } from './error.js';
import { interrupted, refused, unanswered } from './failures.js';
import { type EtlClientOptions, resolveBaseUrl, toHeaders } from './options.js';
import { type Reader, receive } from './responses.js';

/** A POST if it has a key and a GET if not, so every request is safe to repeat. */
export interface Call<T> {
  readonly path: string;
  readonly key?: string;
  readonly body?: string | Uint8Array<ArrayBuffer>;
  readonly read: Reader<T>;
}

/** The backoff for a key in progress stops growing here, since the request that holds it may end at any moment. */
const LONGEST_POLL_STEP = 4;

/** Ends early with the deadline, which the next request then reports. */
export const pause = (deadline: Deadline, ms: number): Promise<void> => deadline.sleep(ms).catch(() => {});

/** Sends requests, and sends them again while that is advised. */
export class Transport {
  private readonly baseUrl: string;

  constructor(private readonly options: EtlClientOptions) {
    this.baseUrl = resolveBaseUrl(options.baseUrl);
    if (typeof options.headers === 'object') toHeaders(options.headers);
  }

  async send<T>(call: Call<T>, deadline: Deadline): Promise<T> {
    const { attempts = 5, onRetry } = this.options;
    let headers = await this.headersFor(call, deadline, false);
    let mayRefresh = typeof this.options.headers === 'function';
    let failures = 0;
    let polls = 0;
    let error: EtlClientError | undefined;

    for (;;) {
      const outcome = await this.attempt(call, headers, deadline);
      if ('value' in outcome) return outcome.value;
      if (deadline.reason) throw new EtlClientError(interrupted(deadline.reason, error), call.key);
      error = new EtlClientError(outcome, call.key);

      if (error.action === 'authenticate' && mayRefresh) {
        mayRefresh = false;
        headers = await this.headersFor(call, deadline, true);
        continue;
      }
      if (error.action !== 'backoff') throw error;

      const { status, errorCode, retryAfter } = error;
      const attempt = status === 409 ? Math.min(++polls, LONGEST_POLL_STEP) : ++failures;
      const { delayMs } = retryAdvice({ status, errorCode, retryAfter, keyed: true, attempt });
      if (failures >= attempts || delayMs >= deadline.remainingMs) throw error;
      onRetry?.({ error, delayMs });
      await pause(deadline, delayMs);
    }
  }

  private async attempt<T>(call: Call<T>, headers: Headers, deadline: Deadline): Promise<{ value: T } | Failure> {
    const { fetch = globalThis.fetch, attemptTimeoutMs = 60_000 } = this.options;
    const limit = deadline.child(attemptTimeoutMs);
    let response: Response | undefined;
    try {
      limit.check();
      response = await limit.race(
        fetch(this.baseUrl + call.path, {
          method: call.key ? 'POST' : 'GET',
          headers,
          body: call.body,
          // Following one could hand the credentials to another host, or turn the POST into a GET.
          redirect: 'manual',
          signal: limit.signal,
        }),
      );
      const answer = await limit.race(receive(response));
      const value = response.ok ? call.read(answer) : undefined;
      return value === undefined ? refused(answer) : { value };
    } catch (cause) {
      return unanswered(cause, limit, response?.headers);
    } finally {
      limit.dispose();
    }
  }

  private async headersFor({ key, body }: Call<unknown>, deadline: Deadline, refresh: boolean): Promise<Headers> {
    const { headers: source = {} } = this.options;
    try {
      deadline.check();
      const headers = toHeaders(await deadline.race(typeof source === 'function' ? source({ refresh }) : source));
      if (key) headers.set('idempotency-key', formatIdempotencyKey(key));
      if (body !== undefined) headers.set('content-type', 'application/json');
      return headers;
    } catch (cause) {
      const failure: Failure = deadline.reason
        ? interrupted(deadline.reason)
        : { errorCode: 'headers_failed', action: 'authenticate', message: 'The headers function failed.', cause };
      throw new EtlClientError(failure, key);
    }
  }
}
