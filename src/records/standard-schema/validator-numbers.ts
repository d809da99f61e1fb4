// Takes exact numbers through a schema library that does not know them. Each is replaced by a stand-in that keeps its digits.
// The exception is a "long double": an ordinary double that the client printed with 17 digits or more. It is given as that
// double where the schema takes only a plain number. Where the schema does not say what it takes, the number is "undecided":
// the stand-in is tried first, and the double if the schema refuses that.
import { parseDecimal, sameDecimal, toFixed } from '../../json/decimal.js';
import { ExactNumber } from '../../json/exact-number.js';
import { pointerTo } from '../../problems/problem.js';
import { type Shape, shapeWithin, typeOf } from './shapes.js';

/** This many digits tell all doubles apart, so it is what programs print that want to lose nothing. */
const DOUBLE_DIGITS = 17;
const MAX_PRECISION = 100;

type Container = Record<string, unknown>;

const isContainer = (value: unknown): value is Container => typeof value === 'object' && value !== null;

/** The exact numbers of one record. */
export class ValidatorNumbers {
  private readonly originals = new Map<unknown, ExactNumber>();
  /** The long doubles that have a stand-in for now, because the schema does not say what it takes in their place. */
  private undecided: { container: Container; name: string; pointer: string; double: number }[] = [];

  /** Replaces the record's exact numbers, in place. `shape` describes what the schema takes. */
  constructor(record: object, shape: Shape) {
    this.prepare(record as Container, shape, '');
  }

  get hasUndecided(): boolean {
    return this.undecided.length > 0;
  }

  /** Puts doubles in place of the undecided numbers at these pointers, or of all if none is at any of them. */
  useDoubles(refused: ReadonlySet<string>): void {
    const named = this.undecided.filter(({ pointer }) => refused.has(pointer));
    for (const { container, name, double } of named.length > 0 ? named : this.undecided) container[name] = double;
    this.undecided = named.length > 0 ? this.undecided.filter(({ pointer }) => !refused.has(pointer)) : [];
  }

  private prepare(container: Container, shape: Shape, pointer: string): void {
    for (const name of Object.keys(container)) {
      const value = container[name];
      if (!isContainer(value)) continue;
      const inner = shapeWithin(shape, container, name);
      if (!(value instanceof ExactNumber)) {
        this.prepare(value, inner, pointer + pointerTo(name));
        continue;
      }
      const type = typeOf(inner);
      const mayBeDouble = type !== 'string' && isLongDouble(value);
      if (mayBeDouble && type === 'number') {
        container[name] = Number(value);
        continue;
      }
      container[name] = standInFor(value);
      this.originals.set(container[name], value);
      if (mayBeDouble)
        this.undecided.push({ container, name, pointer: pointer + pointerTo(name), double: Number(value) });
    }
  }

  /** A validator's output with the numbers in place of their stand-ins. `open` has the containers around it, to stop at a cycle. */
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
 * The stand-in is an `ExactNumber` that is a function, since a schema for objects would accept an object and copy its members.
 * `BigInt(standIn)` has every digit or throws, whereas an ordinary `ExactNumber` would be rounded to a double first.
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
