// The converters for dates, times and intervals. They take only spellings that PostgreSQL reads in the same way under every
// DateStyle, IntervalStyle and TimeZone. Each has one pattern for what it takes, and further ones only to say what is wrong.
import { type Converter, Misfit, type Reading, ROUNDED } from './converter.js';
import { skippedTimesOf } from './skipped-times.js';

const NOT_A_DATE = new Misfit('column_date_format');
const NOT_A_TIME = new Misfit('column_time_format');
const NOT_A_TIMESTAMP = new Misfit('column_timestamp_format');
const NOT_AN_INTERVAL = new Misfit('column_interval_format');
const LACKS_OFFSET = new Misfit('column_time_zone');
const HAS_OFFSET = new Misfit('column_no_time_zone');

const MICROSECONDS = 6;
const DATE = '(?!0000)\\d{4}-(?:0[1-9]|1[0-2])-(?:0[1-9]|[12]\\d|3[01])';
const OFFSET = '(?:Z|[+-](?:0\\d|1[0-5])(?:[0-5]\\d|(?::[0-5]\\d){1,2})?)';
const ZERO_OFFSET = '(?:Z|[+-]00(?::?00)?)';

/** How many places a value's seconds may have. `undefined` allows any, which PostgreSQL rounds to microseconds. */
function placesAllowed(modifier: number, { isKey }: Reading): number | undefined {
  if (modifier >= 0 && modifier < MICROSECONDS) return modifier;
  return isKey ? MICROSECONDS : undefined;
}

/** The pattern for a time of day whose seconds have at most so many places, not counting zeros at the end. */
function clock(places?: number): string {
  const fraction = places === undefined ? '\\d{1,30}' : `(?=\\d)\\d{0,${places}}0{0,30}`;
  return `(?:[01]\\d|2[0-3]):[0-5]\\d(?::[0-5]\\d(?:\\.${fraction})?)?`;
}

const timeOfDay = (places?: number): string => `(?:${clock(places)}|24:00:00)`;
const whole = (pattern: string): RegExp => new RegExp(`^(?:${pattern})$`, 'i');
const INFINITE = whole('-?infinity');

/** Whether the month has the day, for a text that starts with a `DATE`. */
function isRealDay(text: string): boolean {
  const day = 10 * Number(text[8]) + Number(text[9]);
  return day <= 28 || day <= new Date(Date.UTC(Number(text.slice(0, 4)), Number(text.slice(5, 7)), 0)).getUTCDate();
}

/** Makes a function that says what is wrong with a value: the misfit of the first pattern that matches, or `otherwise`. */
function diagnosis(otherwise: Misfit, ...faults: [pattern: string, misfit: Misfit][]): (value: unknown) => Misfit {
  const tests = faults.map(([pattern, misfit]) => ({ shape: whole(pattern), misfit }));
  return (value) => (typeof value === 'string' && tests.find(({ shape }) => shape.test(value))?.misfit) || otherwise;
}

/** Takes infinity, and a text that matches the pattern and starts with a real day. Other strings go to `otherwise`. */
function dated(pattern: string, malformed: Misfit, otherwise: Converter): Converter {
  const shape = whole(pattern);
  return (value) => {
    if (typeof value !== 'string') return malformed;
    if (shape.test(value)) return isRealDay(value) ? value : malformed;
    return INFINITE.test(value) ? value : otherwise(value);
  };
}

/** PostgreSQL would drop a time from a date, so the time must be midnight. */
export const date: Converter = dated(
  `${DATE}(?:[T ]00:00(?::00(?:\\.0{1,30})?)?${ZERO_OFFSET}?)?`,
  NOT_A_DATE,
  () => NOT_A_DATE,
);

