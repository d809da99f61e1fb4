// Nearly every member of a batch is a usual one. It has the name that followed the previous name last time, and its value is
// null, a short number without an exponent, or a string of ASCII without escapes. The loop here reads such members much faster
// than the reader's own, because it has no call that V8 cannot inline. It refuses nothing: it stops before any other member,
// and leaves that one to the reader.
import { Byte } from './byte.js';
import { type IntRows, ROW_WIDTH } from './int-rows.js';
import { Flag, Kind } from './kind.js';
import type { Names } from './names.js';
import { ALWAYS_EXACT_LENGTH, isNull, skipDigits, skipInteger, skipPlainText } from './plain-tokens.js';
import type { Tokens } from './tokens.js';

/**
 * Reads the usual members that start at `from`, in the object that starts at `objectStart`. It gives the offset after the comma
 * or the closing brace behind the last of them, or `from` if there are none. Each gets a row in `rows`, as long as that has room.
 */
export function readUsualMembers(
  { bytes, words, lastWordAt }: Tokens,
  names: Names,
  rows: IntRows,
  objectStart: number,
  from: number,
): number {
  const { cells } = rows;
  let cell = rows.count * ROW_WIDTH;
  let previous = names.last;
  let end = from;
  while (cell < cells.length) {
    // Many programs print one space after each comma and colon.
    let at = bytes[end] === Byte.Space ? end + 1 : end;
    const name = previous.next;
    if (!name.isAt(words, at, lastWordAt) || name.seenIn === objectStart || name.isSuspect) break;
    at += name.length;
    if (bytes[at++] !== Byte.Colon) break;
    let byte = bytes[at] as number;
    if (byte === Byte.Space) byte = bytes[++at] as number;

    const start = at;
    let found: number;
    if (byte === Byte.Quote) {
      at = skipPlainText(words, at + 1, lastWordAt);
      if (bytes[at++] !== Byte.Quote) break;
      found = Kind.String;
    } else if (byte <= Byte.Nine) {
      at = skipInteger(bytes, at);
      found = Kind.Number;
      if (at >= 0 && bytes[at] === Byte.Dot) {
        at = skipDigits(bytes, at + 1);
        found |= Flag.Fraction;
      }
      if (at < 0 || at - start > ALWAYS_EXACT_LENGTH) break;
    } else if (isNull(words, at, lastWordAt)) {
      at += 4;
      found = Kind.Null;
    } else break;

    byte = bytes[at] as number;
    if (byte !== Byte.Comma && byte !== Byte.CloseObject) break;
    cells[cell++] = start;
    cells[cell++] = at;
    cells[cell++] = name.index;
    cells[cell++] = found;
    name.seenIn = objectStart;
    previous = name;
    end = at + 1;
    if (byte === Byte.CloseObject) break;
  }
  rows.count = cell / ROW_WIDTH;
  names.last = previous;
  return end;
}
