import type { Deadline } from '../internal/deadline.js';
import { UsageError } from '../internal/usage-error.js';
import { isJsonObject, type JsonObject } from '../json/exact-number.js';
import { readJsonArray } from '../json/parse.js';
import { stringify } from '../json/stringify.js';
import { EtlProblem, type InputError, MAX_INPUT_ERRORS, pointerTo } from '../problems/problem.js';
import { isValidId, ownId, ShapeRule } from './rules.js';
import type { SchemaCheck } from './schema.js';
import type { Caller, OnInvalid, RecordId, Rejection, Transform } from './types.js';

/** Records that have passed every rule, with the same values as JSON text and as its bytes. */
export interface Batch {
  /** An id for each record that was sent, and an empty one for each that is rejected. */
  readonly ids: readonly string[];
  /** The records that are left out, in order. */
  readonly rejected: readonly Rejection[];
  readonly records: JsonObject[];
  readonly json: string;
  readonly bytes: Uint8Array;
  /** How many objects and arrays the records are made of. */
  readonly containers: number;
}

export interface RecordRules {
  readonly maxBatchRecords?: number | undefined;
  readonly recordId?: RecordId | undefined;
  readonly checkSchema?: SchemaCheck | undefined;
  readonly transform?: Transform | undefined;
}

/** What differs from one request to the next. */
export interface CheckRequest {
  readonly onInvalid: OnInvalid;
  /** Asked only where the owner's code needs it. */
  caller(): Caller;
  readonly deadline: Deadline;
}

/** Parses a body that has no byte order mark, and applies the contract's rules and the owner's schema and transform. */
export function checkBatch(bytes: Uint8Array, rules: RecordRules, request: CheckRequest): Batch | Promise<Batch> {
  const { deadline } = request;
  const batch = readBatch(bytes, rules);
  if (!rules.transform) return batch;
  return deadline.race(transformBatch(batch, rules.transform, request.caller(), () => deadline.check()));
}

export function readBatch(bytes: Uint8Array, rules: RecordRules): Batch {
  const { elements, text, containers, unstorable: errors } = readJsonArray(bytes, rules.maxBatchRecords);
  const records = elements as JsonObject[];
  const { recordId, checkSchema } = rules;
  const shape = new ShapeRule();
  const ids: string[] = [];
  // Unstorable values are kept from the owner's schema and id function.
  const isSafe = errors.length === 0;

  for (let index = 0; index < records.length && errors.length < MAX_INPUT_ERRORS; index++) {
    const record = records[index] as JsonObject;
    const error = shape.check(record, index);
    if (error) errors.push(error);
    if (error || !isSafe) continue;

    const id = findId(record, recordId);
    const broken = isValidId(id) ? checkSchema?.(record, index) : idError(index, recordId);
    if (broken) errors.push(broken);
    else ids.push(id as string);
  }
  refuseIfAny(errors);
  return { ids, rejected: [], records, json: text, bytes, containers };
}

function findId(record: JsonObject, recordId: RecordId | undefined): unknown {
  if (recordId === undefined) return record.id;
  if (typeof recordId === 'string') return ownId(record[recordId]);
  try {
    return ownId(recordId(record));
  } catch (error) {
    // The function sees records before the schema does, so one that lacks a member is bad input.
    if (error instanceof TypeError) return undefined;
    throw error;
  }
}

function idError(index: number, recordId: RecordId = 'id'): InputError {
  return { pointer: typeof recordId === 'string' ? pointerTo(index, recordId) : pointerTo(index), rule: 'invalid_id' };
}

/**
 * Applies the owner's transform. Its results go through JSON and the rules again, so that the target gets the same
 * values from a request as from a stored job.
 */
async function transformBatch(
  batch: Batch,
  transform: Transform,
  caller: Caller,
  checkTime: () => void,
): Promise<Batch> {
  const texts: string[] = [];
  const errors: InputError[] = [];
  let cause: unknown;

  for (let index = 0; index < batch.records.length && errors.length < MAX_INPUT_ERRORS; index++) {
    checkTime();
    try {
      const result = transform(batch.records[index] as JsonObject, { ...caller, index });
      texts.push(printRecord(isThenable(result) ? await result : result));
    } catch (error) {
      if (!(error instanceof EtlProblem) || error.errorCode !== 'etl_invalid_record') throw error;
      const inRecord = error.errors.length > 0 ? error.errors : [{ pointer: '', rule: 'transform' }];
      errors.push(...inRecord.map(({ pointer, rule }) => ({ pointer: `/${index}${pointer}`, rule })));
      cause ??= error.cause;
    }
  }
  refuseIfAny(errors, cause);

  const bytes = new TextEncoder().encode(`[${texts.join(',')}]`);
  const { elements, text, containers, unstorable } = readJsonArray(bytes);
  const shape = new ShapeRule();
  refuseIfAny([...unstorable, ...elements.flatMap((record, index) => shape.check(record, index) ?? [])]);
  return { ids: batch.ids, rejected: [], records: elements as JsonObject[], json: text, bytes, containers };
}

function isThenable(value: unknown): value is PromiseLike<unknown> {
  return typeof (value as PromiseLike<unknown> | undefined)?.then === 'function';
}

function printRecord(record: unknown): string {
  if (!isJsonObject(record))
    throw new UsageError('A transform must return an object, or throw an EtlProblem to refuse');
  try {
    return stringify(record);
  } catch (cause) {
    // Typically NaN or an invalid Date, made from a value that the caller sent.
    throw new EtlProblem('etl_invalid_record', { errors: [{ pointer: '', rule: 'not_json' }], cause });
  }
}

function refuseIfAny(errors: readonly InputError[], cause?: unknown): void {
  if (errors.length > 0) throw new EtlProblem('etl_invalid_record', { errors, cause });
}
