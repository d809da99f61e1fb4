import { brand } from '../internal/brand.js';
import { EtlProblem, type InputError } from '../problems/problem.js';

/** An `etl_invalid_record` whose pointers lead into records that a target has passed on, and not into its own. */
export class RefusedRecords extends EtlProblem {
  readonly #records: readonly unknown[];

  constructor(records: readonly unknown[], errors: readonly InputError[], cause?: unknown) {
    super('etl_invalid_record', { errors, cause });
    this.#records = [...records];
  }

  /** A getter, so that a logger that prints the error's members does not print the records. */
  get records(): readonly unknown[] {
    return this.#records;
  }
}
brand(RefusedRecords, 'RefusedRecords');
