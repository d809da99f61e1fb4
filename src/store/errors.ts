import { brand } from '../internal/brand.js';

/** A store throws this when the database has refused and another try would not help. The client gets `etl_target_failure`. */
export class TargetFailureError extends Error {
  override readonly name: string = 'TargetFailureError';
}
brand(TargetFailureError, 'TargetFailureError');

/**
 * A store throws this when it cannot tell whether a write without a key has committed. The write is not run again, and the
 * client gets a 500.
 */
export class CommitInDoubtError extends TargetFailureError {
  override readonly name: string = 'CommitInDoubtError';
}
brand(CommitInDoubtError, 'CommitInDoubtError');
