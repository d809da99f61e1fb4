// Most values are sent in a plain form, which PostgreSQL reads exactly as it stands. This file recognises those from their
// bytes, without making a string. It never refuses anything: every other value goes to the column's converter.
import { Byte } from '../../json/byte.js';
import { Flag, Kind } from '../../json/kind.js';
import type { ColumnType } from '../catalog/describe.js';
import { freeLength } from './convert.js';
import { MODIFIER_HEADER, precisionAndScale, type Reading } from './misfit.js';

export enum Syntax {
  None,
  Text,
  Decimal,
  Boolean,
  Uuid,
  Date,
  Timestamp,
  Timestamptz,
  Json,
}

/** Which values of a column are plain. */
export interface PlainForm {
  readonly syntax: Syntax;
  /** The most bytes of a text, or the most digits before a decimal point. */
  readonly maxLength: number;
  /** The most digits after the point of a number or of seconds. */
  readonly maxPlaces: number;
  readonly takesDoubles: boolean;
}

export const NOTHING_PLAIN: PlainForm = { syntax: Syntax.None, maxLength: 0, maxPlaces: 0, takesDoubles: false };

/** What `readPlain` gives for a value that is plain, but has no number that a double holds exactly. */
const NO_NUMBER = Infinity;
const NOT_PLAIN = Number.NaN;

const MICROSECOND_PLACES = 6;
const EXACT_DIGITS = 15;
const POWERS_OF_TEN = Array.from({ length: EXACT_DIGITS + 1 }, (_, power) => Number(`1e${power}`));

export function plainFormOf(type: ColumnType, { isKey }: Reading): PlainForm {
  const form = (syntax: Syntax, maxLength = 0, maxPlaces = 0): PlainForm => ({
    syntax,
    maxLength,
    maxPlaces,
    takesDoubles: type.scalar === 'float8',
  });
  const { scalar, modifier } = type;
  const places = modifier < 0 ? MICROSECOND_PLACES : modifier;
  if (freeLength(type) >= 0) return form(Syntax.Text, freeLength(type));
  switch (type.isArray ? '' : scalar) {
    case 'int2':
      return form(Syntax.Decimal, 4);
    case 'int4':
      return form(Syntax.Decimal, 9);
    case 'int8':
      return form(Syntax.Decimal, 18);
    case 'numeric': {
      const [precision, scale] = modifier < MODIFIER_HEADER ? [200, 100] : precisionAndScale(modifier);
      return scale < 0 ? NOTHING_PLAIN : form(Syntax.Decimal, Math.min(precision - scale, 100), Math.min(scale, 100));
    }
    // A float holds every whole number of so many digits, and rounds a fraction, which it may not do to a key.
    case 'float4':
      return form(Syntax.Decimal, 7, isKey ? 0 : 30);
    case 'float8':
      return form(Syntax.Decimal, EXACT_DIGITS, isKey ? 0 : 100);
    case 'bool':
      return form(Syntax.Boolean);
    case 'uuid':
      return form(Syntax.Uuid);
    case 'date':
      return form(Syntax.Date);
    case 'timestamp':
      return form(Syntax.Timestamp, 0, places);
    case 'timestamptz':
      return form(Syntax.Timestamptz, 0, places);
    case 'json':
    case 'jsonb':
      return form(Syntax.Json);
    default:
      return NOTHING_PLAIN;
  }
}

/** How many bytes to leave out at each end of a value: the quotes of a string, unless the column takes JSON. */
export const quotesOf = ({ syntax }: PlainForm, flags: number): number =>
  Number((flags & Flag.KindBits) === Kind.String && syntax !== Syntax.Json);

/**
 * Reads a value that is not null, from `start` to `end` without its quotes. Gives NaN unless it is plain. Otherwise it gives
 * the number that PostgreSQL keeps for it, which for a date is days and for a time microseconds since 2000, or `NO_NUMBER`.
 */
export function readPlain(form: PlainForm, flags: number, bytes: Uint8Array, start: number, end: number): number {
  const kind = flags & Flag.KindBits;
  if (kind === Kind.EscapedString) return NOT_PLAIN;
  switch (form.syntax) {
    case Syntax.Text:
      return kind <= Kind.String && end - start <= form.maxLength ? NO_NUMBER : NOT_PLAIN;
    case Syntax.Decimal:
      return readDecimal(form, bytes, start, end);
    case Syntax.Boolean:
      return kind === Kind.True || kind === Kind.False ? NO_NUMBER : NOT_PLAIN;
    case Syntax.Uuid:
      return kind === Kind.String && isUuid(bytes, start, end) ? NO_NUMBER : NOT_PLAIN;
    case Syntax.Date:
      return end - start === DATE_LENGTH ? readDate(bytes, start) : NOT_PLAIN;
    case Syntax.Timestamp:
    case Syntax.Timestamptz:
      return readTimestamp(form, bytes, start, end);
    case Syntax.Json:
      return NO_NUMBER;
    default:
      return NOT_PLAIN;
  }
}

/** Whether a number of an object is plain: it is not too large, and either it is whole or its column is a `float8`. */
export function isPlainNumber({ syntax, maxLength, takesDoubles }: PlainForm, value: number): boolean {
  if (syntax !== Syntax.Decimal || !(Math.abs(value) < (POWERS_OF_TEN[Math.min(maxLength, EXACT_DIGITS)] ?? 0)))
    return false;
  return takesDoubles || Number.isInteger(value);
}

const isDigit = (byte: number): boolean => byte >= Byte.Zero && byte <= Byte.Nine;

