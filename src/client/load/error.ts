import { brand } from '../../internal/brand.js';
import { EtlClientError, type Failure } from '../error.js';
import type { LoadProgress } from './progress.js';

/**
 * The error of a load that stopped. Loading again under the same label resumes after the records in `progress`, unless
 * `action` is `conflict` or the job of an atomic load has ended.
 */
export class EtlLoadError extends EtlClientError {
  /** The index, from 0, of the first record that the error is about. */
  readonly index: number;
  /** The message without the indexes at its start. */
  readonly reason: string;

  constructor(
    failure: Failure & { readonly key?: string | undefined },
    /** How many records the error is about. It is 0 if the error is about an atomic load as a whole. */
    readonly count: number,
    /** The counts of the records that were stored or skipped before the load stopped. */
    readonly progress: LoadProgress,
    index = progress.total,
  ) {
    super(failure, failure.key);
    this.index = index;
    this.reason = failure.message;
    const place = count > 1 ? `Records ${this.index} to ${this.index + count - 1}` : `Record ${this.index}`;
    if (count > 0) this.message = `${place}: ${this.reason}`;
  }
}
brand(EtlLoadError, 'EtlLoadError');