/** PostgreSQL would drop an offset from a `timestamp`, so the offset must be zero. */
export function timestamp(modifier: number, reading: Reading): Converter {
  const places = placesAllowed(modifier, reading);
  const misfit = diagnosis(
    NOT_A_TIMESTAMP,
    [`${DATE}[T ]${clock()}${ZERO_OFFSET}?`, ROUNDED],
    [`${DATE}[T ]${clock()}${OFFSET}`, HAS_OFFSET],
  );
  return dated(`${DATE}(?:[T ]${clock(places)}${ZERO_OFFSET}?)?`, NOT_A_TIMESTAMP, misfit);
}

/** Takes a time with an offset. With the option `timeZone`, it also takes one without, and adds the zone's name to it. */
export function timestamptz(modifier: number, reading: Reading): Converter {
  const { timeZone, isKey } = reading;
  const places = placesAllowed(modifier, reading);
  const isSkipped = timeZone && isKey ? skippedTimesOf(timeZone) : undefined;
  const misfit = diagnosis(
    NOT_A_TIMESTAMP,
    [`${DATE}[T ]${clock()}${OFFSET}${timeZone ? '?' : ''}`, ROUNDED],
    [`${DATE}(?:[T ]${clock()})?`, LACKS_OFFSET],
  );
  const local = dated(`${DATE}(?:[T ]${clock(places)})?`, NOT_A_TIMESTAMP, misfit);
  const inZone: Converter = (value) => {
    const text = local(value);
    if (text instanceof Misfit) return text;
    return isSkipped?.(text) ? LACKS_OFFSET : `${text} ${timeZone}`;
  };
  return dated(`${DATE}[T ]${clock(places)}${OFFSET}`, NOT_A_TIMESTAMP, timeZone ? inZone : misfit);
}

export function time(modifier: number, reading: Reading, hasOffset: boolean): Converter {
  const places = placesAllowed(modifier, reading);
  const offset = hasOffset ? OFFSET : `${ZERO_OFFSET}?`;
  const shape = whole(timeOfDay(places) + offset);
  const misfit = diagnosis(
    NOT_A_TIME,
    [timeOfDay() + offset, ROUNDED],
    [`${timeOfDay()}${OFFSET}?`, hasOffset ? LACKS_OFFSET : HAS_OFFSET],
  );
  return (value) => (typeof value === 'string' && shape.test(value) ? value : misfit(value));
}

const MAX_INTERVAL_LENGTH = 200;
const ISO_DURATION = /^P(?!$)(-?\d+Y)?(-?\d+M)?(-?\d+W)?(-?\d+D)?(T(?!$)(-?\d+H)?(-?\d+M)?(-?\d+(\.\d+)?S)?)?$/;
const amount = (unit: string): string => `(?:\\+?(-?\\d+) ${unit}s?(?:,? (?!$)|$))?`;
/** This is how PostgreSQL prints an interval by default, and how Python prints a `timedelta`. */
const PRINTED_DURATION = new RegExp(
  `^(?!$)${amount('year')}${amount('mon')}${amount('day')}(?:\\+?(-?)(\\d+):([0-5]\\d):([0-5]\\d(?:\\.\\d+)?))?$`,
);

/** Gives the duration in ISO 8601, since IntervalStyle decides what a minus sign covers in the printed form. */
const duration: Converter = (value) => {
  if (typeof value !== 'string' || value.length > MAX_INTERVAL_LENGTH) return NOT_AN_INTERVAL;
  if (ISO_DURATION.test(value) || INFINITE.test(value)) return value;
  const match = PRINTED_DURATION.exec(value);
  if (!match) return NOT_AN_INTERVAL;
  const [, years = 0, months = 0, days = 0, sign = '', hours = 0, minutes = 0, seconds = 0] = match;
  return `P${years}Y${months}M${days}DT${sign}${hours}H${sign}${minutes}M${sign}${seconds}S`;
};

const FINER_THAN_MICROSECONDS = /\.\d{6}0*[1-9]/;

export function interval({ isKey }: Reading): Converter {
  return (value) => {
    const text = duration(value);
    return isKey && typeof text === 'string' && FINER_THAN_MICROSECONDS.test(text) ? ROUNDED : text;
  };
}
