// Builds the objects of a batch in which every record has the same names in the same order, as the rows of a table do.
// `JSON.parse` would read each name again for each record. Here the values are taken from where the reader has found them.
import type { ArrayText } from '../json/array-text.js';
import { Byte } from '../json/byte.js';
import { POWERS_OF_TEN } from '../json/decimal.js';
import type { JsonObject, JsonValue } from '../json/exact-number.js';
import { Flag, Kind } from '../json/kind.js';

/** With fewer records, `JSON.parse` is as quick. */
const MIN_RECORDS = 4;

/** A value that is not simple is parsed by itself, which is slow. So at most this share of the members may be such. */
const MAX_OTHER_SHARE = 1 / 12;

/**
 * To cut a string from a longer one is much quicker than to decode it, but V8 may then keep the longer one in memory for as
 * long as the host keeps the cut. So the longer one holds only the short strings of one member, from this many records.
 */
const RECORDS_AT_ONCE = 32;
const MAX_SHORT_BYTES = 128;

/** Strings are copied four bytes at a time, so the last one may take three more. */
const scratch = Buffer.alloc(RECORDS_AT_ONCE * MAX_SHORT_BYTES + 3);
const scratchWords = new DataView(scratch.buffer, scratch.byteOffset);

/** Gives `undefined` if the records are not uniform, or if `JSON.parse` would be as quick. */
export function buildUniformObjects(text: ArrayText): JsonObject[] | undefined {
  const { names, count } = text;
  // To assign to a name that every object inherits, such as `__proto__`, may not make a member.
  if (count < MIN_RECORDS || names.some((name) => name in Object.prototype)) return undefined;
  if (!isUniformAndSimple(text)) return undefined;
  // V8 would turn an object that gets many members one by one into a slow dictionary, unless another has that shape already.
  const objects: JsonObject[] = [Object.fromEntries(names.map((name) => [name, null]))];
  while (objects.length < count) objects.push({});
  for (let from = 0; from < count; from += RECORDS_AT_ONCE) {
    const to = Math.min(from + RECORDS_AT_ONCE, count);
    for (let place = 0; place < names.length; place++) fillMember(objects, text, place, from, to);
  }
  return objects;
}

/** Whether a value is `null`, a boolean, a short number, or an ASCII string without escapes. */
const isSimple = (flags: number): boolean => (flags & ~Flag.Fraction) <= Kind.String;

function isUniformAndSimple(text: ArrayText): boolean {
  const { count } = text;
  const width = text.names.length;
  let others = 0;
  for (let position = 0; position < count; position++) {
    const first = text.firstMember(position);
    if (text.endMember(position) - first !== width) return false;
    for (let place = 0; place < width; place++) {
      if (text.nameOf(first + place) !== place) return false;
      if (!isSimple(text.flagsOf(first + place))) others++;
    }
  }
  // An element without members may be something other than an object.
  return width > 0 && others <= MAX_OTHER_SHARE * count * width;
}

/** Gives the member at `place` to the objects from position `from` up to, but without, `to`. */
function fillMember(objects: JsonObject[], text: ArrayText, place: number, from: number, to: number): void {
  const name = text.names[place] as string;
  const strings = joinShortStrings(text, place, from, to);
  let cutAt = 0;
  for (let position = from; position < to; position++) {
    const member = text.firstMember(position) + place;
    const flags = text.flagsOf(member);
    const length = shortLength(text, member);
    let value: JsonValue;
    if (length >= 0) {
      value = strings.slice(cutAt, cutAt + length);
      cutAt += length;
    } else if (flags === Kind.Null) value = null;
    else if (flags === Kind.True || flags === Kind.False) value = flags === Kind.True;
    else if ((flags & ~Flag.Fraction) === Kind.Number) value = shortNumber(text, member);
    else value = text.valueAt(position, member);
    (objects[position] as JsonObject)[name] = value;
  }
}

/** The length of a short ASCII string without escapes, or -1 for any other value. */
function shortLength(text: ArrayText, member: number): number {
  const length = text.endOf(member) - text.startOf(member) - '""'.length;
  return text.flagsOf(member) === Kind.String && length <= MAX_SHORT_BYTES ? length : -1;
}

function joinShortStrings(text: ArrayText, place: number, from: number, to: number): string {
  let size = 0;
  for (let position = from; position < to; position++) {
    const member = text.firstMember(position) + place;
    const length = shortLength(text, member);
    if (length < 0) continue;
    // At least `"}]` follows a member's string, so no read goes past the end of the text.
    for (let done = 0, start = text.startOf(member) + 1; done < length; done += 4)
      scratchWords.setInt32(size + done, text.words.getInt32(start + done, true), true);
    size += length;
  }
  return size === 0 ? '' : scratch.toString('latin1', 0, size);
}

/**
 * The value of a number that has no exponent and at most 15 characters. A double holds both its digits and the power of ten
 * exactly, so the one division rounds just as `Number` does.
 */
function shortNumber(text: ArrayText, member: number): number {
  const { source } = text;
  const start = text.startOf(member);
  const end = text.endOf(member);
  const first = source[start] === Byte.Minus ? start + 1 : start;
  let digits = 0;
  let places = 0;
  for (let at = first; at < end; at++) {
    const byte = source[at] as number;
    if (byte === Byte.Dot) places = end - at - 1;
    else digits = digits * 10 + (byte - Byte.Zero);
  }
  const size = places === 0 ? digits : digits / (POWERS_OF_TEN[places] as number);
  return first === start ? size : -size;
}
