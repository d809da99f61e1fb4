// Builds the objects of a text in which every element has the same names in the same order, as the rows of a table do.
// `JSON.parse` would read each name again for each element. Here each object is a copy of a blank one, and its values are
// taken from where the reader has found them, which takes about half the time.
import type { ArrayText } from './array-text.js';
import { Byte } from './byte.js';
import { POWERS_OF_TEN } from './decimal.js';
import type { JsonObject, JsonValue } from './exact-number.js';
import { Flag, Kind } from './kind.js';
import { decodeAsLatin1 } from './utf8.js';

/** With fewer elements, the blank object costs more than it saves. */
const MIN_ELEMENTS = 4;

const MAX_NAMES = 512;

/** A value that is not simple is parsed by itself, which is slow. So at most this share of the members may be such. */
const MAX_OTHER_SHARE = 1 / 12;

/**
 * Strings are cut from a piece of the text of this length. A string that the host keeps may keep its piece in memory too,
 * so the piece must not be the whole text.
 */
const PIECE_BYTES = 1024;

/** Whether a value is `null`, a boolean, a short number, or an ASCII string without escapes. */
const isSimple = (flags: number): boolean => (flags & ~Flag.Fraction) <= Kind.String;

/** Gives `undefined` if the elements are not uniform, or if `JSON.parse` would be as quick. */
export function buildUniformObjects(text: ArrayText): JsonObject[] | undefined {
  if (!decodeAsLatin1 || !isWorthBuilding(text)) return undefined;
  const { names, source } = text;
  const blank = blankWith(names);
  if (!blank) return undefined;
  const objects: JsonObject[] = [];
  let piece = '';
  let pieceStart = 0;
  for (let position = 0; position < text.count; position++) {
    const object = { ...blank };
    for (let place = 0, member = text.firstMember(position); place < names.length; place++, member++) {
      const flags = text.flagsOf(member);
      if (flags === Kind.Null) continue;
      const start = text.startOf(member);
      const end = text.endOf(member);
      let value: JsonValue;
      if (flags === Kind.String) {
        if (start < pieceStart || end > pieceStart + piece.length) {
          pieceStart = start;
          piece = decodeAsLatin1(source, start, Math.max(end, start + PIECE_BYTES));
        }
        value = piece.slice(start + 1 - pieceStart, end - 1 - pieceStart);
      } else if (!isSimple(flags)) value = text.valueAt(position, member);
      else value = flags <= Kind.True ? flags === Kind.True : shortNumber(source, start, end);
      object[names[place] as string] = value;
    }
    objects.push(object);
  }
  return objects;
}

/** A cache. The reader gives the same array of names for as long as one text has the names of the text before. */
const blanksByNames = new WeakMap<readonly string[], JsonObject>();

/** Gives `undefined` where V8 would be slow to copy the object: if it is very wide, or has a name such as `2026`. */
function blankWith(names: readonly string[]): JsonObject | undefined {
  const known = blanksByNames.get(names);
  if (known || names.length > MAX_NAMES || names.some((name) => /^\d+$/.test(name))) return known;
  const blank = Object.fromEntries(names.map((name) => [name, null]));
  blanksByNames.set(names, blank);
  return blank;
}

function isWorthBuilding(text: ArrayText): boolean {
  const { count } = text;
  const width = text.names.length;
  if (count < MIN_ELEMENTS || width === 0) return false;
  let others = 0;
  for (let position = 0; position < count; position++) {
    const first = text.firstMember(position);
    if (text.endMember(position) - first !== width) return false;
    for (let place = 0; place < width; place++) {
      if (text.nameOf(first + place) !== place) return false;
      if (!isSimple(text.flagsOf(first + place))) others++;
    }
  }
  return others <= MAX_OTHER_SHARE * count * width;
}

/** The value of a number that has no exponent and at most 15 characters. */
function shortNumber(bytes: Uint8Array, start: number, end: number): number {
  const first = bytes[start] === Byte.Minus ? start + 1 : start;
  let digits = 0;
  let places = 0;
  for (let at = first; at < end; at++) {
    const byte = bytes[at] as number;
    if (byte === Byte.Dot) places = end - at - 1;
    else digits = digits * 10 + (byte - Byte.Zero);
  }
  const size = places === 0 ? digits : digits / (POWERS_OF_TEN[places] as number);
  return first === start ? size : -size;
}
