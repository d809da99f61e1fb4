// The contract's rules for records that a schema or a transform has made. One walk checks a record and takes a copy of it, since
// that code may go on to change or reuse what it returned. The copy keeps a Date, a bigint and an ExactNumber. For all
// else it has what `stringify` would print, so that the objects and their JSON text always say the same.
import { MAX_NUMBER_EXPONENT, MAX_NUMBER_LENGTH } from '../json/decimal.js';
import { ExactNumber } from '../json/exact-number.js';
import { unstorableRule } from '../json/names.js';
import { MAX_DEPTH } from '../json/reader.js';
import { type InputError, MAX_INPUT_ERRORS, pointerTo } from '../problems/problem.js';
import { findCollision } from './content-rules.js';
import type { OutputObject, OutputValue } from './values.js';

/** Between these two, JavaScript prints a number without an exponent. */
const SMALLEST_PLAIN = 1e-6;
const LARGEST_PLAIN = 1e21;

/** A value that JSON cannot hold. Typically NaN or an invalid Date, made from a value that the caller sent. */
const NOT_JSON: InputError = { pointer: '', rule: 'not_json' };

/** Checks the records of one batch, and adds up the facts from which the batch's size in memory is estimated. */
export class OutputRules {
  /** About how many characters the numbers so far gain when they are written without exponents. */
  growth = 0;
  containers = 0;
  /** The length of the strings so far. */
  textLength = 0;
  hasExactNumbers = false;
  /** Why the last record was `not_json`. */
  cause: unknown;

  /** The top-level names that need no further check: they can be stored, and no earlier name was equal in upper case. */
  private readonly plainNames = new Set<string>();
  private readonly upperCases = new Set<string>();
  /** The plain name that was last seen at each place, which most records repeat. */
  private readonly lastNames: string[] = [];

  /** The names and indexes that lead to the container being walked. */
  private readonly path: (string | number)[] = [];
  private errors: InputError[] = [];
  private isPoisoned = false;
  private mayCollide = false;

  /** `allowsCollisions` lets names pass that differ only in case. */
  constructor(private readonly options: { readonly allowsCollisions?: boolean } = {}) {}

  /** Gives the copy of a good record, or else its errors, with pointers into it. */
  check(record: unknown): OutputObject | InputError[] {
    this.isPoisoned = false;
    this.mayCollide = false;
    this.cause = undefined;
    let copy: OutputValue | undefined;
    try {
      copy = this.copyValue(record, '');
    } catch (cause) {
      this.cause = cause;
      this.path.length = 0;
      this.errors = [];
      return [NOT_JSON];
    }
    if (this.isPoisoned) this.errors.push({ pointer: '', rule: 'prototype_member' });
    const errors = this.errors.length > 0 ? this.errors.splice(0) : undefined;
    if (!copy || Object.getPrototypeOf(copy) !== Object.prototype) return [{ pointer: '', rule: 'not_an_object' }];
    return (
      errors ??
      (this.mayCollide && !this.options.allowsCollisions ? findCollision(Object.keys(copy)) : undefined) ??
      (copy as OutputObject)
    );
  }

  /** Gives `undefined` for a value that JSON leaves out. `step` is the value's name or index in its container. */
  private copyValue(value: unknown, step: string | number, mayConvert = true): OutputValue | undefined {
    if (typeof value === 'string') return this.checkString(value, step);
    if (typeof value === 'number') return this.checkNumber(value);
    if (typeof value === 'boolean' || value === null) return value;
    if (typeof value === 'bigint') return this.checkLiteral(value, step);
    if (value === undefined || typeof value === 'symbol') return undefined;

    const { toJSON } = value as { toJSON?: unknown };
    if (toJSON !== undefined && value instanceof ExactNumber) {
      // If it is a function, it is a stand-in from standard-schema/validator-numbers.ts, and becomes an object again.
      return this.checkLiteral(
        typeof value === 'object' ? value : new ExactNumber((value as ExactNumber).literal),
        step,
      );
    }
    if (typeof toJSON === 'function' && mayConvert) {
      if (value instanceof Date && Number.isNaN(value.getTime())) throw new TypeError('An invalid Date is not JSON');
      if (toJSON === Date.prototype.toJSON) return new Date((value as Date).getTime());
      return this.copyValue(toJSON.call(value, String(step)), step, false);
    }
    return typeof value === 'function' ? undefined : this.copyContainer(value as object, step);
  }

