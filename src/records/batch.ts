// Checks a batch. The body is read once, and each record must pass the contract's rules, the rule for ids and the host's JSON
// Schema. If the host has a Standard Schema or a transform, those then make new records, which must pass the rules again.
import type { Arena } from '../internal/arena.js';
import type { Deadline } from '../internal/deadline.js';
import { hastenScavenge } from '../internal/hasten-scavenge.js';
import type { ArrayText } from '../json/array-text.js';
import type { JsonObject } from '../json/exact-number.js';
import { type Reading, readArray } from '../json/reader.js';
import { EtlProblem } from '../problems/problem.js';
import { ContentRules } from './content-rules.js';
import { Findings } from './findings.js';
import { ObjectRecords, type Records, TextRecords } from './forms.js';
import { computeId, idError, MemberIds } from './ids.js';
import type { SchemaCheck } from './json-schema/check.js';
import { OutputRules } from './output-rules.js';
import { reshape, type Step } from './reshape.js';
import type { SchemaStep } from './standard-schema/step.js';
import type { Caller, OnInvalid, RecordId, Rejection, Transform } from './types.js';
import type { OutputObject } from './values.js';

/** How many times the byte limit a batch may gain when its numbers are written out. */
export const MAX_GROWTH = 4;

/** An empty object is two bytes of JSON, but takes as much memory as this many bytes of ordinary records. */
const CONTAINER_WEIGHT = 32;

/** A batch that has passed every rule. */
export interface Batch {
  /** All the records that were sent. */
  readonly sent: ArrayText;
  /** The records that go on to the target. */
  readonly records: Records;
  /** The records that are left out under `onInvalid=skip`, in order. */
  readonly rejected: readonly Rejection[];
  /** Where `recordId` is a function, this has the id of each record that was sent, or '' for one without a valid id. */
  readonly computedIds: readonly string[] | undefined;
  /** The memory that the records may take, in bytes of ordinary records. */
  readonly weight: number;
}

/** Throws if a record that a schema or transform has `made` has lost something. `indexes` has its place in `sent`. */
export type MadeCheck = (made: readonly OutputObject[], sent: ArrayText, indexes: readonly number[]) => void;

export interface RecordRules {
  readonly maxPayloadBytes: number;
  readonly maxBatchRecords: number;
  readonly recordId?: RecordId | undefined;
  readonly checkSchema?: SchemaCheck | undefined;
  readonly schemaStep?: SchemaStep | undefined;
  /** Set for a Standard Schema that is known to have no refinement or transform of the host. */
  readonly isSchemaPlain?: boolean;
  readonly transform?: Transform | undefined;
  readonly checkMade?: MadeCheck | undefined;
}

/** What differs from one request to the next. */
export interface CheckRequest {
  readonly onInvalid: OnInvalid;
  /** This is a function because only a transform needs the context, which takes time to parse. */
  caller(): Caller;
  readonly deadline: Deadline;
  readonly arena?: Arena | undefined;
}

/** Whether the host's code makes new records of those that are sent. */
const reshapesRecords = ({ schemaStep, transform }: RecordRules): boolean => !!(schemaStep || transform);

/** Whether checking a batch may have side effects, such as a query in a transform. A replay must then not be checked. */
export const mayHaveSideEffects = ({ schemaStep, isSchemaPlain, transform }: RecordRules): boolean =>
  !!transform || (!!schemaStep && !isSchemaPlain);

