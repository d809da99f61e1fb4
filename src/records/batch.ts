import type { Deadline } from '../internal/deadline.js';
import { joinElements, splitElements } from '../json/elements.js';
import type { JsonObject } from '../json/exact-number.js';
import { type JsonArray, readJsonArray } from '../json/parse.js';
import { Findings } from './findings.js';
import { transformRecords } from './reshape.js';
import { ContentRules, idError, idOf } from './rules.js';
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

/** Parses a body, and applies the contract's rules and the owner's schema and transform. */
export function checkBatch(body: Uint8Array, rules: RecordRules, request: CheckRequest): Batch | Promise<Batch> {
  if (!rules.transform) return readBatch(body, rules, request.onInvalid);
  return request.deadline.race(reshapeBatch(body, rules, rules.transform, request));
}

export function readBatch(body: Uint8Array, rules: RecordRules, onInvalid: OnInvalid = 'refuse'): Batch {
  const findings = new Findings(onInvalid);
  const sent = readJsonArray(body, rules.maxBatchRecords);
  const ids = checkRecords(sent, rules, findings);
  return toBatch(sent, ids, findings.conclude(), (index) => ids[index] !== '');
}

/** The results go through JSON and the rules again, so that the target gets the same from a request as from a job. */
async function reshapeBatch(
  body: Uint8Array,
  rules: RecordRules,
  transform: Transform,
  request: CheckRequest,
): Promise<Batch> {
  const findings = new Findings(request.onInvalid);
  const sent = readJsonArray(body, rules.maxBatchRecords);
  const ids = checkRecords(sent, rules, findings);
  // The owner's code does not run for a batch that is refused already.
  findings.conclude();

  const { indexes, json } = await transformRecords(sent.elements as JsonObject[], ids, transform, request, findings);
  const reshaped = readJsonArray(new TextEncoder().encode(json));
  const content = new ContentRules(reshaped);
  for (const [at, index] of indexes.entries()) {
    const errors = content.check(at);
    if (errors) findings.add(index, errors);
  }
  const rejected = findings.conclude();
  for (const { index } of rejected) ids[index] = '';
  return toBatch(reshaped, ids, rejected, (at) => ids[indexes[at] as number] !== '');
}

/** Gives the id of each good record, and an empty one for the others. */
function checkRecords(sent: JsonArray, { recordId, checkSchema }: RecordRules, findings: Findings): string[] {
  const content = new ContentRules(sent);
  const ids: string[] = [];
  for (let index = 0; index < sent.elements.length; index++) {
    const record = sent.elements[index] as JsonObject;
    let errors = content.check(index);
    const id = errors ? undefined : idOf(record, index, recordId);
    errors ??= id === undefined ? [idError(recordId)] : checkSchema?.(record);
    if (errors) findings.add(index, errors);
    ids.push(errors ? '' : (id as string));
  }
  return ids;
}

function toBatch(
  all: JsonArray,
  ids: readonly string[],
  rejected: readonly Rejection[],
  isGood: (at: number) => boolean,
): Batch {
  const isWhole = all.elements.length === ids.length - rejected.length;
  // Cut from the text, so that every number stays as it was written.
  const good = isWhole ? all : readJsonArray(joinElements(splitElements(all.bytes).filter((_, at) => isGood(at))));
  const { elements, text, bytes, containers } = good;
  return { ids, rejected, records: elements as JsonObject[], json: text, bytes, containers };
}
