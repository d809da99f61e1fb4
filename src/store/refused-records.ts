import { brand } from '../internal/brand.js';
import { EtlProblem, type InputError } from '../problems/problem.js';

/**
 * The refusal that `tableTarget` throws when another target has called it. Its pointers lead into `records`, which that
 * target passed in. The core uses them to find the records of the request that are, or hold, the refused objects.
 */
export class RefusedRecords extends EtlProblem {
  readonly #records: readonly unknown[];

  constructor(records: readonly unknown[], errors: readonly InputError[], cause?: unknown) {
    super('etl_invalid_record', { errors, cause });
    this.#records = [...records];
  }

  /** This is a getter so that a logger that prints the error's members does not print the records. */
  get records(): readonly unknown[] {
    return this.#records;
  }
}
brand(RefusedRecords, 'RefusedRecords');
