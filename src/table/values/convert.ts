import { isJsonNumber, type JsonValue } from '../../json/exact-number.js';
import { readArray } from '../../json/reader.js';
import { stringify } from '../../json/stringify.js';
import { decode } from '../../json/utf8.js';
import type { ColumnType } from '../catalog/describe.js';
import { type Converter, Misfit, MODIFIER_HEADER, type Reading, WRONG_TYPE } from './misfit.js';
import { float, integer, money, numeric, oid } from './numbers.js';
import { date, interval, time, timestamp, timestamptz } from './times.js';

const MAX_TEXT_LENGTH = 2 ** 30 - 1;
const NOT_TEXT = new Misfit('column_text');
const TOO_LONG = new Misfit('column_length');
const NOT_A_BOOLEAN = new Misfit('column_boolean');
const NOT_A_UUID = new Misfit('column_uuid');
const NOT_BYTES = new Misfit('column_bytes');
const NOT_AN_ARRAY = new Misfit('column_array');

function text(fits: (value: string) => boolean, misfit = NOT_TEXT): Converter {
  return (value, written) => {
    if (typeof value === 'object' && !isJsonNumber(value)) return misfit;
    const converted = written ?? String(value);
    return fits(converted) ? converted : TOO_LONG;
  };
}

function characters(modifier: number): Converter {
  const length = modifier - MODIFIER_HEADER;
  return text(
    (value) => length < 0 || value.length <= length || (value.length <= 2 * length && [...value].length <= length),
  );
}

const UUID = /^[0-9a-f]{8}(?:-?[0-9a-f]{4}){3}-?[0-9a-f]{12}$/i;
const uuid: Converter = (value) => (typeof value === 'string' && UUID.test(value) ? value : NOT_A_UUID);

const boolean: Converter = (value) =>
  typeof value === 'boolean' || value === 'true' || value === 'false' ? String(value) : NOT_A_BOOLEAN;

const bytes: Converter = (value) =>
  typeof value === 'string' && value.startsWith('\\x') && value.length % 2 === 0 && !/[^0-9a-f]/i.test(value.slice(2))
    ? value
    : NOT_BYTES;

const json: Converter = (value, written) => written ?? stringify(value);

type ConverterMaker = (modifier: number, reading: Reading) => Converter;

/** The types whose values are judged here in full. */
const judged = new Map<string, ConverterMaker>(
  Object.entries({
    int2: () => integer(16n),
    int4: () => integer(32n),
    int8: () => integer(64n),
    oid: () => oid,
    numeric,
    float4: (_: number, reading: Reading) => float(Math.fround, reading),
    float8: (_: number, reading: Reading) => float(Number, reading),
    text: characters,
    varchar: characters,
    bpchar: characters,
    name: () => text((value) => Buffer.byteLength(value) < 64),
    char: () => text((value) => Buffer.byteLength(value) <= 1),
    bool: () => boolean,
    uuid: () => uuid,
    bytea: () => bytes,
    json: () => json,
    jsonb: () => json,
    date: () => date,
    time: (places: number, reading: Reading) => time(places, reading, false),
    timetz: (places: number, reading: Reading) => time(places, reading, true),
    timestamp,
    timestamptz,
  }),
);

const MAX_RANGE_LENGTH = 4096;

/** A range whose bounds keep the rules of their own type. */
function range(convertBound: Converter): Converter {
  return (value) => {
    if (value === 'empty') return value;
    const isShort = typeof value === 'string' && value.length <= MAX_RANGE_LENGTH;
    const match = isShort && /^([[(])"?([^",]*)"?,"?([^",]*)"?([\])])$/.exec(value);
    if (!match) return WRONG_TYPE;
    const bounds = match.slice(2, 4).map((bound) => bound && convertBound(bound.trim()));
    return bounds.find((bound) => bound instanceof Misfit) ?? `${match[1]}${bounds.join()}${match[4]}`;
  };
}

/** Types whose own input rules are too lax, and whose range the database then judges. */
const narrowed = new Map<string, ConverterMaker>(
  Object.entries({
    interval: (_: number, reading: Reading) => interval(reading),
    money: () => money,
    int4range: () => range(integer(32n)),
    int8range: () => range(integer(64n)),
    numrange: () => range(numeric(-1)),
    daterange: () => range(date),
    tsrange: (_: number, reading: Reading) => range(timestamp(-1, reading)),
    tstzrange: (_: number, reading: Reading) => range(timestamptz(-1, reading)),
  }),
);

