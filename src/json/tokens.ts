// The grammar of JSON's strings, numbers and words (RFC 8259), on bytes. Each method takes the offset at which its token
// starts, gives the offset after it, and leaves the token's kind and flags in `found`.
import { Byte } from './byte.js';
import { MAX_NUMBER_EXPONENT, MAX_NUMBER_LENGTH } from './decimal.js';
import { Flag, Kind } from './kind.js';
import { ALWAYS_EXACT_LENGTH, isDigit, isNull, skipDigits, skipInteger, skipPlainText } from './plain-tokens.js';
import { characterLength } from './utf8.js';

const SHORT_ESCAPES = Array.from('"\\/bfnrt', (character) => character.charCodeAt(0));

export class UnexpectedByte extends SyntaxError {
  constructor(readonly offset: number) {
    super('The text is not JSON');
  }
}

/** Takes the result of `skipDigits` or `skipInteger`, and throws if that found no digit. */
function requireDigits(end: number): number {
  if (end < 0) throw new UnexpectedByte(~end);
  return end;
}

export class Tokens {
  /** The `Kind` and `Flag`s of the value that was read last. */
  found = 0;
  /** The sum of the exponents, without their signs: about how much longer the numbers are when written out. */
  growth = 0;
  /** How many strings with bytes above 127 were read. */
  nonAsciiStrings = 0;
  hasLongNumbers = false;
  readonly words: DataView;
  readonly lastWordAt: number;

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
    const at = skipPlainText(this.words, start + 1, this.lastWordAt);
    return this.bytes[at] === Byte.Quote ? at + 1 : this.readRestOfString(at);
  }

  readNumber(start: number): number {
    const { bytes } = this;
    let found: number = Kind.Number;
    let at = requireDigits(skipInteger(bytes, start));
    if (bytes[at] === Byte.Dot) {
      found |= Flag.Fraction;
      at = requireDigits(skipDigits(bytes, at + 1));
    }
    this.found = found;
    const hasExponent = ((bytes[at] as number) | Byte.LowerCaseBit) === Byte.LetterE;
    return hasExponent || at - start > ALWAYS_EXACT_LENGTH ? this.readRestOfLongNumber(start, at, hasExponent) : at;
  }

  readNull(start: number): number {
    if (!isNull(this.words, start, this.lastWordAt)) return this.readWord(start, 'null', Kind.Null);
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

  private readRestOfString(from: number): number {
    const { bytes } = this;
    for (let at = from; ; ) {
      const byte = at < bytes.length ? (bytes[at] as number) : 0;
      if (byte === Byte.Quote) return at + 1;
      if (byte < Byte.Space) throw new UnexpectedByte(at);
      if (byte === Byte.Backslash) at = this.readEscape(at);
      else if (byte < 0x80) at = skipPlainText(this.words, at + 1, this.lastWordAt);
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

  private readRestOfLongNumber(start: number, from: number, hasExponent: boolean): number {
    const { bytes } = this;
    let end = from;
    let power = 0;
    if (hasExponent) {
      const digitsAt = bytes[from + 1] === Byte.Plus || bytes[from + 1] === Byte.Minus ? from + 2 : from + 1;
      end = requireDigits(skipDigits(bytes, digitsAt));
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
