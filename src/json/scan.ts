import { EtlProblem, type InputError, MAX_INPUT_ERRORS, refusal } from '../problems/problem.js';
import { Byte } from './byte.js';
import { MAX_NUMBER_EXPONENT, MAX_NUMBER_LENGTH, parseDecimal } from './decimal.js';
import { fitsDouble } from './exact-number.js';
import { type Place, pointerOf } from './place.js';

export const MAX_DEPTH = 128;

/** A double holds every decimal of this many characters that has no exponent. */
const ALWAYS_EXACT_LENGTH = 15;

/** The length of -(2^53 - 1). */
const SAFE_INTEGER_LENGTH = 17;
const INTEGER = /^-?[1-9]\d*$/;

const utf8 = new TextDecoder('utf-8', { ignoreBOM: true });

/** A value that is valid JSON, but that PostgreSQL cannot hold or that would poison a prototype. */
export interface Unstorable extends InputError {
  /** Of the element that holds it. */
  readonly index: number;
}

/** One entry for each open container. Shared between scans, which never overlap. */
const open = {
  isObjectAt: new Uint8Array(MAX_DEPTH + 1),
  itemIndexAt: new Int32Array(MAX_DEPTH + 1),
  itemOffsetAt: new Int32Array(MAX_DEPTH + 1),
};

/**
 * One pass over the bytes for what `JSON.parse` does not tell: depth, counts, numbers that it would round, and
 * strings that cannot be stored. It runs first, so that a limit is hit before any value is built, and so it must
 * end on malformed text too. Its findings mean something only if the text then parses.
 */
export class Scan {
  /** How many members the text has in all. The parsed value has fewer if a name is repeated. */
  members = 0;
  containers = 0;
  /** The sum of the exponents, without their signs: about how much longer the numbers are when written out. */
  growth = 0;
  readonly inexact: { readonly place: Place; readonly literal: string }[] = [];
  readonly unstorable: Unstorable[] = [];

  private readonly places: (Place & { offset: number })[] = [];

  constructor(
    private readonly bytes: Uint8Array,
    private readonly text: string,
    /** Set for a second, slower pass that finds which name is repeated. */
    private readonly namesAt?: Set<string | number>[],
  ) {}

  run(maxElements: number): this {
    const { bytes, namesAt } = this;
    const { isObjectAt, itemIndexAt, itemOffsetAt } = open;
    const { length } = bytes;
    const words = new DataView(bytes.buffer, bytes.byteOffset, length);
    let depth = 0;
    let members = 0;

    for (let at = 0; at < length; at++) {
      const byte = bytes[at] as number;
      if (byte === Byte.Quote) {
        const start = at;
        let needsCheck = false;
        for (at++; ; at += 2) {
          at = skipPlainText(words, length, at);
          if (bytes[at] !== Byte.Backslash) break;
          needsCheck ||= bytes[at + 1] === Byte.LetterU && mayBeUnstorable(bytes, at + 2);
        }
        if (needsCheck) this.checkString(start, at + 1, depth);
      } else if (byte === Byte.Colon) {
        members++;
        if (namesAt) this.checkName(namesAt, depth);
      } else if (byte === Byte.Comma) {
        const index = (itemIndexAt[depth] as number) + 1;
        itemIndexAt[depth] = index;
        itemOffsetAt[depth] = at;
        if (depth === 1 && index >= maxElements) throw new EtlProblem('etl_batch_too_large');
      } else if (byte <= Byte.Nine && (byte >= Byte.Zero || byte === Byte.Minus)) {
        const start = at;
        let exponentAt = 0;
        for (at++; at < length; at++) {
          const inner = bytes[at] as number;
          if (inner === Byte.LetterE || inner === Byte.CapitalE) exponentAt = at + 1;
          else if (inner > Byte.Nine || inner === Byte.Comma || inner <= Byte.Quote) break;
        }
        if (exponentAt > 0) this.addGrowth(exponentAt, at);
        if (exponentAt > 0 || at - start > ALWAYS_EXACT_LENGTH) this.checkNumber(start, at, depth);
        at--;
      } else if (byte === Byte.OpenObject || byte === Byte.OpenArray) {
        if (++depth > MAX_DEPTH) throw refusal('etl_invalid_json', 'too_deep', `/${itemIndexAt[1]}`);
        this.containers++;
        isObjectAt[depth] = byte === Byte.OpenObject ? 1 : 0;
        itemIndexAt[depth] = 0;
        itemOffsetAt[depth] = at;
        if (namesAt) namesAt[depth] = new Set();
      } else if ((byte === Byte.CloseObject || byte === Byte.CloseArray) && --depth === 0) {
        break;
      }
    }
    this.members = members;
    return this;
  }

