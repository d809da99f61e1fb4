import { anInteger, checkOptions } from '../internal/options.js';
import { EtlProblem, MAX_INPUT_ERRORS, refusal } from '../problems/problem.js';
import type { ArrayText } from './array-text.js';
import type { JsonValue } from './exact-number.js';
import { readArray } from './reader.js';

export interface JsonLimits {
  /** A text of more bytes is refused with `etl_payload_too_large`. */
  readonly maxPayloadBytes?: number;
  /** An array of more elements is refused with `etl_batch_too_large`. */
  readonly maxBatchRecords?: number;
}

export const defaultLimits = { maxPayloadBytes: 1_048_576, maxBatchRecords: 1_000 } as const;
export const highestLimits = { maxPayloadBytes: 67_108_864, maxBatchRecords: 100_000 } as const;

export const limitRules = {
  maxPayloadBytes: anInteger(1, highestLimits.maxPayloadBytes),
  maxBatchRecords: anInteger(1, highestLimits.maxBatchRecords),
};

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
  return readStorable(bytes, limits.maxBatchRecords).toValues(text);
}

/** Reads a JSON array, unless it holds a value that is unsafe to store. */
export function readStorable(bytes: Uint8Array, maxElements?: number): ArrayText {
  const { text, unstorable } = readArray(bytes, maxElements);
  if (unstorable.length === 0) return text;
  throw new EtlProblem('etl_invalid_record', { errors: unstorable.slice(0, MAX_INPUT_ERRORS) });
}

/** Parses one value of any kind with every digit, also if it is unsafe to store. */
export function parseJsonValue(json: string): JsonValue | undefined {
  return readArray(new TextEncoder().encode(`[${json}]`)).text.toValues()[0];
}
