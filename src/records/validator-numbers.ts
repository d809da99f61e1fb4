// Exact numbers on their way through a validator that does not know them.
import { parseDecimal, sameDecimal, toFixed } from '../json/decimal.js';
import { ExactNumber } from '../json/exact-number.js';

/** This many digits tell all doubles apart, so it is what programs print that want to lose nothing. */
const DOUBLE_DIGITS = 17;
const MAX_PRECISION = 100;

type Container = Record<string, unknown>;

const isContainer = (value: unknown): value is Container => typeof value === 'object' && value !== null;

/** The exact numbers of one record. */
export class ValidatorNumbers {
  private readonly originals = new Map<unknown, ExactNumber>();

  /** Replaces each of them, in place: by its double if it is only that printed at length, and else by a stand-in. */
  prepare(value: unknown): unknown {
    if (value instanceof ExactNumber) {
      if (isLongDouble(value)) return Number(value);
      const standIn = standInFor(value);
      this.originals.set(standIn, value);
      return standIn;
    }
    if (!isContainer(value)) return value;
    for (const name of Object.keys(value)) if (isContainer(value[name])) value[name] = this.prepare(value[name]);
    return value;
  }

  /** A validator's output with the numbers in place of their stand-ins. `open` is what encloses it. */
  restore(output: unknown, open: readonly unknown[] = []): unknown {
    if (this.originals.size === 0 || !isContainer(output) || open.includes(output)) {
      return this.originals.get(output) ?? output;
    }
    const enclosing = [...open, output];
    let result = output;
    for (const name of Object.keys(output)) {
      const restored = this.restore(output[name], enclosing);
      if (Object.is(restored, output[name])) continue;
      if (Object.isFrozen(result)) result = copyOf(output);
      result[name] = restored;
    }
    return result;
  }
}

/**
 * An `ExactNumber` that is a function, since a schema for objects would take any other for one and copy its members.
 * `BigInt()` of it has every digit or throws, where that of an ordinary one goes through a double.
 */
function standInFor({ literal }: ExactNumber): ExactNumber {
  const toPrimitive = (hint: string): unknown => {
    if (hint !== 'number') return hint === 'string' ? literal : Number(literal);
    const exact = parseDecimal(literal);
    if (exact && exact.exponent >= 0) return BigInt(toFixed(exact, 0));
    return Number.isInteger(Number(literal)) ? literal : Number(literal);
  };
  const standIn = Object.setPrototypeOf(() => {}, ExactNumber.prototype);
  return Object.assign(standIn, { literal, [Symbol.toPrimitive]: toPrimitive });
}

function isLongDouble({ literal }: ExactNumber): boolean {
  const double = Number(literal);
  // A long id may happen to be a double, which would print as another id.
  if (Math.abs(double) > Number.MAX_SAFE_INTEGER && !/e/i.test(literal)) return false;
  const exact = parseDecimal(literal);
  if (!exact || exact.digits.length > MAX_PRECISION) return false;
  return sameDecimal(exact, parseDecimal(double.toPrecision(Math.max(DOUBLE_DIGITS, exact.digits.length))));
}

function copyOf(value: object): Container {
  return Object.assign(Array.isArray(value) ? [] : Object.create(Object.getPrototypeOf(value)), value);
}
