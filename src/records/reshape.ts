// Runs the host's code that makes a new record of each one that was sent: first a Standard Schema, and then the transform.
import type { Deadline } from '../internal/deadline.js';
import { isThenable } from '../internal/thenable.js';
import { UsageError } from '../internal/usage-error.js';
import { isJsonObject } from '../json/exact-number.js';
import { EtlProblem } from '../problems/problem.js';
import type { Findings } from './findings.js';
import type { OutputRules } from './output-rules.js';
import type { OutputObject } from './values.js';

export interface Step {
  /** The rule to report if the step refuses a record without naming one. */
  readonly rule: string;
  /** Gives what becomes of a record, or a promise of it. It refuses one by throwing `etl_invalid_record`. */
  run(record: unknown, index: number): unknown;
}

/** Records, and the index of each in the request. */
interface Indexed {
  readonly records: unknown[];
  readonly indexes: number[];
}

/** Runs each step over the records that are left, and gives the last one's results that pass `outputs`. */
export async function reshape(
  sent: Indexed,
  steps: readonly Step[],
  outputs: OutputRules,
  findings: Findings,
  deadline: Deadline,
): Promise<OutputObject[]> {
  let left = sent;
  for (const step of steps) {
    // This throws if the batch is refused already, so that the host's code does not run for nothing.
    findings.conclude();
    const isLast = step === steps.at(-1);
    const made: Indexed = { records: [], indexes: [] };
    for (let at = 0; at < left.records.length; at++) {
      deadline.check();
      const index = left.indexes[at] as number;
      try {
        let result = step.run(left.records[at], index);
        if (isThenable(result)) result = await result;
        made.records.push(isLast ? checkOutput(result, outputs) : result);
        made.indexes.push(index);
      } catch (error) {
        if (!(error instanceof EtlProblem) || error.errorCode !== 'etl_invalid_record') throw error;
        findings.add(index, error.errors.length > 0 ? error.errors : [{ pointer: '', rule: step.rule }], error.cause);
      }
    }
    left = made;
  }
  return left.records as OutputObject[];
}

function checkOutput(result: unknown, outputs: OutputRules): OutputObject {
  if (!isJsonObject(result)) {
    throw new UsageError('A transform or schema must give an object, or throw an EtlProblem to refuse');
  }
  const checked = outputs.check(result);
  if (!Array.isArray(checked)) return checked;
  // The record that was sent has passed the same rules, so the bad member is not one of that. Only `onError` learns which it is.
  const errors = checked.map((error) => ({ ...error, pointer: '' }));
  throw new EtlProblem('etl_invalid_record', { errors, cause: outputs.cause ?? checked });
}
