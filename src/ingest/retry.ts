import { setTimeout as sleep } from 'node:timers/promises';
import { backoffMs } from '../internal/backoff.js';
import type { Deadline } from '../internal/deadline.js';
import { anInteger, checkOptions, withDefaults } from '../internal/options.js';
import { GaveWayError, TransientError } from '../internal/transient-error.js';

export interface RetryOptions {
  /** The transaction is tried this many times at most, including the first. The default is 3. */
  readonly attempts?: number;
  /** The wait before the second attempt is at most this long, and doubles with each further one. The default is 50. */
  readonly baseDelayMs?: number;
  /** No wait between attempts is longer than this. The default is 1,000. */
  readonly maxDelayMs?: number;
}

const rules = { attempts: anInteger(1, 100), baseDelayMs: anInteger(0, 60_000), maxDelayMs: anInteger(0, 60_000) };

export function resolveRetry(caller: string, options: RetryOptions = {}): Required<RetryOptions> {
  checkOptions(`${caller} (retry)`, options, rules);
  return withDefaults({ attempts: 3, baseDelayMs: 50, maxDelayMs: 1000 }, options);
}

/** Runs a whole store operation again after a transient failure, as long as attempts and time are left. */
export function withRetry<T>(
  { attempts, baseDelayMs, maxDelayMs }: Required<RetryOptions>,
  deadline: Deadline,
  operation: (attempt: number) => Promise<T>,
): Promise<T> {
  let failures = 0;
  const run = (attempt: number): Promise<T> =>
    operation(attempt).catch(async (error) => {
      const delayMs = backoffMs(attempt, baseDelayMs, maxDelayMs);
      const hasTime = !deadline.reason && delayMs < deadline.remainingMs;
      if (!(error instanceof GaveWayError)) failures++;
      if (!(error instanceof TransientError) || failures >= attempts || !hasTime) throw error;
      await sleep(delayMs);
      return run(attempt + 1);
    });
  return run(1);
}
