// The converters for dates, times and intervals. They take only spellings that PostgreSQL reads in the same way under every
// DateStyle, IntervalStyle and TimeZone. Each has one pattern for what it takes, and further ones only to say what is wrong.
//
// The patterns are for ISO 8601. A value that does not match one is first rewritten by time-spellings.ts, and then tried again.
import { counted } from '../../problems/details.js';
import { type Converter, Misfit, type Reading, rounded } from './converter.js';
import { skippedTimesOf } from './skipped-times.js';
import { isoClockOf, isoOf } from './time-spellings.js';

const NOT_A_DATE = new Misfit('column_date_format', 'takes a real date such as 2026-01-15, with no time but midnight');
const NOT_A_TIME = new Misfit('column_time_format', 'takes a time of day such as 09:30:00');
const NOT_A_TIMESTAMP = new Misfit(
  'column_timestamp_format',
  'takes a real date and time such as 2026-01-15T09:30:00Z',
);
const NOT_AN_INTERVAL = new Misfit('column_interval_format', 'takes a duration such as P1DT2H or 1 day 02:00:00');
const LACKS_OFFSET = new Misfit('column_time_zone', 'needs its offset from UTC, such as Z or +01:00');
const LACKS_ZONE = new Misfit(LACKS_OFFSET.rule, LACKS_OFFSET.detail, 'set "timeZone" to take times without an offset');
const HAS_OFFSET = new Misfit('column_no_time_zone', 'takes a time with no offset from UTC');

const tooFine = (places = MICROSECONDS): Misfit =>
  rounded(places === 0 ? 'takes whole seconds' : `takes seconds with at most ${counted(places, 'decimal place')}`);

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

/** Lets a converter for ISO 8601 take the other spellings too. It must give `malformed` for those. */
function inAnySpelling(convert: Converter, malformed: Misfit, reading: Reading): Converter {
  return (value) => {
    const text = convert(value);
    if (text !== malformed) return text;
    const iso = isoOf(value, reading);
    if (typeof iso === 'string') return convert(iso);
    return iso ? new Misfit(malformed.rule, `${iso.detail}; it ${malformed.detail}`, iso.advice) : malformed;
  };
}

/** PostgreSQL would drop a time from a date, so the time must be midnight. */
export function date(reading: Reading): Converter {
  const midnight = `${DATE}(?:[T ]00:00(?::00(?:\\.0{1,30})?)?${ZERO_OFFSET}?)?`;
  return inAnySpelling(
    dated(midnight, NOT_A_DATE, () => NOT_A_DATE),
    NOT_A_DATE,
    reading,
  );
}

/** PostgreSQL would drop an offset from a `timestamp`, so the offset must be zero. */
export function timestamp(modifier: number, reading: Reading): Converter {
  const places = placesAllowed(modifier, reading);
  const misfit = diagnosis(
    NOT_A_TIMESTAMP,
    [`${DATE}[T ]${clock()}${ZERO_OFFSET}?`, tooFine(places)],
    [`${DATE}[T ]${clock()}${OFFSET}`, HAS_OFFSET],
  );
  const convert = dated(`${DATE}(?:[T ]${clock(places)}${ZERO_OFFSET}?)?`, NOT_A_TIMESTAMP, misfit);
  return inAnySpelling(convert, NOT_A_TIMESTAMP, reading);
}

/** Takes a time with an offset. With the option `timeZone`, it also takes one without, and adds the zone's name to it. */
export function timestamptz(modifier: number, reading: Reading): Converter {
  const { timeZone, isKey } = reading;
  const places = placesAllowed(modifier, reading);
  const isSkipped = timeZone && isKey ? skippedTimesOf(timeZone) : undefined;
  const misfit = diagnosis(
    NOT_A_TIMESTAMP,
    [`${DATE}[T ]${clock()}${OFFSET}${timeZone ? '?' : ''}`, tooFine(places)],
    [`${DATE}(?:[T ]${clock()})?`, LACKS_ZONE],
  );
  const local = dated(`${DATE}(?:[T ]${clock(places)})?`, NOT_A_TIMESTAMP, misfit);
  const inZone: Converter = (value) => {
    const text = local(value);
    if (text instanceof Misfit) return text;
    return isSkipped?.(text) ? LACKS_OFFSET : `${text} ${timeZone}`;
  };
  const convert = dated(`${DATE}[T ]${clock(places)}${OFFSET}`, NOT_A_TIMESTAMP, timeZone ? inZone : misfit);
  return inAnySpelling(convert, NOT_A_TIMESTAMP, reading);
}

export function time(modifier: number, reading: Reading, hasOffset: boolean): Converter {
  const places = placesAllowed(modifier, reading);
  const offset = hasOffset ? OFFSET : `${ZERO_OFFSET}?`;
  const shape = whole(timeOfDay(places) + offset);
  const misfit = diagnosis(
    NOT_A_TIME,
    [timeOfDay() + offset, tooFine(places)],
    [`${timeOfDay()}${OFFSET}?`, hasOffset ? LACKS_OFFSET : HAS_OFFSET],
  );
  return (value) => {
    if (typeof value !== 'string') return NOT_A_TIME;
    const iso = shape.test(value) ? value : (isoClockOf(value) ?? value);
    return shape.test(iso) ? iso : misfit(iso);
  };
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
    return isKey && typeof text === 'string' && FINER_THAN_MICROSECONDS.test(text) ? tooFine() : text;
  };
}