/** Reads a body, and applies the contract's rules and the host's schema and transform. */
export function checkBatch(body: Uint8Array, rules: RecordRules, request: CheckRequest): Batch | Promise<Batch> {
  const reading = readWithinLimits(body, rules, request.arena);
  const { text: sent, containers } = reading;
  const needsObjects = reshapesRecords(rules) || rules.checkSchema || typeof rules.recordId === 'function';
  const objects = needsObjects ? (sent.toValues() as JsonObject[]) : undefined;
  if (!needsObjects) hastenScavenge(body.length);
  const findings = new Findings(request.onInvalid);
  const { good, computedIds } = checkRecords(reading, objects, rules, findings);

  if (!reshapesRecords(rules)) {
    const rejected = findings.conclude();
    const all = TextRecords.of(sent, objects);
    const weight = body.length + CONTAINER_WEIGHT * containers;
    return { sent, records: rejected.length === 0 ? all : all.select(good), rejected, computedIds, weight };
  }

  const outputs = new OutputRules();
  const input = { indexes: good, records: good.map((index) => objects?.[index]) };
  const reshaping = reshape(input, stepsOf(rules, request, sent), outputs, findings, request.deadline);
  return request.deadline.race(reshaping).then((made) => {
    checkGrowth(outputs.growth, rules);
    const records = new ObjectRecords(made, outputs.hasExactNumbers);
    const weight = Math.max(body.length, outputs.textLength) + CONTAINER_WEIGHT * outputs.containers;
    const rejected = findings.conclude();
    if (rules.checkMade) {
      const leftOut = new Set(rejected.map(({ index }) => index));
      const indexes = good.filter((index) => !leftOut.has(index));
      rules.checkMade(made, sent, indexes);
    }
    return { sent, records, rejected, computedIds, weight };
  });
}

/** Reads a body, and refuses it if it is no JSON array or too large. It judges no record. */
export function readWithinLimits(body: Uint8Array, rules: RecordRules, arena?: Arena): Reading {
  const reading = readArray(body, rules.maxBatchRecords, arena);
  checkGrowth(reading.growth, rules);
  return reading;
}

/** PostgreSQL prints `1e1000` with every digit, so a small batch could make rows too large to read back or dump. */
function checkGrowth(growth: number, { maxPayloadBytes }: RecordRules): void {
  if (growth <= MAX_GROWTH * maxPayloadBytes) return;
  const cause = new RangeError(
    `The exponents of the batch's numbers add up to over ${MAX_GROWTH} times maxPayloadBytes`,
  );
  throw new EtlProblem('etl_payload_too_large', { cause });
}

/** Applies the contract's rules, the rule of ids and a JSON Schema, and gives the indexes of the records that pass. */
function checkRecords(
  reading: Reading,
  objects: readonly JsonObject[] | undefined,
  { recordId, checkSchema }: RecordRules,
  findings: Findings,
): { good: number[]; computedIds: string[] | undefined } {
  const { text } = reading;
  const content = new ContentRules(reading);
  const memberIds = new MemberIds(text, typeof recordId === 'string' ? recordId : 'id');
  const computedIds = typeof recordId === 'function' ? new Array<string>(text.count).fill('') : undefined;

  function hasId(index: number): boolean {
    if (typeof recordId !== 'function') return recordId === false || memberIds.isValid(index, recordId !== undefined);
    const id = computeId(objects?.[index] as JsonObject, recordId);
    (computedIds as string[])[index] = id ?? '';
    return id !== undefined;
  }

  const good: number[] = [];
  for (let index = 0; index < text.count; index++) {
    const errors =
      content.check(index) ??
      (hasId(index) ? checkSchema?.(objects?.[index] as JsonObject, text.hasLongNumber(index)) : [idError(recordId)]);
    if (errors) findings.add(index, errors);
    else good.push(index);
  }
  return { good, computedIds };
}

function stepsOf({ schemaStep, transform }: RecordRules, request: CheckRequest, sent: ArrayText): Step[] {
  const steps: Step[] = [];
  if (schemaStep) steps.push({ rule: 'schema', run: (record, index) => schemaStep(record, sent.hasLongNumber(index)) });
  if (!transform) return steps;
  const { principal, context } = request.caller();
  steps.push({
    rule: 'transform',
    run: (record, index) => transform(record as JsonObject, { principal, context, index }),
  });
  return steps;
}
