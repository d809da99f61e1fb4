// Reads a JSON array in one pass over its bytes, without building any value. It checks the grammar, UTF-8, the limits and
// repeated names, and finds the values that are unsafe to store. It also notes where each element of the array lies, and
// each member of such an element. An `ArrayText` holds those notes, so that later steps can work on the bytes.
import type { Arena } from '../internal/arena.js';
import { EtlProblem, MAX_INPUT_ERRORS, pointerTo, refusal } from '../problems/problem.js';
import { ArrayText, type Unstorable } from './array-text.js';
import { Byte } from './byte.js';
import { IntRows } from './int-rows.js';
import { Flag, Kind } from './kind.js';
import { mayBeExpected, type Name, Names, unstorableRule } from './names.js';
import { Tokens, UnexpectedByte } from './tokens.js';
import { readUsualMembers } from './usual-members.js';
import { decodable, isUtf8, withoutBom } from './utf8.js';

export const MAX_DEPTH = 128;

/** The depth of the members of an element. The array itself has depth 1. */
const ELEMENT_DEPTH = 2;

/** With more names than this at one depth, the names are data such as ids. They will not come again, so they are forgotten. */
const MAX_NESTED_NAMES = 4096;

const MAX_EXPECTED_NAMES = 512;

/** The names of the elements of an earlier text. They are only a guess, so all readings can share them. */
let expectedNames: readonly string[] = [];

export interface Reading {
  readonly text: ArrayText;
  /** The values that are unsafe to store. Each element that has any is named at least once. */
  readonly unstorable: readonly Unstorable[];
  /** How many objects and arrays the text has. */
  readonly containers: number;
  /** About how many characters the numbers gain when they are written without exponents. */
  readonly growth: number;
}

/** Throws `etl_invalid_json` or `etl_batch_too_large`. Values that are unsafe to store are only reported, in the result. */
export function readArray(body: Uint8Array, maxElements = Infinity, arena?: Arena): Reading {
  const bytes = decodable(withoutBom(body));
  try {
    return new Reader(bytes, arena).read(maxElements);
  } catch (error) {
    // A body in another encoding is reported as that, even if the reader stopped at some other fault before it.
    if (!isUtf8(bytes)) throw refusal('etl_invalid_json', 'not_utf8');
    if (!(error instanceof UnexpectedByte)) throw error;
    const offset = error.offset + body.length - bytes.length;
    throw new EtlProblem('etl_invalid_json', { errors: [{ pointer: '', rule: 'syntax' }], offset, cause: error });
  }
}

/**
 * The path to the value being read, for the pointers of errors. At each depth it has an array's index, or the complement (~)
 * of a name's index. All readers can share it, since a reading runs to its end without waiting.
 */
const steps = new Int32Array(MAX_DEPTH + 1);

/** Each `read` method takes the offset at which a value starts and the depth of its container, and gives the offset after it. */
class Reader {
  private readonly tokens: Tokens;
  private readonly elements: IntRows;
  private readonly members: IntRows;
  private readonly longNumbers: IntRows;
  /** The names at each depth. Only one object of a depth is open at a time, so a name seen twice in it is a duplicate. */
  private readonly names: Names[] = [];
  private readonly unstorable: Unstorable[] = [];
  /** The elements with a member that could change a prototype. */
  private readonly poisoned: Unstorable[] = [];
  private repeatedName: string | undefined;
  private containers = 1;

  constructor(
    private readonly bytes: Uint8Array,
    arena: Arena | undefined,
  ) {
    this.tokens = new Tokens(bytes);
    this.elements = new IntRows(bytes.length, arena);
    this.members = new IntRows(bytes.length, arena);
    this.longNumbers = new IntRows(bytes.length, arena);
  }

