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
 * To `slice` a string is much quicker than to decode one. But for as long as the host keeps a slice, V8 may keep the whole
 * string that it came from. So `joinShortStrings` joins only the strings of one member, in a run of this many records.
 */
const RUN_LENGTH = 32;
const MAX_SHORT_BYTES = 128;

const scratch = Buffer.alloc(RUN_LENGTH * MAX_SHORT_BYTES);
const scratchWords = new DataView(scratch.buffer, scratch.byteOffset);
/** For each record of the run, where its string ends in what `joinShortStrings` last gave, or -1 if it is not there. */
const joinedEnds = new Int32Array(RUN_LENGTH);

/** Consecutive records, whose objects are filled together. */
interface Run {
  /** The position of the first. */
  readonly from: number;
  readonly objects: readonly JsonObject[];
  readonly firstMembers: readonly number[];
}

/** Gives `undefined` if the records are not uniform, or if `JSON.parse` would be as quick. */
export function buildUniformObjects(text: ArrayText): JsonObject[] | undefined {
  const { names, count } = text;
  // To assign to a name that every object inherits, such as `__proto__`, may not make a member.
  if (count < MIN_RECORDS || names.some((name) => name in Object.prototype)) return undefined;
  if (!isUniformAndSimple(text)) return undefined;
  // The first object is made whole, so that V8 knows the shape. Otherwise it would turn each of the others, which get their
  // members one by one, into a slow dictionary.
  const all: JsonObject[] = [Object.fromEntries(names.map((name) => [name, null]))];
  while (all.length < count) all.push({});
  for (let from = 0; from < count; from += RUN_LENGTH) {
    const objects = all.slice(from, from + RUN_LENGTH);
    const run = { from, objects, firstMembers: objects.map((_, row) => text.firstMember(from + row)) };
    for (let place = 0; place < names.length; place++) fillMember(text, run, place);
  }
  return all;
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

/** Gives each object of the run its member at `place`. */
function fillMember(text: ArrayText, { from, objects, firstMembers }: Run, place: number): void {
  const name = text.names[place] as string;
  const joined = joinShortStrings(text, firstMembers, place);
  for (let row = 0, start = 0; row < objects.length; row++) {
    const end = joinedEnds[row] as number;
    let value: JsonValue;
    if (end >= 0) {
      value = joined.slice(start, end);
      start = end;
    } else value = otherValue(text, from + row, (firstMembers[row] as number) + place);
    (objects[row] as JsonObject)[name] = value;
  }
}

/** Joins the values at `place` that are short ASCII strings without escapes, and sets `joinedEnds`. */
function joinShortStrings(text: ArrayText, firstMembers: readonly number[], place: number): string {
  const [source, target] = [text.words, scratchWords];
  let size = 0;
  for (let row = 0; row < firstMembers.length; row++) {
    const member = (firstMembers[row] as number) + place;
    joinedEnds[row] = -1;
    if (text.flagsOf(member) !== Kind.String) continue;
    const start = text.startOf(member) + 1;
    const length = text.endOf(member) - 1 - start;
    if (length > MAX_SHORT_BYTES) continue;
    // This copies four bytes at a time. At least `"}]` follows a member's string, so no read goes past the end of the text.
    for (let done = 0; done < length; done += 4)
      target.setInt32(size + done, source.getInt32(start + done, true), true);
    size += length;
    joinedEnds[row] = size;
  }
  return size === 0 ? '' : scratch.toString('latin1', 0, size);
}

function otherValue(text: ArrayText, position: number, member: number): JsonValue {
  const flags = text.flagsOf(member);
  if (flags === Kind.Null) return null;
  if (flags === Kind.True || flags === Kind.False) return flags === Kind.True;
  return (flags & ~Flag.Fraction) === Kind.Number ? shortNumber(text, member) : text.valueAt(position, member);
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
