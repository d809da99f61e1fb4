import { type Decimal, parseDecimal, sameDecimal, toFixed, wholeDigits } from '../../json/decimal.js';
import { isJsonNumber, type JsonValue } from '../../json/exact-number.js';
import { stringify } from '../../json/stringify.js';
import type { ColumnType } from './describe.js';

/** The rule that a value breaks. */
export class Misfit {
  constructor(readonly rule: string) {}
}

/** Gives the text that PostgreSQL reads as exactly this value. The value is never null. */
export type Converter = (value: JsonValue) => string | Misfit;

const WRONG_TYPE = new Misfit('column_type');
const OUT_OF_RANGE = new Misfit('column_range');
const ROUNDED = new Misfit('column_precision');
const TOO_LONG = new Misfit('column_length');
const NOT_ISO = new Misfit('column_date_format');
const WRONG_OFFSET = new Misfit('column_time_zone');

/** The length word that PostgreSQL adds to the modifier of numeric and character types. */
const HEADER = 4;

function numeric(convert: (value: Decimal, literal: string) => string | Misfit): Converter {
  return (value) => {
    const decimal = typeof value === 'string' || isJsonNumber(value) ? parseDecimal(String(value)) : undefined;
    return decimal ? convert(decimal, String(value)) : WRONG_TYPE;
  };
}

function integer(bits: number): Converter {
  const convert = numeric((value) => {
    if (value.exponent < 0) return ROUNDED;
    const text = toFixed(value, 0);
    return BigInt.asIntN(bits, BigInt(text)) === BigInt(text) ? text : OUT_OF_RANGE;
  });
  return (value) =>
    typeof value === 'number' && Number.isInteger(value) && Math.abs(value) < 2 ** Math.min(bits - 1, 53)
      ? String(value)
      : convert(value);
}

function decimal(precision: number, scale: number): Converter {
  return numeric((value, literal) => {
    if (value.digits === '') return '0';
    if (value.exponent < -scale) return ROUNDED;
    return value.digits.length + value.exponent > precision - scale ? OUT_OF_RANGE : literal;
  });
}

/** A float takes a number that is that float printed to some length, as `0.1` and `37.774929999999998` are. */
function float(round: (double: number) => number): Converter {
  return numeric((value, literal) => {
    const stored = round(Number(literal));
    if (!Number.isFinite(stored)) return OUT_OF_RANGE;
    const printed = [String(stored), stored.toPrecision(Math.min(value.digits.length || 1, 100))];
    return printed.some((text) => sameDecimal(value, parseDecimal(text))) ? literal : ROUNDED;
  });
}

function text(fits: (value: string) => boolean): Converter {
  return (value) => {
    if (typeof value === 'object' && !isJsonNumber(value)) return WRONG_TYPE;
    return fits(String(value)) ? String(value) : TOO_LONG;
  };
}

function characters(modifier: number): Converter {
  const length = modifier - HEADER;
  return text(
    (value) => length < 0 || value.length <= length || (value.length <= 2 * length && [...value].length <= length),
  );
}

const pattern =
  (shape: RegExp, misfit = WRONG_TYPE): Converter =>
  (value) =>
    (typeof value === 'string' || typeof value === 'boolean') && shape.test(String(value)) ? String(value) : misfit;

const DATE = '(?<date>(?!0000)\\d{4}-\\d\\d-\\d\\d)';
const TIME =
  '(?:[01]\\d|2[0-3]):[0-5]\\d(?::[0-5]\\d(?:\\.(?<fraction>\\d{1,30}))?)?(?<offset>Z|[+-](?:0\\d|1[0-5])(?::?[0-5]\\d)?)?';
const TIMESTAMP = `${DATE}(?:[T ]${TIME})?`;
const DURATION = /^P(?!$)(-?\d+Y)?(-?\d+M)?(-?\d+W)?(-?\d+D)?(T(?!$)(-?\d+H)?(-?\d+M)?(-?\d+(\.\d{1,6}0*)?S)?)?$/;

/** A time without an offset would be read in the session's zone, and an offset would be dropped by a type without one. */
function temporal(shape: string, hasOffset: boolean, modifier: number): Converter {
  const whole = new RegExp(`^${shape}$`, 'i');
  return (value) => {
    const match = typeof value === 'string' && whole.exec(value);
    if (!match) return NOT_ISO;
    const { date, fraction = '', offset } = match.groups ?? {};
    if (date && !new Date(date).toJSON()?.startsWith(date)) return NOT_ISO;
    if ((offset !== undefined) !== hasOffset) return WRONG_OFFSET;
    return /[1-9]/.test(fraction.slice(modifier < 0 ? 6 : modifier)) ? ROUNDED : match[0];
  };
}