  private checkString(start: number, end: number, depth: number): void {
    const value: string = JSON.parse(this.slice(start, end));
    if (value.includes('\0')) this.reportUnstorable('nul_character', depth);
    else if (!value.isWellFormed()) this.reportUnstorable('unpaired_surrogate', depth);
  }

  private checkNumber(start: number, end: number, depth: number): void {
    const literal = this.slice(start, end);
    if (literal.length > SAFE_INTEGER_LENGTH && literal.length <= MAX_NUMBER_LENGTH && INTEGER.test(literal)) {
      this.inexact.push({ place: this.placeAt(depth), literal });
      return;
    }
    const double = Number(literal);
    if (Math.abs(double) <= Number.MAX_SAFE_INTEGER && String(double) === literal) return;

    const value = parseDecimal(literal);
    if (!value) this.reportUnstorable('number_too_large', depth);
    else if (INTEGER.test(literal) || !fitsDouble(value, double)) {
      this.inexact.push({ place: this.placeAt(depth), literal });
    }
  }

  private addGrowth(start: number, end: number): void {
    let power = 0;
    for (let at = start; at < end; at++) power = power * 10 + Math.max(0, (this.bytes[at] as number) - Byte.Zero);
    // A larger one is the fault of its own record.
    if (power <= MAX_NUMBER_EXPONENT) this.growth += power;
  }

  private checkName(namesAt: Set<string | number>[], depth: number): void {
    const place = this.placeAt(depth);
    if (namesAt[depth]?.has(place.step)) throw refusal('etl_invalid_json', 'duplicate_member', pointerOf(place));
    namesAt[depth]?.add(place.step);
  }

  private reportUnstorable(rule: string, depth: number): void {
    const index = open.itemIndexAt[1] as number;
    // Past what a refusal shows, one is enough for each element.
    if (this.unstorable.length > MAX_INPUT_ERRORS && this.unstorable.at(-1)?.index === index) return;
    this.unstorable.push({ index, pointer: pointerOf(this.placeAt(depth)), rule });
  }

  /** The place of the item that the scan is in at `depth`. */
  private placeAt(depth: number): Place {
    const { isObjectAt, itemIndexAt, itemOffsetAt } = open;
    const offset = itemOffsetAt[depth] as number;
    const known = this.places[depth];
    if (known?.offset === offset) return known;
    const step = isObjectAt[depth] ? this.nameAfter(offset) : (itemIndexAt[depth] as number);
    const place = { parent: depth > 1 ? this.placeAt(depth - 1) : undefined, step, offset };
    this.places[depth] = place;
    return place;
  }

  private nameAfter(offset: number): string {
    const { bytes } = this;
    let start = offset + 1;
    while ((bytes[start] as number) < Byte.Quote) start++;
    if (bytes[start] !== Byte.Quote) throw new SyntaxError('Expected a member name');
    let end = start + 1;
    while (end < bytes.length && bytes[end] !== Byte.Quote) end += bytes[end] === Byte.Backslash ? 2 : 1;
    const name = this.slice(start + 1, end);
    return name.includes('\\') ? JSON.parse(`"${name}"`) : name;
  }

  private slice(start: number, end: number): string {
    // Offsets into the bytes hold for the text only while it is all ASCII.
    if (this.text.length === this.bytes.length) return this.text.slice(start, end);
    return utf8.decode(this.bytes.subarray(start, end));
  }
}

/** The offset of the next quote or backslash, or the end. Most of a batch is text, so it looks at four bytes at once. */
function skipPlainText(words: DataView, length: number, from: number): number {
  let at = from;
  for (; at + 4 <= length; at += 4) {
    const word = words.getInt32(at, true);
    const notQuotes = word ^ 0x22222222;
    const notBackslashes = word ^ 0x5c5c5c5c;
    // This sets the top bit of the lowest byte that has become zero, and of no byte below it.
    const found =
      (((notQuotes - 0x01010101) & ~notQuotes) | ((notBackslashes - 0x01010101) & ~notBackslashes)) & 0x80808080;
    if (found !== 0) return at + ((31 - Math.clz32(found & -found)) >> 3);
  }
  while (at < length && words.getUint8(at) !== Byte.Quote && words.getUint8(at) !== Byte.Backslash) at++;
  return at;
}

/** Whether the four hex digits of a `\u` escape may be U+0000 or a surrogate. */
function mayBeUnstorable(bytes: Uint8Array, at: number): boolean {
  const first = bytes[at] as number;
  if (first === Byte.LetterD || first === Byte.CapitalD) return true;
  return (
    first === Byte.Zero && bytes[at + 1] === Byte.Zero && bytes[at + 2] === Byte.Zero && bytes[at + 3] === Byte.Zero
  );
}
