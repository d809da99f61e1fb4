// The owner's code that makes a new record of each one sent: a Standard Schema, then the transform.
import type { Deadline } from '../internal/deadline.js';
import { UsageError } from '../internal/usage-error.js';
import { isJsonObject } from '../json/exact-number.js';
import { stringifyElement } from '../json/stringify.js';
import { EtlProblem, refusal } from '../problems/problem.js';
import type { Findings } from './findings.js';

export interface Step {
  /** The rule of a refusal that names none. */
  readonly rule: string;
  /** Gives what becomes of a record, or a promise of it. It refuses one by throwing `etl_invalid_record`. */
  run(record: unknown, index: number): unknown;
}

/** Records with their indexes in the request. */
export type Indexed<T = unknown> = (readonly [index: number, record: T])[];

/** Runs each step over the records that are left, and gives the last one's results as JSON text. */
export async function reshape(
  sent: Indexed,
  steps: readonly Step[],
  findings: Findings,
  deadline: Deadline,
): Promise<Indexed<string>> {
  let records = sent;
  for (const step of steps) {
    // The owner's code does not run for a batch that is refused already.
    findings.conclude();
    const results: Indexed = [];
    for (const [index, record] of records) {
      deadline.check();
      try {
        let result = step.run(record, index);
        if (isThenable(result)) result = await result;
        results.push([index, step === steps.at(-1) ? printRecord(result) : result]);
      } catch (error) {
        if (!(error instanceof EtlProblem) || error.errorCode !== 'etl_invalid_record') throw error;
        findings.add(index, error.errors.length > 0 ? error.errors : [{ pointer: '', rule: step.rule }], error.cause);
      }
    }
    records = results;
  }
  return records as Indexed<string>;
}

function isThenable(value: unknown): value is PromiseLike<unknown> {
  return typeof (value as PromiseLike<unknown> | undefined)?.then === 'function';
}

function printRecord(record: unknown): string {
  if (!isJsonObject(record)) {
    throw new UsageError('A transform or schema must give an object, or throw an EtlProblem to refuse');
  }
  try {
    return stringifyElement(record);
  } catch (cause) {
    // Typically NaN or an invalid Date, made from a value that the caller sent.
    throw refusal('etl_invalid_record', 'not_json', '', cause);
  }
}
