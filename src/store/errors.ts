import { brand } from '../internal/brand.js';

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
