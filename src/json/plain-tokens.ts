// The parts of JSON's grammar (RFC 8259) that most tokens consist of. Each `skip` function takes the offset at which its
// part starts, and gives the offset after it. Nothing here throws or keeps any state, so that usual-members.ts can use it as
// well as tokens.ts. `lastWordAt` is the last offset at which `words` has four bytes.
import { Byte } from './byte.js';

/** A number of at most this many characters, without an exponent, comes back from a double unchanged. */
export const ALWAYS_EXACT_LENGTH = 15;

/** The four bytes of `null`, read as a little-endian integer. */
const NULL_BYTES = 0x6c6c756e;

export const isDigit = (byte: number): boolean => byte >= Byte.Zero && byte <= Byte.Nine;

export const isNull = (words: DataView, at: number, lastWordAt: number): boolean =>
  at <= lastWordAt && words.getInt32(at, true) === NULL_BYTES;

/** Skips printable ASCII other than a quote or a backslash. Most of a batch is that, so it takes four bytes at once. */
export function skipPlainText(words: DataView, from: number, lastWordAt: number): number {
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

/** If there is no digit at `from`, this gives the complement (~) of that offset, which is negative. */
export function skipDigits(bytes: Uint8Array, from: number): number {
  let at = from;
  while (isDigit(bytes[at] as number)) at++;
  return at === from ? ~from : at;
}

/** Skips the sign and the whole part of a number. It reports a missing digit as `skipDigits` does. */
export function skipInteger(bytes: Uint8Array, from: number): number {
  const at = bytes[from] === Byte.Minus ? from + 1 : from;
  return bytes[at] === Byte.Zero ? at + 1 : skipDigits(bytes, at);
}