/** JSON's syntax for a number, without an exponent. */
function readDecimal({ maxLength, maxPlaces }: PlainForm, bytes: Uint8Array, start: number, end: number): number {
  const first = bytes[start] === Byte.Minus ? start + 1 : start;
  let point = end;
  let digits = 0;
  for (let at = first; at < end; at++) {
    const byte = bytes[at] as number;
    if (isDigit(byte)) digits = digits * 10 + (byte - Byte.Zero);
    else if (byte === Byte.Dot && point === end && at < end - 1) point = at;
    else return NOT_PLAIN;
  }
  const length = point - first;
  const places = point === end ? 0 : end - point - 1;
  if (length === 0 || length > maxLength || places > maxPlaces) return NOT_PLAIN;
  if (length > 1 && bytes[first] === Byte.Zero) return NOT_PLAIN;
  if (length + places > EXACT_DIGITS) return NO_NUMBER;
  // Both are exact, so their quotient is the double that is nearest to the decimal.
  const size = digits / (POWERS_OF_TEN[places] as number);
  return first === start ? size : -size;
}

const UUID_LENGTH = 36;

function isUuid(bytes: Uint8Array, start: number, end: number): boolean {
  if (end - start !== UUID_LENGTH) return false;
  for (let at = 0; at < UUID_LENGTH; at++) {
    const byte = bytes[start + at] as number;
    const letter = byte | Byte.LowerCaseBit;
    const isHex = isDigit(byte) || (letter >= Byte.LetterA && letter <= Byte.LetterF);
    if (at === 8 || at === 13 || at === 18 || at === 23 ? byte !== Byte.Minus : !isHex) return false;
  }
  return true;
}

/** Gives a number far below zero for anything but two digits. */
function twoDigits(bytes: Uint8Array, at: number): number {
  const tens = bytes[at] as number;
  const ones = bytes[at + 1] as number;
  return isDigit(tens) && isDigit(ones) ? 10 * (tens - Byte.Zero) + ones - Byte.Zero : -10_000;
}

const DATE_LENGTH = '2026-01-15'.length;
const DAYS_BEFORE_MONTH = [0, 31, 59, 90, 120, 151, 181, 212, 243, 273, 304, 334, 365];
const leapDaysUpTo = (year: number): number => (year >> 2) - ((year / 100) | 0) + ((year / 400) | 0);

function readDate(bytes: Uint8Array, at: number): number {
  const year = 100 * twoDigits(bytes, at) + twoDigits(bytes, at + 2);
  const month = twoDigits(bytes, at + 5);
  const day = twoDigits(bytes, at + 8);
  if (bytes[at + 4] !== Byte.Minus || bytes[at + 7] !== Byte.Minus || year < 1 || month < 1 || month > 12)
    return NOT_PLAIN;
  const before = DAYS_BEFORE_MONTH[month - 1] as number;
  // The 29th of February is left to the converter.
  if (day < 1 || day > (DAYS_BEFORE_MONTH[month] as number) - before) return NOT_PLAIN;
  return 365 * (year - 2000) + leapDaysUpTo(month > 2 ? year : year - 1) - leapDaysUpTo(1999) + before + day - 1;
}

/** The minutes of `09:30`, or NaN. */
function readClock(bytes: Uint8Array, at: number, maxHours: number): number {
  const hours = twoDigits(bytes, at);
  const minutes = twoDigits(bytes, at + 3);
  const isValid = hours >= 0 && hours <= maxHours && bytes[at + 2] === Byte.Colon && minutes >= 0 && minutes < 60;
  return isValid ? 60 * hours + minutes : NOT_PLAIN;
}

const SECONDS_END = '2026-01-15T09:30:00'.length;

/** `2026-01-15T09:30:00.123`, and then `Z`, or else an offset such as `+01:00` for a `timestamptz` and none for a `timestamp`. */
function readTimestamp({ syntax, maxPlaces }: PlainForm, bytes: Uint8Array, start: number, end: number): number {
  if (end - start < SECONDS_END) return NOT_PLAIN;
  const gap = bytes[start + DATE_LENGTH];
  const seconds = twoDigits(bytes, start + 17);
  if ((gap !== Byte.CapitalT && gap !== Byte.Space) || bytes[start + 16] !== Byte.Colon) return NOT_PLAIN;
  if (seconds < 0 || seconds > 59) return NOT_PLAIN;
  let minutes = 1440 * readDate(bytes, start) + readClock(bytes, start + 11, 23);

  let at = start + SECONDS_END;
  let fraction = 0;
  if (at < end && bytes[at] === Byte.Dot) {
    const first = ++at;
    for (; at < end && isDigit(bytes[at] as number); at++) fraction = fraction * 10 + (bytes[at] as number) - Byte.Zero;
    if (at === first || at - first > maxPlaces) return NOT_PLAIN;
    fraction *= POWERS_OF_TEN[MICROSECOND_PLACES - (at - first)] as number;
  }

  const mark = bytes[at];
  if (syntax === Syntax.Timestamptz && end - at === '+01:00'.length && (mark === Byte.Plus || mark === Byte.Minus)) {
    minutes += (mark === Byte.Plus ? -1 : 1) * readClock(bytes, at + 1, 15);
  } else if (!(end - at === 1 && mark === Byte.CapitalZ) && !(at === end && syntax === Syntax.Timestamp))
    return NOT_PLAIN;
  const microseconds = (60 * minutes + seconds) * 1e6 + fraction;
  return Math.abs(microseconds) > 2 ** 52 ? NO_NUMBER : microseconds;
}
