// `JSON.parse` rounds every number to a double. These functions find the numbers that this changes, and put them back.
import { type Decimal, parseDecimal } from './decimal.js';
import { ExactNumber, fitsDouble, type JsonObject, type JsonValue } from './exact-number.js';
import { Flag } from './kind.js';

/** The length of -(2^53 - 1). */
const SAFE_INTEGER_LENGTH = 17;

/** Whether a number within the limits must be an `ExactNumber`. `flags` are the reader's. */
export function needsExactNumber(literal: string, flags: number): boolean {
  const isInteger = !(flags & (Flag.Fraction | Flag.Exponent));
  if (isInteger) return literal.length > SAFE_INTEGER_LENGTH || !Number.isSafeInteger(Number(literal));
  const double = Number(literal);
  return String(double) !== literal && !fitsDouble(parseDecimal(literal) as Decimal, double);
}

/**
 * Puts exact numbers into `value`, in place. `quoted` was parsed from the same text with quotes around those numbers, so
 * they are wherever it has a string and `value` has a number.
 */
export function withExactNumbers(value: JsonValue, quoted: JsonValue): JsonValue {
  if (typeof value === 'number') return typeof quoted === 'string' ? new ExactNumber(quoted) : value;
  if (typeof value !== 'object' || value === null || value instanceof ExactNumber) return value;
  for (const step of Array.isArray(value) ? value.keys() : Object.keys(value)) {
    const container = value as JsonObject;
    container[step] = withExactNumbers(container[step] as JsonValue, (quoted as JsonObject)[step] as JsonValue);
  }
  return value;
}
