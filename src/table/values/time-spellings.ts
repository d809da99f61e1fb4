// The spellings of dates and times other than ISO 8601. This file only rewrites them as ISO 8601, and times.ts then judges
// them like any other. A spelling is here if it has one meaning, or if an option of the target gives it one. So a year has
// four digits, and a zone is UTC or an offset: names such as CST and IST stand for several zones.
import { parseDecimal, toFixed, wholeDigits } from '../../json/decimal.js';
import { isJsonNumber, type JsonValue } from '../../json/exact-number.js';
import type { Misfit, Reading } from './converter.js';

/** Why a spelling is refused although an option would make it clear. */
type Doubt = Pick<Misfit, 'detail' | 'advice'>;

const NEEDS_DATE_ORDER: Doubt = {
  detail: 'could have its day or its month first',
  advice: `set "dateOrder" to 'dmy' or 'mdy' to take dates such as 01/02/2026`,
};
const NEEDS_EPOCH_UNIT: Doubt = {
  detail: 'is a number without a unit',
  advice: `set "epochUnit" to 'seconds', 'milliseconds' or 'microseconds' to take a number for a time`,
};

const MONTHS = 'january february march april may june july august september october november december'.split(' ');
const WEEKDAYS = 'sunday monday tuesday wednesday thursday friday saturday'.split(' ');

const YEAR = '(?<year>\\d{4})';
const DAY = '(?<day>\\d\\d?)(?:st|nd|rd|th|\\.)?';
const MONTH = '(?<month>[a-z]{3,9})\\.?';
const WEEKDAY = '(?:(?<weekday>(?:sun|mon|tue|wed|thu|fri|sat)[a-z]{0,6})\\.?,? )?';
const CLOCK = '(?<hour>\\d\\d?)(?<rest>:\\d\\d(?::\\d\\d(?:[.,]\\d+)?)?)(?: ?(?<half>[ap])\\.?m\\.?)?';
/** Only JavaScript's `GMT+0100` may have a name first. In `GMT+1` and `UTC+01:00`, POSIX and PostgreSQL turn the sign round. */
const OFFSET = '(?:gmt(?=[+-]\\d{4}))?(?<offset>[+-]\\d\\d(?::?\\d\\d)?)';
/** After an offset, Go prints the zone's name. A mail header, JavaScript and Java may have it in brackets. */
const ZONE = `(?: ?(?:(?<utc>z|utc?|gmt)|${OFFSET}(?: (?!bc)[a-z]{3,5})?)(?: \\([^()]+\\)|\\[[\\w/+-]+\\])?)?`;
const TIME = `(?:(?:,? (?:at )?|[t:])${CLOCK}${ZONE})?`;

const whole = (pattern: string): RegExp => new RegExp(`^${pattern}$`, 'i');

const SPELLINGS = [
  `${YEAR}(?<gap>[-/.])(?<month>\\d\\d?|[a-z]{3,9})\\k<gap>(?<day>\\d\\d?)${TIME}`, // 2026/01/15 09:30:00 UTC
  `(?<first>\\d\\d?)(?<gap>[-/.])(?<second>\\d\\d?)\\k<gap>${YEAR}${TIME}`, // 1/2/2026 9:30 AM
  `${DAY}[-/ ]?${MONTH},?[-/ ]?${YEAR}${TIME}`, // 15 January 2026, and the headers of mail and HTTP
  `${MONTH} ${DAY},? ${YEAR}${TIME}`, // Jan 15, 2026
  `${MONTH} ${DAY} ${CLOCK}${ZONE} ${YEAR}`, // Jan 15 09:30:00 UTC 2026, from `date` and Java
  `${MONTH} ${DAY} ${CLOCK} ${YEAR}${ZONE}`, // Jan 15 09:30:00 2026 +0100, from Git
].map((pattern) => whole(WEEKDAY + pattern));
const TIME_OF_DAY = whole(CLOCK + ZONE);

const MAX_LENGTH = 100;

type Fields = Partial<Record<string, string>>;

/** Any run of white space counts as one space. */
const tidy = (text: string): string => (text.length > MAX_LENGTH ? '' : text.trim().replace(/\s{2,}|[^\S ]/g, ' '));
const twoDigits = (number: string | number): string => String(number).padStart(2, '0');

/** The index of the name that starts with these letters, such as `Sep` or `Sept`, or -1. */
function indexIn(names: readonly string[], letters: string): number {
  const start = letters.toLowerCase();
  return names.findIndex((name) => name.startsWith(start));
}

/** Rewrites a date, with or without a time. It gives `undefined` for a value in no known spelling. */
export function isoOf(value: JsonValue, { dateOrder, epochUnit }: Reading): string | Doubt | undefined {
  if (typeof value !== 'string') return isJsonNumber(value) ? isoOfNumber(String(value), epochUnit) : undefined;
  const text = tidy(value);
  for (const spelling of SPELLINGS) {
    const fields: Fields | undefined = spelling.exec(text)?.groups;
    if (fields) return fields.first && !dateOrder ? NEEDS_DATE_ORDER : isoOfFields(fields, dateOrder === 'dmy');
  }
  return isoOfNumber(text, epochUnit);
}

function isoOfFields(fields: Fields, isDayFirst: boolean): string | undefined {
  const { year, first = '', second = '', weekday } = fields;
  const { day = isDayFirst ? first : second, month = isDayFirst ? second : first } = fields;
  const date = `${year}-${twoDigits(month.length > 2 ? indexIn(MONTHS, month) + 1 : month)}-${twoDigits(day)}`;
  if (weekday && indexIn(WEEKDAYS, weekday) !== new Date(date).getUTCDay()) return undefined;
  if (!fields.hour) return date;
  const clock = clockOf(fields);
  return clock && `${date}T${clock}`;
}

/** Rewrites a time of day, such as `9:30 PM`. */
export function isoClockOf(text: string): string | undefined {
  const fields = TIME_OF_DAY.exec(tidy(text))?.groups;
  return fields && clockOf(fields);
}

function clockOf({ hour, rest = '', half, utc, offset = '' }: Fields): string | undefined {
  const hours = Number(hour);
  if (half && (hours < 1 || hours > 12)) return undefined;
  const ofDay = half ? (hours % 12) + (half.toLowerCase() === 'p' ? 12 : 0) : hours;
  return twoDigits(ofDay) + rest.replace(',', '.') + (utc ? 'Z' : offset);
}

const PLACES_OF_UNIT = { seconds: 0, milliseconds: 3, microseconds: 6 };
/** The years up to 9999 have seconds of at most this many digits. */
const MAX_SECOND_DIGITS = 12;
/** It keeps more places than PostgreSQL does, so that times.ts can tell whether the time would be rounded. */
const PLACES = 20;
const SECOND = 10n ** BigInt(PLACES);

/** Reads a number of units since the start of 1970. It counts in decimal digits, since a double would lose microseconds. */
function isoOfNumber(literal: string, unit: Reading['epochUnit']): string | Doubt | undefined {
  const number = parseDecimal(literal);
  if (!number) return undefined;
  if (!unit) return NEEDS_EPOCH_UNIT;
  const seconds = { ...number, exponent: number.exponent - PLACES_OF_UNIT[unit] };
  if (wholeDigits(seconds) > MAX_SECOND_DIGITS) return undefined;
  const ticks = BigInt(toFixed(seconds, PLACES).replace('.', ''));
  const fraction = ((ticks % SECOND) + SECOND) % SECOND;
  const instant = new Date(1000 * Number((ticks - fraction) / SECOND)).toISOString();
  return instant.replace('.000', `.${String(fraction).padStart(PLACES, '0')}`);
}
