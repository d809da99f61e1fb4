import { brand } from '../internal/brand.js';
import { type Decimal, JSON_NUMBER, parseDecimal, sameDecimal } from './decimal.js';

/** A JSON number that a double would change. As text it keeps every digit; in arithmetic it is the nearest double. */
export class ExactNumber {
  /** The number as it was written. */
  readonly literal: string;

  constructor(literal: string | bigint) {
    this.literal = String(literal);
    if (!JSON_NUMBER.test(this.literal)) throw new TypeError('ExactNumber: expected the text of a JSON number');
  }

  toString(): string {
    return this.literal;
  }

  valueOf(): number {
    return Number(this.literal);
  }

  /** Gives a string, since `JSON.stringify` cannot print all the digits as a number. `stringify` from this package can. */
  toJSON(): string {
    return this.literal;
  }

  /** `pg` calls this for a query parameter, so the database gets every digit. */
  toPostgres(): string {
    return this.literal;
  }
}
brand(ExactNumber, 'ExactNumber');
// A Prisma client with extensions copies its arguments with `for...in`. Without `toJSON`, it would store the copy's members.
Object.defineProperty(ExactNumber.prototype, 'toJSON', { enumerable: true });

/** A number of a JSON text. It is an `ExactNumber` only where a double would change it. */
export type JsonNumber = number | ExactNumber;
export type JsonValue = null | boolean | string | JsonNumber | JsonValue[] | JsonObject;
export interface JsonObject {
  [name: string]: JsonValue;
}

export function isJsonNumber(value: unknown): value is JsonNumber {
  return typeof value === 'number' || value instanceof ExactNumber;
}

export function isJsonObject(value: unknown): value is JsonObject {
  if (typeof value !== 'object' || value === null) return false;
  return Object.getPrototypeOf(value) === Object.prototype || !(Array.isArray(value) || value instanceof ExactNumber);
}

/** Whether the nearest double prints back as the same value. */
export function fitsDouble(value: Decimal, double: number): boolean {
  return sameDecimal(value, parseDecimal(String(double)));
}
