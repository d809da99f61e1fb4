import { setTimeout as sleep } from 'node:timers/promises';
import { backoffMs } from '../internal/backoff.js';
import type { Deadline } from '../internal/deadline.js';
import { TransientError } from '../internal/transient-error.js';
import type { RetryOptions } from './settings.js';

/** Runs a whole store operation again after a transient failure, while attempts and time last. */
export async function withRetry<T>(
  { attempts, baseDelayMs, maxDelayMs }: Required<RetryOptions>,
  deadline: Deadline,
  operation: (attempt: number) => Promise<T>,
): Promise<T> {
  for (let attempt = 1; ; attempt++) {
    try {
      return await operation(attempt);
    } catch (error) {
      const delayMs = backoffMs(attempt, baseDelayMs, maxDelayMs);
      const hasTime = !deadline.reason && delayMs < deadline.remainingMs;
      if (!(error instanceof TransientError) || attempt >= attempts || !hasTime) throw error;
      await sleep(delayMs);
    }
  }
}