  read(maxElements: number): Reading {
    const { bytes, tokens, elements, members, longNumbers } = this;
    const start = tokens.skipSpace(0);
    if (start === bytes.length) throw refusal('etl_invalid_json', 'empty_body');
    if (bytes[start] !== Byte.OpenArray) throw refusal('etl_invalid_json', 'not_an_array');
    const end = tokens.skipSpace(this.readElements(start, maxElements));
    if (end < bytes.length) throw new UnexpectedByte(end);
    // A repeated name is reported only now, so that a syntax error anywhere in the text is reported first.
    if (this.repeatedName !== undefined) throw refusal('etl_invalid_json', 'duplicate_member', this.repeatedName);

    const names = this.names[ELEMENT_DEPTH]?.texts ?? [];
    if (names !== expectedNames && names.length <= MAX_EXPECTED_NAMES && names.every(mayBeExpected))
      expectedNames = names;
    const { words, nonAsciiStrings, hasLongNumbers } = tokens;
    const layout = { source: bytes, words, names, elements, members, longNumbers, nonAsciiStrings, hasLongNumbers };
    return {
      text: new ArrayText(layout),
      unstorable: this.unstorable.concat(this.poisoned),
      containers: this.containers,
      growth: tokens.growth,
    };
  }

  private readElements(start: number, maxElements: number): number {
    const { bytes, elements, members, longNumbers } = this;
    let at = this.next(start + 1);
    if (bytes[at] === Byte.CloseArray) return at + 1;
    for (let separator = start; ; separator = at) {
      steps[1] = elements.count;
      at = this.next(this.readItem(this.next(separator + 1), 1));
      elements.add(separator + 1, at, members.count, longNumbers.count);
      if (bytes[at] === Byte.CloseArray) return at + 1;
      if (bytes[at] !== Byte.Comma) throw new UnexpectedByte(at);
      if (elements.count >= maxElements) throw new EtlProblem('etl_batch_too_large');
    }
  }

  private readValue(at: number, depth: number): number {
    const { tokens } = this;
    const byte = this.bytes[at] as number;
    if (byte === Byte.Quote) return tokens.readString(at);
    if (byte <= Byte.Nine) return tokens.readNumber(at);
    if (byte === Byte.LetterN) return tokens.readNull(at);
    return this.readOtherValue(at, depth);
  }

  /** The rarer values are read here, which keeps `readValue` small enough for V8 to inline. */
  private readOtherValue(at: number, depth: number): number {
    const { tokens } = this;
    const byte = this.bytes[at];
    if (byte === Byte.LetterT) return tokens.readWord(at, 'true', Kind.True);
    if (byte === Byte.LetterF) return tokens.readWord(at, 'false', Kind.False);
    if (byte !== Byte.OpenObject && byte !== Byte.OpenArray) throw new UnexpectedByte(at);
    if (depth === MAX_DEPTH) throw refusal('etl_invalid_json', 'too_deep', `/${steps[1]}`);
    this.containers++;
    const end = byte === Byte.OpenObject ? this.readMembers(at, depth + 1) : this.readItems(at, depth + 1);
    tokens.found = byte === Byte.OpenObject ? Kind.Object : Kind.Array;
    return end;
  }

  private readItem(start: number, depth: number): number {
    const end = this.readValue(start, depth);
    if (this.tokens.found >= Flag.Long) this.noteUnusual(start, end, depth, false);
    return end;
  }

  private readItems(start: number, depth: number): number {
    const { bytes } = this;
    let at = this.next(start + 1);
    if (bytes[at] === Byte.CloseArray) return at + 1;
    for (let index = 0; ; index++) {
      steps[depth] = index;
      at = this.next(this.readItem(at, depth));
      if (bytes[at] === Byte.CloseArray) return at + 1;
      if (bytes[at] !== Byte.Comma) throw new UnexpectedByte(at);
      at = this.next(at + 1);
    }
  }

