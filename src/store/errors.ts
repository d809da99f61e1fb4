import { brand } from '../problems/brand.js';

/** The transaction failed for a reason that may pass. It is tried again, and then answered with a 503. */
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

/** Every connection that jobs may use is running one. Nothing is wrong, and the worker asks again. */
export class NoFreeSlotError extends TransientError {
  override readonly name: string = 'NoFreeSlotError';
}
brand(NoFreeSlotError, 'NoFreeSlotError');

/** The database refused for good. Answered with `etl_target_failure`. */
export class TargetFailureError extends Error {
  override readonly name: string = 'TargetFailureError';
}
brand(TargetFailureError, 'TargetFailureError');

/** A write without a key may or may not have committed. It is never run again, and is answered with a 500. */
export class CommitInDoubtError extends TargetFailureError {
  override readonly name: string = 'CommitInDoubtError';
}
brand(CommitInDoubtError, 'CommitInDoubtError');
