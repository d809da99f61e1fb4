import { UsageError } from '../internal/usage-error.js';
import { isJsonObject, type JsonObject } from '../json/exact-number.js';
import { stringifyElement } from '../json/stringify.js';
import { EtlProblem, refusal } from '../problems/problem.js';
import type { CheckRequest } from './batch.js';
import type { Findings } from './findings.js';
import type { Transform } from './types.js';

/** Applies the owner's transform to each record that has an id. Gives the results, and their indexes in the request. */
export async function transformRecords(
  records: readonly JsonObject[],
  ids: readonly string[],
  transform: Transform,
  request: CheckRequest,
  findings: Findings,
): Promise<{ indexes: number[]; json: string }> {
  const caller = request.caller();
  const indexes: number[] = [];
  const texts: string[] = [];

  for (let index = 0; index < records.length; index++) {
    if (ids[index] === '') continue;
    request.deadline.check();
    try {
      const result = transform(records[index] as JsonObject, { ...caller, index });
      texts.push(printRecord(isThenable(result) ? await result : result));
      indexes.push(index);
    } catch (error) {
      if (!(error instanceof EtlProblem) || error.errorCode !== 'etl_invalid_record') throw error;
      findings.add(index, error.errors.length > 0 ? error.errors : [{ pointer: '', rule: 'transform' }], error.cause);
    }
  }
  return { indexes, json: `[${texts.join(',')}]` };
}

function isThenable(value: unknown): value is PromiseLike<unknown> {
  return typeof (value as PromiseLike<unknown> | undefined)?.then === 'function';
}

function printRecord(record: unknown): string {
  if (!isJsonObject(record)) {
    throw new UsageError('A transform must return an object, or throw an EtlProblem to refuse');
  }
  try {
    return stringifyElement(record);
  } catch (cause) {
    // Typically NaN or an invalid Date, made from a value that the caller sent.
    throw refusal('etl_invalid_record', 'not_json', '', cause);
  }
}