  private readMembers(start: number, depth: number): number {
    const { bytes, tokens, members } = this;
    let at = this.next(start + 1);
    if (bytes[at] === Byte.CloseObject) return at + 1;
    const names = this.namesAt(depth);
    names.last = names.opening;
    // The first element cannot have usual members, since none comes before it. Asking anyway would do harm: after many
    // batches of one record, V8 would take the loop in `readUsualMembers` for rare code and not inline its calls.
    const mayHaveUsualMembers = depth === ELEMENT_DEPTH && this.elements.count > 0;
    for (;;) {
      if (mayHaveUsualMembers) {
        at = readUsualMembers(tokens, names, members, start, at);
        // A brace here means that the last member of the object was a usual one.
        if (bytes[at - 1] === Byte.CloseObject) return at;
      }
      if (bytes[at] !== Byte.Quote) at = tokens.find(Byte.Quote, at);
      const name = names.read(at);
      steps[depth] = ~name.index;
      if (name.seenIn === start || name.isSuspect) this.checkName(name, start, depth);
      name.seenIn = start;

      at += name.length;
      if (bytes[at] !== Byte.Colon) at = tokens.find(Byte.Colon, at);
      const valueStart = this.next(at + 1);
      at = this.readValue(valueStart, depth);
      if (depth === ELEMENT_DEPTH) members.add(valueStart, at, name.index, tokens.found);
      if (tokens.found >= Flag.Long) this.noteUnusual(valueStart, at, depth, depth === ELEMENT_DEPTH);

      if (bytes[at] !== Byte.Comma) {
        at = tokens.skipSpace(at);
        if (bytes[at] !== Byte.Comma) return tokens.find(Byte.CloseObject, at) + 1;
      }
      at++;
    }
  }

  /** The offset of the next byte that is not white space. */
  private next(at: number): number {
    return (this.bytes[at] as number) > Byte.Space ? at : this.tokens.skipSpace(at);
  }

  private namesAt(depth: number): Names {
    const known = this.names[depth];
    if (known && (depth === ELEMENT_DEPTH || known.all.length <= MAX_NESTED_NAMES)) return known;
    const names = new Names(this.tokens, depth === ELEMENT_DEPTH ? expectedNames : undefined);
    this.names[depth] = names;
    return names;
  }

  private checkName({ text, seenIn }: Name, objectStart: number, depth: number): void {
    if (seenIn === objectStart) this.repeatedName ??= this.pointerAt(depth);
    const rule = unstorableRule(text);
    if (rule) this.reportUnstorable(rule, depth);
    const index = steps[1] as number;
    const isPoison = text === '__proto__' || (text === 'prototype' && this.stepAt(depth - 1) === 'constructor');
    if (isPoison && this.poisoned.at(-1)?.index !== index) {
      this.poisoned.push({ index, pointer: `/${index}`, rule: 'prototype_member' });
    }
  }

  /** Notes a value that is unsafe to store, or a long number. With `hasRow`, the flags in `members` already show the number. */
  private noteUnusual(start: number, end: number, depth: number, hasRow: boolean): void {
    const { found } = this.tokens;
    if (found & Flag.Nul) this.reportUnstorable('nul_character', depth);
    else if (found & Flag.UnpairedSurrogate) this.reportUnstorable('unpaired_surrogate', depth);
    else if (found & Flag.TooLarge) this.reportUnstorable('number_too_large', depth);
    else if (!hasRow) this.longNumbers.add(start, end, 0, found);
  }

  private reportUnstorable(rule: string, depth: number): void {
    const index = steps[1] as number;
    // Once there are more errors than a refusal shows, one for each element is enough to skip that element.
    if (this.unstorable.length > MAX_INPUT_ERRORS && this.unstorable.at(-1)?.index === index) return;
    this.unstorable.push({ index, pointer: this.pointerAt(depth), rule });
  }

  private pointerAt(depth: number): string {
    return pointerTo(...Array.from({ length: depth }, (_, above) => this.stepAt(above + 1)));
  }

  private stepAt(depth: number): string | number {
    const step = steps[depth] as number;
    return step >= 0 ? step : ((this.names[depth] as Names).all[~step] as Name).text;
  }
}
