// The quick path. Most values arrive in a plain form, such as `42` or `"2026-01-15"`, which PostgreSQL reads exactly as it
// stands. This file recognises those from the batch's bytes, without making a string or calling a converter.
//
// It never refuses a value: whatever is not plain goes to the column's converter. So a plain form may be as narrow as is
// convenient, but must not include a value that the converter would refuse or change. two-ways.test.js checks that.
import { Byte } from '../../json/byte.js';
import { Flag, Kind } from '../../json/kind.js';
import { isDigit } from '../../json/plain-tokens.js';

/** Each syntax has a case in `readPlain`. */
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

/** Which values of a column are plain. It is data and not a function, so that the loop over a column makes no indirect call. */
export interface PlainForm {
  readonly syntax: Syntax;
  /** The most bytes of a text, or the most digits before a decimal point. */
  readonly maxLength: number;
  /** The most digits after the point of a number or of seconds. */
  readonly maxPlaces: number;
  /** Whether the column stores a JavaScript number with a fraction just as it is. */
  readonly takesDoubles: boolean;
}

const MICROSECOND_PLACES = 6;
/** A double holds every whole number of this many digits. */
const EXACT_DIGITS = 15;
const POWERS_OF_TEN = Array.from({ length: EXACT_DIGITS + 1 }, (_, power) => Number(`1e${power}`));

function form(syntax: Syntax, maxLength = 0, maxPlaces = 0, takesDoubles = false): PlainForm {
  return { syntax, maxLength, maxPlaces, takesDoubles };
}

export const NOTHING_PLAIN: PlainForm = form(Syntax.None);

/** The plain forms from which column-types.ts chooses. */
export const plain = {
  text: (maxLength: number): PlainForm => form(Syntax.Text, maxLength),
  decimal: (digits: number, places: number): PlainForm => form(Syntax.Decimal, digits, places),
  double: (digits: number, places: number): PlainForm => form(Syntax.Decimal, digits, places, true),
  boolean: form(Syntax.Boolean),
  uuid: form(Syntax.Uuid),
  json: form(Syntax.Json),
  date: form(Syntax.Date),
  timestamp: (modifier: number): PlainForm => form(Syntax.Timestamp, 0, modifier < 0 ? MICROSECOND_PLACES : modifier),
  timestamptz: (modifier: number): PlainForm =>
    form(Syntax.Timestamptz, 0, modifier < 0 ? MICROSECOND_PLACES : modifier),
};

/** The length up to which any string is plain, which is -1 unless the column takes text. */
export const maxPlainText = ({ syntax, maxLength }: PlainForm): number => (syntax === Syntax.Text ? maxLength : -1);

/** What `readPlain` gives for a value that is plain, but has no number that a double holds exactly. */
const NO_NUMBER = Infinity;
const NOT_PLAIN = Number.NaN;

/** How many bytes to leave out at each end of a value: the quotes of a string, unless the column takes JSON. */
export const quotesOf = ({ syntax }: PlainForm, flags: number): number =>
  Number((flags & Flag.KindBits) === Kind.String && syntax !== Syntax.Json);

/**
 * Reads a value that is not null, from `start` to `end` without its quotes. If the value is not plain, it gives `NOT_PLAIN`.
 * Otherwise it gives the number that binary.ts can send for the value, or `NO_NUMBER` if there is none.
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

/** The quick path for a number that is already parsed. It is plain if it is not too large, and whole or for a `float8`. */
export function isPlainNumber({ syntax, maxLength, takesDoubles }: PlainForm, value: number): boolean {
  if (syntax !== Syntax.Decimal || !(Math.abs(value) < (POWERS_OF_TEN[Math.min(maxLength, EXACT_DIGITS)] ?? 0)))
    return false;
  return takesDoubles || Number.isInteger(value);
}

/** Reads a number in JSON's syntax, without an exponent. */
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

/** Reads two digits. For anything else it gives a number so far below zero that the caller's check of the range fails. */
function twoDigits(bytes: Uint8Array, at: number): number {
  const tens = bytes[at] as number;
  const ones = bytes[at + 1] as number;
  return isDigit(tens) && isDigit(ones) ? 10 * (tens - Byte.Zero) + ones - Byte.Zero : -10_000;
}

const DATE_LENGTH = '2026-01-15'.length;
const DAYS_BEFORE_MONTH = [0, 31, 59, 90, 120, 151, 181, 212, 243, 273, 304, 334, 365];
const leapDaysUpTo = (year: number): number => (year >> 2) - ((year / 100) | 0) + ((year / 400) | 0);

/** Reads `2026-01-15` as the days since the start of 2000, which is how PostgreSQL keeps a date. */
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

/** Reads `09:30` as a number of minutes. */
function readClock(bytes: Uint8Array, at: number, maxHours: number): number {
  const hours = twoDigits(bytes, at);
  const minutes = twoDigits(bytes, at + 3);
  const isValid = hours >= 0 && hours <= maxHours && bytes[at + 2] === Byte.Colon && minutes >= 0 && minutes < 60;
  return isValid ? 60 * hours + minutes : NOT_PLAIN;
}

const SECONDS_END = '2026-01-15T09:30:00'.length;

/**
 * Reads `2026-01-15T09:30:00.123Z` as the microseconds since the start of 2000. Instead of the `Z`, a `timestamptz` may have an
 * offset such as `+01:00`, and a `timestamp` may have nothing. Since `NOT_PLAIN` is NaN, it passes through the arithmetic.
 */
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