  private copyContainer(value: object, step: string | number): OutputValue | undefined {
    const isArray = Array.isArray(value);
    if (!isArray && value.constructor !== Object) {
      const kind = Object.prototype.toString.call(value).slice('[object '.length, -1);
      if (kind === 'Number' || kind === 'String' || kind === 'Boolean') return this.copyValue(value.valueOf(), step);
      if (kind !== 'Object') throw new TypeError(`A ${kind} is not JSON`);
    }
    const { path } = this;
    // The batch's own array is the first level.
    if (path.push(step) >= MAX_DEPTH) throw new TypeError(`The record is circular or nested deeper than ${MAX_DEPTH}`);
    this.containers++;
    const copy = isArray ? this.copyItems(value) : this.copyMembers(value);
    path.pop();
    return copy;
  }

  private copyItems(items: readonly unknown[]): OutputValue[] {
    const copy: OutputValue[] = [];
    for (let index = 0; index < items.length; index++) copy.push(this.copyValue(items[index], index) ?? null);
    return copy;
  }

  private copyMembers(object: object): OutputObject {
    const copy: Record<string, unknown> = { ...object };
    const isRecord = this.path.length === 1;
    let place = 0;
    let hasGaps = false;
    for (const name in copy) {
      // biome-ignore lint/suspicious/noPrototypeBuiltins: V8 makes this form free inside for-in, unlike Object.hasOwn
      if (!Object.prototype.hasOwnProperty.call(copy, name)) continue;
      const value = copy[name];
      const errorCount = this.errors.length;
      const wasPoisoned = this.isPoisoned;
      if (!isRecord) this.checkName(name);
      else if (this.lastNames[place++] !== name) this.checkTopName(name, place - 1);

      if (typeof value === 'string') this.checkString(value, name);
      else if (value !== null) {
        const copied = this.copyValue(value, name);
        if (!Object.is(copied, value)) copy[name] = copied;
        if (copied !== undefined) continue;
        // The member is left out, so its name does no harm.
        hasGaps = true;
        this.errors.length = errorCount;
        this.isPoisoned = wasPoisoned;
      }
    }
    return (hasGaps ? withoutGaps(copy) : copy) as OutputObject;
  }

  private checkTopName(name: string, place: number): void {
    if (!this.plainNames.has(name)) {
      const upperCase = name.toUpperCase();
      const isFirst = !this.upperCases.has(upperCase);
      this.mayCollide ||= !isFirst;
      if (!this.checkName(name) || !isFirst) return;
      this.upperCases.add(upperCase);
      this.plainNames.add(name);
    }
    this.lastNames[place] = name;
  }

  /** Reports a name that is unsafe to store. Gives whether a record may have it as a top-level name. */
  private checkName(name: string): boolean {
    const rule = unstorableRule(name);
    if (rule) this.report(rule, name);
    this.isPoisoned ||= name === '__proto__' || (name === 'prototype' && this.path.at(-1) === 'constructor');
    return !rule && name !== '__proto__';
  }

  private checkString(text: string, step: string | number): string {
    this.textLength += text.length;
    const rule = unstorableRule(text);
    if (rule) this.report(rule, step);
    return text;
  }

  private checkNumber(value: number): number {
    const size = Math.abs(value);
    if (size >= SMALLEST_PLAIN && size < LARGEST_PLAIN) return value;
    if (!Number.isFinite(value)) throw new TypeError(`${value} is not JSON`);
    // JSON prints -0 as 0.
    if (size === 0) return 0;
    this.growth += exponentOf(String(value));
    return value;
  }

  private checkLiteral(value: bigint | ExactNumber, step: string | number): bigint | ExactNumber {
    this.hasExactNumbers = true;
    const literal = String(value);
    const exponent = exponentOf(literal);
    if (exponent <= MAX_NUMBER_EXPONENT) this.growth += exponent;
    if (exponent > MAX_NUMBER_EXPONENT || literal.length > MAX_NUMBER_LENGTH) this.report('number_too_large', step);
    return value;
  }

  private report(rule: string, step: string | number): void {
    if (this.errors.length <= MAX_INPUT_ERRORS)
      this.errors.push({ pointer: pointerTo(...this.path.slice(1), step), rule });
  }
}

const exponentOf = (literal: string): number => Number(/e[+-]?(\d+)/i.exec(literal)?.[1] ?? 0);

/** Builds a new object, since `delete` would make the old one slow to read. */
function withoutGaps(object: Record<string, unknown>): Record<string, unknown> {
  const copy: Record<string, unknown> = {};
  for (const name of Object.keys(object))
    if (object[name] !== undefined && name !== '__proto__') copy[name] = object[name];
  return copy;
}
