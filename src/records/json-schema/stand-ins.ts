import { type Decimal, parseDecimal } from '../../json/decimal.js';
import { ExactNumber, fitsDouble, type JsonValue } from '../../json/exact-number.js';

/**
 * Lets a validator that knows only doubles judge exact numbers. Each exact value is replaced by a double that no
 * other number in the record has, and that is whole if and only if the exact value is. So `type`, `const`, `enum`
 * and `uniqueItems` are right as they are, and the keywords that need the size look it up here.
 */
export class StandIns {
  private readonly exactOf = new Map<number, Decimal>();
  private readonly standInOf = new Map<string, number>();
  private readonly taken = new Set<number>();
  private count = 0;

  /** A copy of `value` that holds only plain numbers, or `value` itself if it has no other. */
  replaceIn(value: JsonValue): JsonValue {
    if (!someLeaf(value, (leaf) => leaf instanceof ExactNumber)) return value;
    someLeaf(value, (leaf) => {
      if (typeof leaf === 'number' || leaf instanceof ExactNumber) this.taken.add(Number(leaf));
      return false;
    });
    return this.copy(value);
  }

  /** The exact value behind a stand-in, or `undefined` for a number that stands for itself. */
  exact(double: number): Decimal | undefined {
    return this.exactOf.get(double);
  }

  private copy(value: JsonValue): JsonValue {
    if (typeof value !== 'object' || value === null) return value;
    if (value instanceof ExactNumber) return this.standIn(value);
    if (Array.isArray(value)) return value.map((item) => this.copy(item));
    return Object.fromEntries(Object.entries(value).map(([name, item]) => [name, this.copy(item)]));
  }

  private standIn(number: ExactNumber): number {
    const exact = parseDecimal(number.literal);
    if (!exact || fitsDouble(exact, Number(number))) return Number(number);
    const name = `${exact.negative}${exact.digits}e${exact.exponent}`;
    let double = this.standInOf.get(name);
    if (double !== undefined) return double;
    do {
      // Far from any constant that a schema would name.
      double = (1.25 + ++this.count * Number.EPSILON) * 2 ** (exact.exponent >= 0 ? 900 : -900);
    } while (this.taken.has(double));
    this.standInOf.set(name, double);
    this.exactOf.set(double, exact);
    return double;
  }
}

function someLeaf(value: JsonValue, test: (leaf: JsonValue) => boolean): boolean {
  if (typeof value !== 'object' || value === null || value instanceof ExactNumber) return test(value);
  return Object.values(value).some((item) => someLeaf(item, test));
}