/** Whether the column's type surely takes every value that its converter lets through. */
export const isJudged = (type: ColumnType): boolean => judged.has(type.scalar);

/** The parts of these could be rounded or misread unseen, so a value must be written as PostgreSQL prints it. */
export const mustRoundTrip = (type: ColumnType): boolean => type.hasParts && !narrowed.has(type.scalar);

/** Whether the column would show that a number was written as `1.10` and not as `1.1`. */
export const keepsSpelling = ({ scalar, modifier }: ColumnType): boolean =>
  scalar === 'numeric' ? modifier < 0 : !/^(int[248]|float[48]|money)$/.test(scalar);

/** The length up to which any string is its own conversion, or -1. Most values are such, and so need no call. */
export function freeLength({ scalar, modifier, isArray }: ColumnType): number {
  if (isArray || judged.get(scalar) !== characters) return -1;
  return modifier < 0 ? MAX_TEXT_LENGTH : modifier - MODIFIER_HEADER;
}

/** Arrays and JSON are converted to JSON text, and the other types that are judged here have a narrow syntax. */
export const takesAnyText = (type: ColumnType): boolean =>
  !type.isArray && (!isJudged(type) || /^(text|varchar|bpchar|name|char)$/.test(type.scalar));

export function converterFor({ scalar, modifier, isArray }: ColumnType, reading: Reading): Converter {
  const convert = (judged.get(scalar) ?? narrowed.get(scalar))?.(modifier, reading) ?? text(() => true, WRONG_TYPE);
  return isArray ? array(convert, !scalar.startsWith('json')) : convert;
}

const MAX_DIMENSIONS = 6;

/** The text of each item of a JSON array. */
function itemsOf(json: string): string[] {
  const { text } = readArray(Buffer.from(json));
  return Array.from({ length: text.count }, (_, at) =>
    decode(text.source, text.elementStart(at), text.elementEnd(at)).trim(),
  );
}

/** Gives the items' texts in JSON, since `array_nulls` could change what PostgreSQL's own array syntax means. */
function array(convertItem: Converter, nests: boolean): Converter {
  function print(items: JsonValue, written: string | undefined, [size, ...inner]: number[]): string | Misfit {
    if (!Array.isArray(items) || items.length !== size) return NOT_AN_ARRAY;
    const spellings = written && items.some((item) => typeof item !== 'string') ? itemsOf(written) : [];
    const texts: string[] = [];
    for (const [at, item] of items.entries()) {
      const spelling = typeof item === 'string' ? undefined : spellings[at];
      if (inner.length === 0 && nests && Array.isArray(item)) return NOT_AN_ARRAY;
      const text = inner.length > 0 ? print(item, spelling, inner) : item === null ? null : convertItem(item, spelling);
      if (text instanceof Misfit) return text;
      texts.push(inner.length > 0 ? (text as string) : JSON.stringify(text));
    }
    return `[${texts.join()}]`;
  }

  return (value, written) => {
    if (!Array.isArray(value)) return NOT_AN_ARRAY;
    const sizes = [value.length];
    for (let first = value[0]; nests && Array.isArray(first); first = first[0]) sizes.push(first.length);
    // PostgreSQL would flatten an empty inner array away.
    if (sizes.length > MAX_DIMENSIONS || sizes.includes(0, 1)) return NOT_AN_ARRAY;
    const items = print(value, written, sizes);
    return items instanceof Misfit ? items : `{"items":${items}}`;
  };
}

/** SQL for the value of a converted text, without the column's length or precision. */
export function valueOfText(type: ColumnType, text: string): string {
  const items = type.isArray ? `(SELECT items FROM json_to_record(${text}::json) AS list (items text[]))` : text;
  // As text, money would be read by `lc_monetary`.
  return `${items}${type.scalar === 'money' ? `::numeric${type.isArray ? '[]' : ''}` : ''}::${type.unmodified}`;
}

/** SQL for whether the column would keep such a value as it is, where only the database can tell. */
export function losslessTest(type: ColumnType, text: string): string | undefined {
  if (isJudged(type)) return undefined;
  const value = valueOfText(type, text);
  const as = (scalar: string): string => scalar + (type.isArray ? '[]' : '');
  const readAs = (scalar: string): string => valueOfText({ ...type, scalar, unmodified: as(scalar) }, text);
  if (type.scalar === 'money') return `${value}::${as('numeric')} = ${readAs('numeric')}`;
  if (mustRoundTrip(type)) return `${value}::${as('text')} = ${readAs('text')}`;
  return type.modifier < 0 ? undefined : `${value}::${type.underlying}::text = ${value}::text`;
}
