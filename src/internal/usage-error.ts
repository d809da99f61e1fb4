import { brand } from './brand.js';

/** A mistake in the host's code, found while serving. Its message holds no request data, so it is safe to log. */
export class UsageError extends TypeError {
  override readonly name: string = 'UsageError';
}
brand(UsageError, 'UsageError');
