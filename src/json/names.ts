// Finds member names without decoding them. Most objects repeat the names of the one before, so the first guess is the name
// that followed the previous name last time. Where members are missing or in another order, a hash of the bytes gives a
// second guess. Only if both are wrong is the name decoded and looked up by its text. The first object has none before it,
// so its names are compared with those of an earlier text.
import { Byte } from './byte.js';
import type { Tokens } from './tokens.js';
import { decode } from './utf8.js';

const HASH_BITS = 12;

/**
 * Gives the likely index of a name for a hash of its bytes. All readings share this table. That is safe, because each guess
 * is compared with the text, and a wrong one only costs time.
 */
const guesses = new Int32Array(2 ** HASH_BITS + 1);

export class Name {
  /** Where the name stands in the text, quotes included, so that another name can be compared with these bytes. */
  start = 0;
  length = 0;
  /** The name that came after it last time. */
  next: Name = this;
  /** The offset at which the last object with this name starts. */
  seenIn = -1;

  constructor(
    readonly text: string,
    readonly index: number,
    /** Whether the reader must look closer, because the name cannot be stored or could change a prototype. */
    readonly isSuspect = false,
  ) {}

  /** Whether the same name, in the same spelling, stands at `at`. A name at the very end of the text may be missed. */
  isAt(words: DataView, at: number, lastWordAt: number): boolean {
    const { start, length } = this;
    if (length === 0 || at + length > lastWordAt) return false;
    if (length < 8) {
      // A name of under four bytes is compared together with what follows it, which is nearly always the colon.
      const last = Math.max(length - 4, 0);
      return (
        words.getInt32(at, true) === words.getInt32(start, true) &&
        words.getInt32(at + last, true) === words.getInt32(start + last, true)
      );
    }
    // A double is the quickest way to read eight bytes. Only the two zeros are equal with different bytes, and no name has
    // those. A NaN is not equal to itself, which only costs a look-up.
    const last = length - 8;
    for (let offset = 0; offset < last; offset += 8) {
      if (words.getFloat64(at + offset, true) !== words.getFloat64(start + offset, true)) return false;
    }
    return words.getFloat64(at + last, true) === words.getFloat64(start + last, true);
  }
}

const isSuspect = (text: string): boolean =>
  text === '__proto__' || text === 'prototype' || unstorableRule(text) !== undefined;

/** Why PostgreSQL cannot hold a text, if it cannot. */
export function unstorableRule(text: string): string | undefined {
  if (text.includes('\0')) return 'nul_character';
  return text.isWellFormed() ? undefined : 'unpaired_surrogate';
}

/** Whether a name is short and harmless, and its characters are just the bytes between its quotes. */
export const mayBeExpected = (text: string): boolean => /^[ !#-[\]-~]{1,64}$/.test(text) && !isSuspect(text);

/** The distinct member names of the objects at one depth of a text. */
export class Names {
  readonly all: Name[] = [];
  /** This is no real name. Its `next` is the guess for the first member of an object. */
  readonly opening = new Name('', -1);
  /** The name that was read last, whose `next` is the guess for the coming one. */
  last = this.opening;
  private byText: Map<string, Name> | undefined;

  /** `expected` has the names that are likely to come, in their order. They must be distinct, and pass `mayBeExpected`. */
  constructor(
    private readonly tokens: Tokens,
    private expected: readonly string[] = [],
  ) {}

  /** The names in the order of their first use. If they were just as expected, this is that very array. */
  get texts(): readonly string[] {
    return this.all.length === this.expected.length ? this.expected : this.all.map(({ text }) => text);
  }

  /** Reads the name whose opening quote is at `start`. Its `length` then tells where it ends. */
  read(start: number): Name {
    const { tokens, last } = this;
    if (!last.next.isAt(tokens.words, start, tokens.lastWordAt))
      last.next = this.takeExpected(start) ?? this.find(start, tokens.readString(start));
    this.last = last.next;
    return this.last;
  }

  private takeExpected(start: number): Name | undefined {
    const { all, expected } = this;
    const { bytes } = this.tokens;
    if (all.length >= expected.length) return undefined;
    const text = expected[all.length] as string;
    if (bytes[start + text.length + 1] !== Byte.Quote) return undefined;
    for (let at = 0; at < text.length; at++) if (bytes[start + 1 + at] !== text.charCodeAt(at)) return undefined;
    const name = new Name(text, all.length);
    name.start = start;
    name.length = text.length + 2;
    all.push(name);
    return name;
  }

  private find(start: number, end: number): Name {
    const { bytes } = this.tokens;
    let hash = 0;
    for (let at = start + 1; at < end; at++) hash = Math.imul(hash ^ (bytes[at] as number), 0x9e3779b1);
    const slot = hash >>> (32 - HASH_BITS);
    const guess = this.guessAt(slot, start) ?? this.guessAt(slot + 1, start);
    if (guess) return guess;

    const spelling = decode(bytes, start + 1, end - 1);
    const text: string = spelling.includes('\\') ? JSON.parse(`"${spelling}"`) : spelling;
    // The expected names are entered only now, since most texts never get here.
    this.byText ??= new Map();
    for (let at = this.byText.size; at < this.all.length; at++) {
      const taken = this.all[at] as Name;
      this.byText.set(taken.text, taken);
    }
    let name = this.byText.get(text);
    if (!name) {
      this.expected = [];
      name = new Name(text, this.all.length, isSuspect(text));
      this.all.push(name);
      this.byText.set(text, name);
    }
    name.start = start;
    name.length = end - start;
    guesses[slot + 1] = guesses[slot] as number;
    guesses[slot] = name.index;
    return name;
  }

  private guessAt(slot: number, start: number): Name | undefined {
    const index = guesses[slot] as number;
    const name = index < this.all.length ? this.all[index] : undefined;
    return name?.isAt(this.tokens.words, start, this.tokens.lastWordAt) ? name : undefined;
  }
}
