// The grammar of JSON's strings, numbers and words (RFC 8259), on bytes. Each method takes the offset at which its token
// starts, gives the offset after it, and leaves the token's kind and flags in `found`.
import { Byte } from './byte.js';
import { MAX_NUMBER_EXPONENT, MAX_NUMBER_LENGTH } from './decimal.js';
import { Flag, Kind } from './kind.js';
import { characterLength } from './utf8.js';

/** A number of at most this many characters, without an exponent, comes back from a double unchanged. */
const ALWAYS_EXACT_LENGTH = 15;

/** The four bytes of `null`, read as a little-endian integer. */
const NULL_BYTES = 0x6c6c756e;

const SHORT_ESCAPES = Array.from('"\\/bfnrt', (character) => character.charCodeAt(0));

export class UnexpectedByte extends SyntaxError {
  constructor(readonly offset: number) {
    super('The text is not JSON');
  }
}

const isDigit = (byte: number): boolean => byte >= Byte.Zero && byte <= Byte.Nine;

export class Tokens {
  /** The `Kind` and `Flag`s of the value that was read last. */
  found = 0;
  /** The sum of the exponents, without their signs: about how much longer the numbers are when written out. */
  growth = 0;
  /** How many strings with bytes above 127 were read. */
  nonAsciiStrings = 0;
  hasLongNumbers = false;
  readonly words: DataView;
  private readonly lastWordAt: number;

  constructor(readonly bytes: Uint8Array) {
    this.words = new DataView(bytes.buffer, bytes.byteOffset, bytes.length);
    this.lastWordAt = bytes.length - 4;
  }

  skipSpace(from: number): number {
    const { bytes } = this;
    for (let at = from; at < bytes.length; at++) {
      const byte = bytes[at];
      if (byte !== Byte.Space && byte !== Byte.Newline && byte !== Byte.Return && byte !== Byte.Tab) return at;
    }
    return bytes.length;
  }

  /** The offset of `mark`, which must come next but for white space. */
  find(mark: Byte, from: number): number {
    const at = this.skipSpace(from);
    if (this.bytes[at] !== mark) throw new UnexpectedByte(at);
    return at;
  }

  readString(start: number): number {
    this.found = Kind.String;
    const at = this.skipPlainText(start + 1);
    return this.bytes[at] === Byte.Quote ? at + 1 : this.readRestOfString(at);
  }

  readNumber(start: number): number {
    const { bytes } = this;
    let found: number = Kind.Number;
    let at = bytes[start] === Byte.Minus ? start + 1 : start;
    at = bytes[at] === Byte.Zero ? at + 1 : this.readDigits(at);
    if (bytes[at] === Byte.Dot) {
      found |= Flag.Fraction;
      at = this.readDigits(at + 1);
    }
    this.found = found;
    const hasExponent = ((bytes[at] as number) | Byte.LowerCaseBit) === Byte.LetterE;
    return hasExponent || at - start > ALWAYS_EXACT_LENGTH ? this.readRestOfLongNumber(start, at, hasExponent) : at;
  }

  readNull(start: number): number {
    if (start > this.lastWordAt || this.words.getInt32(start, true) !== NULL_BYTES)
      return this.readWord(start, 'null', Kind.Null);
    this.found = Kind.Null;
    return start + 4;
  }

  readWord(start: number, word: string, kind: Kind): number {
    for (let at = 1; at < word.length; at++) {
      if (this.bytes[start + at] !== word.charCodeAt(at)) throw new UnexpectedByte(start + at);
    }
    this.found = kind;
    return start + word.length;
  }

  /** Skips printable ASCII other than a quote or a backslash. Most of a batch is that, so it takes four bytes at once. */
  private skipPlainText(from: number): number {
    const { words, lastWordAt } = this;
    let at = from;
    for (; at <= lastWordAt; at += 4) {
      const word = words.getInt32(at, true);
      // A subtraction sets the top bit of a byte that is too small for it. The XOR with 2 turns a quote into 0x20, so the
      // first one finds quotes and control characters. The second finds backslashes, and `word` bytes above 127.
      const stops = (((word ^ 0x02020202) - 0x21212121) | ((word ^ 0x5c5c5c5c) - 0x01010101) | word) & 0x80808080;
      if (stops !== 0) return at + ((31 - Math.clz32(stops & -stops)) >> 3);
    }
    return at;
  }

  private readRestOfString(from: number): number {
    const { bytes } = this;
    for (let at = from; ; ) {
      const byte = at < bytes.length ? (bytes[at] as number) : 0;
      if (byte === Byte.Quote) return at + 1;
      if (byte < Byte.Space) throw new UnexpectedByte(at);
      if (byte === Byte.Backslash) at = this.readEscape(at);
      else if (byte < 0x80) at = this.skipPlainText(at + 1);
      else {
        const length = characterLength(bytes, at);
        if (length === 0) throw new UnexpectedByte(at);
        if (!(this.found & Flag.NonAscii)) this.nonAsciiStrings++;
        this.found |= Flag.NonAscii;
        at += length;
      }
    }
  }

  private readEscape(start: number): number {
    const { bytes } = this;
    this.found |= Kind.EscapedString;
    if (bytes[start + 1] !== Byte.LetterU) {
      if (!SHORT_ESCAPES.includes(bytes[start + 1] as number)) throw new UnexpectedByte(start + 1);
      return start + 2;
    }
    const unit = this.readHex(start + 2);
    const end = start + 6;
    if (unit === 0) this.found |= Flag.Nul;
    if (unit < 0xd800 || unit > 0xdfff) return end;
    const mayBePair = unit < 0xdc00 && bytes[end] === Byte.Backslash && bytes[end + 1] === Byte.LetterU;
    if (mayBePair && (this.readHex(end + 2) & 0xfc00) === 0xdc00) return end + 6;
    this.found |= Flag.UnpairedSurrogate;
    return end;
  }

  /** The value of four hex digits. */
  private readHex(start: number): number {
    let value = 0;
    for (let at = start; at < start + 4; at++) {
      const byte = this.bytes[at] as number;
      const letter = byte | Byte.LowerCaseBit;
      if (isDigit(byte)) value = value * 16 + byte - Byte.Zero;
      else if (letter >= Byte.LetterA && letter <= Byte.LetterF) value = value * 16 + letter - Byte.LetterA + 10;
      else throw new UnexpectedByte(at);
    }
    return value;
  }

  private readDigits(start: number): number {
    const { bytes } = this;
    let at = start;
    while (isDigit(bytes[at] as number)) at++;
    if (at === start) throw new UnexpectedByte(at);
    return at;
  }

  private readRestOfLongNumber(start: number, from: number, hasExponent: boolean): number {
    const { bytes } = this;
    let end = from;
    let power = 0;
    if (hasExponent) {
      const digitsAt = bytes[from + 1] === Byte.Plus || bytes[from + 1] === Byte.Minus ? from + 2 : from + 1;
      end = this.readDigits(digitsAt);
      for (let at = digitsAt; at < end; at++) power = power * 10 + (bytes[at] as number) - Byte.Zero;
    }
    this.hasLongNumbers = true;
    this.found |= hasExponent ? Flag.Long | Flag.Exponent : Flag.Long;
    if (power > MAX_NUMBER_EXPONENT || end - start > MAX_NUMBER_LENGTH) this.found |= Flag.TooLarge;
    // A number with a larger exponent makes its record invalid. Counting it here would refuse the whole batch as too large.
    if (power <= MAX_NUMBER_EXPONENT) this.growth += power;
    return end;
  }
}
