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

/** Counts the attempts at one operation of a store, which is tried again as long as attempts and time are left. */
export class Attempts {
  /** The number of the current attempt, from 1. */
  current = 1;
  private failureCount = 0;

  constructor(
    private readonly options: Required<RetryOptions>,
    private readonly deadline: Deadline,
  ) {}

  /** Takes the error of the current attempt. It resolves when the next is due, or rejects with that error if there is none. */
  async next(error: unknown): Promise<void> {
    const { attempts, baseDelayMs, maxDelayMs } = this.options;
    const delayMs = backoffMs(this.current, baseDelayMs, maxDelayMs);
    const hasTime = !this.deadline.reason && delayMs < this.deadline.remainingMs;
    if (!(error instanceof GaveWayError)) this.failureCount++;
    if (!(error instanceof TransientError) || this.failureCount >= attempts || !hasTime) throw error;
    await sleep(delayMs);
    this.current++;
  }
}

/** Runs a whole store operation again after a transient failure. */
export async function withRetry<T>(
  options: Required<RetryOptions>,
  deadline: Deadline,
  operation: () => Promise<T>,
): Promise<T> {
  const attempts = new Attempts(options, deadline);
  for (;;) {
    try {
      return await operation();
    } catch (error) {
      await attempts.next(error);
    }
  }
}
