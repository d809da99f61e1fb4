import { brand } from './brand.js';

/** Something failed for a reason that may pass. A request is tried again, and then answered with a 503. */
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
