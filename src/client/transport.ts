// Sends a call to the server, and tries it again for as long as `retryAdvice` and the call's deadline allow.
import { formatIdempotencyKey } from '../idempotency/key.js';
import { Deadline } from '../internal/deadline.js';
import { retryAdvice } from '../problems/retry.js';
import { EtlClientError, type Failure } from './error.js';
import type { Exchange, IncomingResponse } from './exchange.js';
import { interrupted, refused, unanswered } from './failures.js';
import { type CallOptions, type EtlClientOptions, resolveBaseUrl, toHeaders } from './options.js';
import { type Call, isSuccess, receive } from './responses.js';

/** The wait after a 409 stops doubling at this step, because the request that holds the key may end at any moment. */
const LONGEST_POLL_STEP = 4;

/** Waits for `ms`, or until the deadline ends. In that case the next attempt reports it. */
export const pause = (deadline: Deadline, ms: number): Promise<void> => deadline.sleep(ms).catch(() => {});

/** Runs `work` under a deadline that ends after `ms`, or when the signal aborts. */
export function withDeadline<T>(
  ms: number,
  signal: AbortSignal | undefined,
  work: (deadline: Deadline) => Promise<T>,
): Promise<T> {
  return Deadline.within(ms, (deadline) => {
    const abort = (): void => deadline.abort(new Error('The call was aborted', { cause: signal?.reason }));
    if (signal?.aborted) abort();
    signal?.addEventListener('abort', abort);
    return work(deadline).finally(() => signal?.removeEventListener('abort', abort));
  });
}

export class Transport {
  private readonly baseUrl: string;

  constructor(
    private readonly options: EtlClientOptions,
    private readonly exchange: Exchange,
  ) {
    this.baseUrl = resolveBaseUrl(options.baseUrl);
    // A bad header is a `TypeError` now, and not a failure of the first call.
    if (typeof options.headers === 'object') toHeaders(options.headers);
  }

  send<T>(call: Call<T>, options: CallOptions): Promise<T> {
    return this.withCallDeadline(options, (deadline) => this.sendWithin(call, deadline));
  }

  withCallDeadline<T>({ timeoutMs, signal }: CallOptions, work: (deadline: Deadline) => Promise<T>): Promise<T> {
    return withDeadline(timeoutMs ?? this.options.timeoutMs ?? 300_000, signal, work);
  }

  async sendWithin<T>(call: Call<T>, deadline: Deadline): Promise<T> {
    const { onRetry } = this.options;
    const attempts = call.attempts ?? this.options.attempts ?? 5;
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
    const limit = deadline.child(this.options.attemptTimeoutMs ?? 60_000);
    const method = call.key || call.body !== undefined ? 'POST' : 'GET';
    let response: IncomingResponse | undefined;
    try {
      limit.check();
      const request = { method, headers, body: call.body, signal: limit.signal } as const;
      response = await limit.race(this.exchange(this.baseUrl + call.path, request));
      const answer = await limit.race(receive(response));
      const value = isSuccess(answer) ? call.read(answer) : undefined;
      return value === undefined ? refused(answer, call.option) : { value };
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
