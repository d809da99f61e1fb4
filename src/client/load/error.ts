import { brand } from '../../internal/brand.js';
import { EtlClientError, type Failure } from '../error.js';
import type { LoadProgress } from './progress.js';

/** A load that stopped. The records that `progress` counts are settled, and the same label resumes after them. */
export class EtlLoadError extends EtlClientError {
  /** That of the first record that it is about, from 0. */
  readonly index: number;
  /** The message without the indexes. */
  readonly reason: string;

  constructor(
    failure: Failure & { readonly key?: string | undefined },
    /** How many records it is about. */
    readonly count: number,
    readonly progress: LoadProgress,
    index = progress.total,
  ) {
    super(failure, failure.key);
    this.index = index;
    this.reason = failure.message;
    const place = count > 1 ? `Records ${this.index} to ${this.index + count - 1}` : `Record ${this.index}`;
    this.message = `${place}: ${this.reason}`;
  }
}
brand(EtlLoadError, 'EtlLoadError');
