// Exact numbers on their way through a validator that does not know them.
import { parseDecimal, sameDecimal } from '../json/decimal.js';
import { ExactNumber } from '../json/exact-number.js';

/** This many digits tell all doubles apart, so it is what programs print that want to lose nothing. */
const DOUBLE_DIGITS = 17;
const MAX_PRECISION = 100;

type Container = Record<string, unknown>;

/** Turns each number that is only a double printed at length into that double, in place. */
export function withDoubles(value: unknown): unknown {
  if (typeof value !== 'object' || value === null) return value;
  if (value instanceof ExactNumber) return isLongDouble(value) ? Number(value) : value;
  for (const name of Object.keys(value)) {
    const item = (value as Container)[name];
    if (typeof item === 'object') (value as Container)[name] = withDoubles(item);
  }
  return value;
}

function isLongDouble({ literal }: ExactNumber): boolean {
  const double = Number(literal);
  // A long id may happen to be a double, which would print as another id.
  if (Math.abs(double) > Number.MAX_SAFE_INTEGER && !/e/i.test(literal)) return false;
  const exact = parseDecimal(literal);
  if (!exact || exact.digits.length > MAX_PRECISION) return false;
  return sameDecimal(exact, parseDecimal(double.toPrecision(Math.max(DOUBLE_DIGITS, exact.digits.length))));
}

/** `BigInt(exactNumber)`, as in `z.coerce.bigint()`, goes through a double. This puts the digits that were sent back. */
export function withExactBigints(output: unknown, sent: unknown): unknown {
  if (typeof output === 'bigint' && sent instanceof ExactNumber) {
    const wasRounded = /^-?\d+$/.test(sent.literal) && Number.isFinite(+sent) && output === BigInt(+sent);
    return wasRounded ? BigInt(sent.literal) : output;
  }
  if (typeof output !== 'object' || output === null || typeof sent !== 'object' || sent === null) return output;

  let result = output as Container;
  for (const name of Object.keys(output)) {
    const item = result[name];
    const restored = withExactBigints(item, (sent as Container)[name]);
    if (Object.is(restored, item)) continue;
    // A copy, since the schema may have frozen its output.
    if (result === output) result = copyOf(output);
    result[name] = restored;
  }
  return result;
}

function copyOf(value: object): Container {
  return Object.assign(Array.isArray(value) ? [] : Object.create(Object.getPrototypeOf(value)), value);
}
