import { setTimeout as sleep } from 'node:timers/promises';
import { backoffMs } from '../internal/backoff.js';
import type { Deadline } from '../internal/deadline.js';
import { anInteger, checkOptions, withDefaults } from '../internal/options.js';
import { GaveWayError, TransientError } from '../internal/transient-error.js';

export interface RetryOptions {
  /** Tries of the whole transaction, the first included. Default 3. */
  readonly attempts?: number;
  /** The longest wait before the second try; it doubles from there. Default 50. */
  readonly baseDelayMs?: number;
  /** Default 1,000. */
  readonly maxDelayMs?: number;
}

const rules = { attempts: anInteger(1, 100), baseDelayMs: anInteger(0, 60_000), maxDelayMs: anInteger(0, 60_000) };

export function resolveRetry(caller: string, options: RetryOptions = {}): Required<RetryOptions> {
  checkOptions(`${caller} (retry)`, options, rules);
  return withDefaults({ attempts: 3, baseDelayMs: 50, maxDelayMs: 1000 }, options);
}

/** Runs a whole store operation again after a transient failure, while attempts and time last. */
export async function withRetry<T>(
  { attempts, baseDelayMs, maxDelayMs }: Required<RetryOptions>,
  deadline: Deadline,
  operation: (attempt: number) => Promise<T>,
): Promise<T> {
  for (let attempt = 1, failures = 0; ; attempt++) {
    try {
      return await operation(attempt);
    } catch (error) {
      const delayMs = backoffMs(attempt, baseDelayMs, maxDelayMs);
      const hasTime = !deadline.reason && delayMs < deadline.remainingMs;
      if (!(error instanceof GaveWayError)) failures++;
      if (!(error instanceof TransientError) || failures >= attempts || !hasTime) throw error;
      await sleep(delayMs);
    }
  }
}
