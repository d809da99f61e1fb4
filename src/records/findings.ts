import { detailFor } from '../problems/details.js';
import { EtlProblem, type InputError, MAX_INPUT_ERRORS } from '../problems/problem.js';
import type { OnInvalid, Rejection } from './types.js';

/** Collects what is wrong with the records of one batch, to refuse it or to leave them out. */
export class Findings {
  private readonly found: Rejection[] = [];
  private cause: unknown;

  constructor(private readonly onInvalid: OnInvalid) {}

  /** Notes the errors of the record at `index`, with pointers into that record. Call it once for a record. */
  add(index: number, errors: readonly InputError[], cause?: unknown): void {
    // A refusal keeps one error more than a response shows, so that the response can say that it left some out.
    const wanted = this.onInvalid === 'skip' ? 1 : MAX_INPUT_ERRORS + 1;
    for (const { pointer, rule, detail = detailFor(rule) } of errors.slice(0, wanted)) {
      this.found.push({ index, pointer: `/${index}${pointer}`, rule, detail });
    }
    this.cause ??= cause;
    if (this.onInvalid === 'refuse' && this.found.length >= wanted) this.conclude();
  }

  /** Under `skip`, gives the records that are bad so far, in order. Otherwise it throws if there is any. */
  conclude(): readonly Rejection[] {
    if (this.found.length === 0) return [];
    const errors = this.found.toSorted((a, b) => a.index - b.index);
    if (this.onInvalid === 'skip') return errors;
    throw new EtlProblem('etl_invalid_record', { errors, cause: this.cause });
  }
}
