import { brand } from './brand.js';

/**
 * Throw this from a target or a store for a failure that may pass. The transaction is tried again, and a request whose
 * attempts run out gets a 503.
 */
export class TransientError extends Error {
  override readonly name: string = 'TransientError';
}
brand(TransientError, 'TransientError');

/** A deadline passed. */
export class TimeLimitError extends TransientError {
  override readonly name: string = 'TimeLimitError';

  constructor(limitMs: number) {
    super(`The time limit of ${limitMs} ms passed`);
  }
}

/**
 * A transaction ended itself so as not to deadlock with another. Nothing is wrong, so this does not count as a failed
 * attempt.
 */
export class GaveWayError extends TransientError {
  override readonly name: string = 'GaveWayError';

  constructor(cause: unknown) {
    super('A search for bad records gave way to another transaction', { cause });
  }
}
brand(GaveWayError, 'GaveWayError');
