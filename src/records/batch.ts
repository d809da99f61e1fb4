import type { Deadline } from '../internal/deadline.js';
import { joinElements, splitElements } from '../json/elements.js';
import type { JsonObject } from '../json/exact-number.js';
import { type JsonArray, readJsonArray } from '../json/parse.js';
import { EtlProblem } from '../problems/problem.js';
import { Findings } from './findings.js';
import type { SchemaCheck } from './json-schema.js';
import { reshape, type Step } from './reshape.js';
import { ContentRules, idError, idOf } from './rules.js';
import type { Caller, OnInvalid, RecordId, Rejection, Transform } from './types.js';

/** How many times the byte limit a batch may gain when its numbers are written out. */
export const MAX_GROWTH = 4;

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
  readonly maxPayloadBytes: number;
  readonly maxBatchRecords: number;
  readonly recordId?: RecordId | undefined;
  readonly checkSchema?: SchemaCheck | undefined;
  readonly schemaStep?: Step | undefined;
  readonly transform?: Transform | undefined;
}

/** What differs from one request to the next. */
export interface CheckRequest {
  readonly onInvalid: OnInvalid;
  /** Asked only where the owner's code needs it. */
  caller(): Caller;
  readonly deadline: Deadline;
}

/** Whether the owner's code makes new records of those that are sent. */
export const reshapesRecords = ({ schemaStep, transform }: RecordRules): boolean => !!(schemaStep || transform);

/** Parses a body, and applies the contract's rules and the owner's schema and transform. */
export function checkBatch(body: Uint8Array, rules: RecordRules, request: CheckRequest): Batch | Promise<Batch> {
  if (reshapesRecords(rules)) return request.deadline.race(reshapeBatch(body, rules, request));
  const findings = new Findings(request.onInvalid);
  const sent = readWithinLimits(body, rules);
  const ids = checkRecords(sent, rules, findings);
  return toBatch(sent, ids, findings.conclude(), (index) => ids[index] !== '');
}

/** The results go through JSON and the rules again, so that the target gets the same from a request as from a job. */
async function reshapeBatch(body: Uint8Array, rules: RecordRules, request: CheckRequest): Promise<Batch> {
  const findings = new Findings(request.onInvalid);
  const sent = readWithinLimits(body, rules);
  const ids = checkRecords(sent, rules, findings);
  const good = [...sent.elements.entries()].filter(([index]) => ids[index] !== '');
  const results = await reshape(good, stepsOf(rules, request), findings, request.deadline);

  const reshaped = readWithinLimits(new TextEncoder().encode(`[${results.map(([, text]) => text).join(',')}]`), rules);
  const indexes = results.map(([index]) => index);
  const content = new ContentRules(reshaped);
  for (const [at, index] of indexes.entries()) {
    const errors = content.check(at);
    if (errors) findings.add(index, errors);
  }
  const rejected = findings.conclude();
  for (const { index } of rejected) ids[index] = '';
  return toBatch(reshaped, ids, rejected, (at) => ids[indexes[at] as number] !== '');
}

/** PostgreSQL prints `1e1000` with every digit, so a small batch could make rows too large to read back or dump. */
function readWithinLimits(bytes: Uint8Array, { maxPayloadBytes, maxBatchRecords }: RecordRules): JsonArray {
  const array = readJsonArray(bytes, maxBatchRecords);
  if (array.growth <= MAX_GROWTH * maxPayloadBytes) return array;
  const cause = new RangeError(
    `The exponents of the batch's numbers add up to over ${MAX_GROWTH} times maxPayloadBytes`,
  );
  throw new EtlProblem('etl_payload_too_large', { cause });
}

function stepsOf({ schemaStep, transform }: RecordRules, request: CheckRequest): Step[] {
  const steps = schemaStep ? [schemaStep] : [];
  if (!transform) return steps;
  const caller = request.caller();
  return [
    ...steps,
    { rule: 'transform', run: (record, index) => transform(record as JsonObject, { ...caller, index }) },
  ];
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