/** The types whose values are judged here in full. */
const judged = new Map<string, (modifier: number) => Converter>(
  Object.entries({
    int2: () => integer(16),
    int4: () => integer(32),
    int8: () => integer(64),
    // Since PostgreSQL 15 the scale is eleven bits with a sign.
    numeric: (m: number) =>
      m < 0 ? numeric((_, literal) => literal) : decimal((m - HEADER) >> 16, ((m - HEADER) << 21) >> 21),
    float4: () => float(Math.fround),
    float8: () => float(Number),
    text: characters,
    varchar: characters,
    bpchar: characters,
    name: () => text((value) => Buffer.byteLength(value) < 64),
    char: () => text((value) => Buffer.byteLength(value) <= 1),
    bool: () => pattern(/^(true|false)$/),
    uuid: () => pattern(/^[0-9a-f]{8}(-?[0-9a-f]{4}){3}-?[0-9a-f]{12}$/i),
    bytea: () => pattern(/^\\x(?:[0-9a-fA-F]{2})*$/),
    json: () => stringify,
    jsonb: () => stringify,
    date: (m: number) => temporal(DATE, false, m),
    time: (m: number) => temporal(TIME, false, m),
    timetz: (m: number) => temporal(TIME, true, m),
    timestamp: (m: number) => temporal(TIMESTAMP, false, m),
    timestamptz: (m: number) => temporal(TIMESTAMP, true, m),
  }),
);

/** A range whose bounds keep the rules of their own type. */
function range(convertBound: Converter): Converter {
  return (value) => {
    const match = typeof value === 'string' && /^(?:empty|[[(]"?([^",]*)"?,"?([^",]*)"?[\])])$/.exec(value);
    if (!match) return WRONG_TYPE;
    const bounds = match.slice(1).filter(Boolean);
    return bounds.map((bound) => convertBound(bound.trim())).find((bound) => bound instanceof Misfit) ?? match[0];
  };
}

/** Types whose own input rules are too lax, and whose range the database then judges. */
const narrowed = new Map<string, Converter>([
  ['interval', pattern(DURATION, NOT_ISO)],
  ['oid', numeric((value, literal) => (value.negative ? OUT_OF_RANGE : literal))],
  ['int4range', range(integer(32))],
  ['int8range', range(integer(64))],
  ['numrange', range(numeric((_, literal) => literal))],
  ['daterange', range(temporal(DATE, false, -1))],
  ['tsrange', range(temporal(TIMESTAMP, false, -1))],
  ['tstzrange', range(temporal(TIMESTAMP, true, -1))],
  [
    'money',
    numeric((value) => (value.exponent < -2 ? ROUNDED : wholeDigits(value) > 17 ? OUT_OF_RANGE : toFixed(value, 2))),
  ],
]);

/** Whether the database must be asked if it can take the converted values. */
export const needsProbe = (type: ColumnType): boolean => type.isArray || !judged.has(type.scalar);

/** The parts of these could be rounded or misread unseen, so a value must be written as PostgreSQL prints it. */
export const mustRoundTrip = (type: ColumnType): boolean => type.hasParts && !narrowed.has(type.scalar);

export function converterFor({ scalar, modifier, isArray }: ColumnType): Converter {
  const convert = judged.get(scalar)?.(modifier) ?? narrowed.get(scalar) ?? text(() => true);
  if (!isArray) return convert;

  const nests = !scalar.startsWith('json');
  const convertArray: Converter = (value) => {
    if (!Array.isArray(value)) return WRONG_TYPE;
    const items: string[] = [];
    for (const item of value) {
      const isNested = nests && Array.isArray(item);
      // PostgreSQL would flatten an empty inner array away.
      if (isNested && item.length === 0) return WRONG_TYPE;
      const converted = item === null ? 'NULL' : isNested ? convertArray(item) : convert(item);
      if (converted instanceof Misfit) return converted;
      items.push(item === null || isNested ? converted : `"${converted.replace(/["\\]/g, '\\$&')}"`);
    }
    return `{${items.join(',')}}`;
  };
  return convertArray;
}
