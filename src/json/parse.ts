import secureJson from 'secure-json-parse';
import { anInteger, checkOptions } from '../internal/options.js';
import { EtlProblem, MAX_INPUT_ERRORS, refusal } from '../problems/problem.js';
import { ExactNumber, type JsonObject, type JsonValue } from './exact-number.js';
import { containerOf } from './place.js';
import { Scan, type Unstorable } from './scan.js';
import { findSyntaxError } from './syntax.js';

export interface JsonLimits {
  readonly maxPayloadBytes?: number;
  readonly maxBatchRecords?: number;
}

export const defaultLimits = { maxPayloadBytes: 1_048_576, maxBatchRecords: 1_000 } as const;
export const highestLimits = { maxPayloadBytes: 67_108_864, maxBatchRecords: 100_000 } as const;

export const limitRules = {
  maxPayloadBytes: anInteger(1, highestLimits.maxPayloadBytes),
  maxBatchRecords: anInteger(1, highestLimits.maxBatchRecords),
};

// The byte order mark is cut from the bytes, so that they and the text stay in step.
const utf8 = new TextDecoder('utf-8', { fatal: true, ignoreBOM: true });

/**
 * Parses a JSON array strictly and without losing a digit. Limits apply only where given.
 * Throws an `EtlProblem`: `etl_invalid_json`, a 413, or `etl_invalid_record` for a value that is unsafe to store.
 */
export function parseJsonArray(input: Uint8Array | string, limits: JsonLimits = {}): JsonValue[] {
  checkOptions('parseJsonArray', limits, limitRules);
  if (typeof input !== 'string' && !ArrayBuffer.isView(input)) {
    throw new TypeError('parseJsonArray: expected a string or a Uint8Array');
  }
  const bytes = typeof input === 'string' ? new TextEncoder().encode(input) : input;
  if (bytes.length > (limits.maxPayloadBytes ?? Infinity)) throw new EtlProblem('etl_payload_too_large');
  if (typeof input === 'string' && !input.isWellFormed()) throw refusal('etl_invalid_json', 'not_utf8');

  const text = typeof input === 'string' ? input.replace(/^\uFEFF/, '') : undefined;
  return readStorable(bytes, limits.maxBatchRecords, text);
}

/** The elements, unless one holds a value that is unsafe to store. */
export function readStorable(bytes: Uint8Array, maxElements?: number, text?: string): JsonValue[] {
  const { elements, unstorable } = readJsonArray(bytes, maxElements, text);
  if (unstorable.length > 0)
    throw new EtlProblem('etl_invalid_record', { errors: unstorable.slice(0, MAX_INPUT_ERRORS) });
  return elements;
}

export function withoutBom(bytes: Uint8Array): Uint8Array {
  return bytes[0] === 0xef && bytes[1] === 0xbb && bytes[2] === 0xbf ? bytes.subarray(3) : bytes;
}

export interface JsonArray {
  readonly elements: JsonValue[];
  /** This and `bytes` have no byte order mark. */
  readonly text: string;
  readonly bytes: Uint8Array;
  /** How many objects and arrays were built. */
  readonly containers: number;
  /** About how many characters the numbers gain when they are written without exponents. */
  readonly growth: number;
  /** At least one for each element that has any. */
  readonly unstorable: Unstorable[];
}

/** Like `parseJsonArray`, but it leaves unstorable values to the caller. */
export function readJsonArray(body: Uint8Array, maxElements = Infinity, text = decode(withoutBom(body))): JsonArray {
  const bytes = withoutBom(body);
  const first = text.match(/[^ \t\r\n]/)?.[0];
  if (first !== '[') throw refusal('etl_invalid_json', first === undefined ? 'empty_body' : 'not_an_array');

  let scan: Scan;
  let elements: JsonValue[];
  try {
    scan = new Scan(bytes, text).run(maxElements);
    elements = JSON.parse(text);
  } catch (error) {
    if (!(error instanceof SyntaxError)) throw error;
    // Counted from the end, so that a byte order mark counts too.
    const offset = body.length - new TextEncoder().encode(text.slice(findSyntaxError(text))).length;
    throw new EtlProblem('etl_invalid_json', { errors: [{ pointer: '', rule: 'syntax' }], offset, cause: error });
  }

  const census = new Census();
  if (census.countMembers(elements) !== scan.members) new Scan(bytes, text, []).run(maxElements);

  const { unstorable } = scan;
  if (census.sawPrototypeName) findPoisoned(elements, unstorable);
  for (const { place, literal } of scan.inexact) containerOf(place, elements)[place.step] = new ExactNumber(literal);
  return { elements, text, bytes, containers: scan.containers, growth: scan.growth, unstorable };
}

function decode(bytes: Uint8Array): string {
  try {
    return utf8.decode(bytes);
  } catch (error) {
    throw refusal('etl_invalid_json', 'not_utf8', '', error);
  }
}

function findPoisoned(elements: JsonValue[], found: Unstorable[]): void {
  for (let index = 0; index < elements.length; index++) {
    if (secureJson.scan([elements[index]], { safe: true }) === null) {
      found.push({ index, pointer: `/${index}`, rule: 'prototype_member' });
    }
  }
}

/** Counting the parsed members is far cheaper than comparing names, and tells whether one was repeated. */
class Census {
  sawPrototypeName = false;

  countMembers(container: object): number {
    let count = 0;
    if (Array.isArray(container)) {
      for (const value of container) if (typeof value === 'object' && value !== null) count += this.countMembers(value);
      return count;
    }
    for (const name in container) {
      // biome-ignore lint/suspicious/noPrototypeBuiltins: V8 makes this form free inside for-in, unlike Object.hasOwn
      if (!Object.prototype.hasOwnProperty.call(container, name)) continue;
      count++;
      if (name === '__proto__' || name === 'constructor') this.sawPrototypeName = true;
      const value = (container as JsonObject)[name];
      if (typeof value === 'object' && value !== null) count += this.countMembers(value);
    }
    return count;
  }
}
