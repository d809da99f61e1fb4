// The column types that `tableTarget` knows, and what it does with the values of each. To add a type, add an entry to `TYPES`.
// A type without an entry, such as an enum or `inet`, takes any string, number or boolean as text, which the database judges.
import { alsoAsLiteral } from './array-literal.js';
import { arrayOf } from './arrays.js';
import type { BinaryType } from './binary.js';
import { boolean } from './booleans.js';
import { type ColumnType, type Converter, MODIFIER_HEADER, precisionAndScale, type Reading } from './converter.js';
import { hstore, NOT_AN_HSTORE, vector } from './extensions.js';
import { geometry } from './geometries.js';
import { alsoAsText } from './json-text.js';
import { float, integer, money, numeric, oid } from './numbers.js';
import { NOTHING_PLAIN, type PlainForm, plain } from './plain.js';
import { rangeOf } from './ranges.js';
import { anyText, bytea, characters, json, textOfBytes, uuid } from './texts.js';
import { date, interval, time, timestamp, timestamptz } from './times.js';

/** How the values of one column are judged and sent. A type needs only `convert`: the other members have safe defaults. */
export interface TypeRules {
  /** Decides which spellings the column takes. */
  readonly convert: Converter;
  /** The quick path: the values that may skip `convert` and go to PostgreSQL as they are. See plain.ts. */
  readonly plainForm: PlainForm;
  /**
   * How to send the numbers that the quick path reads in binary, if that can be done. Such a column also gets a parameter of its
   * own type for a single cell, so set this only for a type of `pg_catalog` that reads its converter's text as it is.
   */
  readonly binaryType: BinaryType | undefined;
  /** Set if PostgreSQL may still refuse a value that `convert` has passed. A probe then finds the record at fault. */
  readonly needsProbe: boolean;
  /** Set if `1.10` and `1.1` are stored alike, which saves looking up how a number was written. */
  readonly ignoresSpelling: boolean;
  /** Set if the column stores every digit that an exponent stands for, so that a short string can become a huge value. */
  readonly expandsExponents: boolean;
  /** Set if the value is taken only when PostgreSQL prints it back unchanged, since its parts could be rounded unseen. */
  readonly mustRoundTrip: boolean;
  /** Set if the column's modifier only refuses values, and never cuts or rounds one. */
  readonly neverCuts: boolean;
  /** Set if an array is one value of the type. In an array column, an inner array is then an item and not a dimension. */
  readonly takesArrays: boolean;
  /** The `detail` for a value that passes `convert`, but that PostgreSQL cannot read. */
  readonly takes: string | undefined;
}

const DEFAULTS: Omit<TypeRules, 'convert'> = {
  plainForm: NOTHING_PLAIN,
  binaryType: undefined,
  needsProbe: false,
  ignoresSpelling: false,
  expandsExponents: false,
  mustRoundTrip: false,
  neverCuts: false,
  takesArrays: false,
  takes: undefined,
};

type Entry = Pick<TypeRules, 'convert'> & Partial<TypeRules>;

/** The types by their `scalar` names. `modifier` is the column's length or precision as the catalog has it, or -1. */
const TYPES: Record<string, (modifier: number, reading: Reading, type: ColumnType) => Entry> = {
  int2: () => integerType(16n, 4, { oid: 21, size: 2, isFloat: false }),
  int4: () => integerType(32n, 9, { oid: 23, size: 4, isFloat: false }),
  int8: () => integerType(64n, 18, { oid: 20, size: 8, isFloat: false }),
  oid: () => ({ convert: oid }),
  numeric: numericType,
  money: () => ({ convert: money, ignoresSpelling: true, needsProbe: true }),
  // A float holds every whole number of 7 or 15 digits. It rounds a fraction, which it may do unless the column is a key.
  float4: (_, reading) => ({
    convert: float(Math.fround, reading),
    plainForm: plain.decimal(7, reading.isKey ? 0 : 30),
    ignoresSpelling: true,
  }),
  float8: (_, reading) => ({
    convert: float(Number, reading),
    plainForm: plain.double(15, reading.isKey ? 0 : 100),
    binaryType: { oid: 701, size: 8, isFloat: true },
    ignoresSpelling: true,
  }),

  text: characterType,
  varchar: characterType,
  bpchar: characterType,
  name: () => ({ convert: textOfBytes(63) }),
  char: () => ({ convert: textOfBytes(1) }),
  bool: () => ({ convert: boolean, plainForm: plain.boolean }),
  uuid: () => ({ convert: uuid, plainForm: plain.uuid }),
  bytea: () => ({ convert: bytea }),
  json: () => ({ convert: json, plainForm: plain.json, takesArrays: true }),
  jsonb: () => ({ convert: json, plainForm: plain.json, takesArrays: true }),

  date: (_, reading) => ({
    convert: date(reading),
    plainForm: plain.date,
    binaryType: { oid: 1082, size: 4, isFloat: false },
  }),
  time: (modifier, reading) => ({ convert: time(modifier, reading, false) }),
  timetz: (modifier, reading) => ({ convert: time(modifier, reading, true) }),
  timestamp: (modifier, reading) => ({
    convert: timestamp(modifier, reading),
    plainForm: plain.timestamp(modifier),
    binaryType: { oid: 1114, size: 8, isFloat: false },
  }),
  timestamptz: (modifier, reading) => ({
    convert: timestamptz(modifier, reading),
    plainForm: plain.timestamptz(modifier),
    binaryType: { oid: 1184, size: 8, isFloat: false },
  }),
  interval: (_, reading) => ({ convert: interval(reading), needsProbe: true }),

  int4range: () => rangeType(integer(32n)),
  int8range: () => rangeType(integer(64n)),
  numrange: () => ({ ...rangeType(numeric(-1)), expandsExponents: true }),
  daterange: (_, reading) => rangeType(date(reading)),
  tsrange: (_, reading) => rangeType(timestamp(-1, reading)),
  tstzrange: (_, reading) => rangeType(timestamptz(-1, reading)),

  'vector.vector': vectorType,
  'vector.halfvec': vectorType,
  'hstore.hstore': () => ({ convert: hstore, takes: NOT_AN_HSTORE.detail, needsProbe: true }),
  'postgis.geometry': geometryType,
  'postgis.geography': geometryType,
};

/** Gives the rules of a column. A domain has those of its base type, and an array applies those of its items to each. */
export function rulesOf(type: ColumnType, reading: Reading): TypeRules {
  const { scalar, modifier, isArray, hasParts } = type;
  const entry = TYPES[scalar]?.(modifier, reading, type) ?? {
    convert: anyText,
    needsProbe: true,
    mustRoundTrip: hasParts,
  };
  const rules = { ...DEFAULTS, ...entry };
  if (!isArray) return rules;
  const convert = arrayOf(rules.convert, rules.takesArrays);
  return {
    ...rules,
    // An array of JSON takes no string, since numbers such as `1e1000` inside one would escape the batch's limit on exponents.
    convert: rules.convert === json ? convert : alsoAsLiteral(alsoAsText(convert)),
    plainForm: NOTHING_PLAIN,
    binaryType: undefined,
  };
}

/** Every number of at most `safeDigits` digits is in the type's range. */
function integerType(bits: bigint, safeDigits: number, binaryType: BinaryType): Entry {
  return { convert: integer(bits), plainForm: plain.decimal(safeDigits, 0), binaryType, ignoresSpelling: true };
}

/** A number with more digits than this before or after its point is left to the converter. */
const MAX_PLAIN_DIGITS = 100;

function numericType(modifier: number): Entry {
  const convert = numeric(modifier);
  if (modifier < 0)
    return { convert, plainForm: plain.decimal(MAX_PLAIN_DIGITS, MAX_PLAIN_DIGITS), expandsExponents: true };
  const [precision, scale] = precisionAndScale(modifier);
  const plainForm = plain.decimal(Math.min(precision - scale, MAX_PLAIN_DIGITS), Math.min(scale, MAX_PLAIN_DIGITS));
  return { convert, plainForm: scale < 0 ? NOTHING_PLAIN : plainForm, ignoresSpelling: true };
}

const MAX_TEXT_LENGTH = 2 ** 30 - 1;

function characterType(modifier: number): Entry {
  const maxLength = modifier < 0 ? MAX_TEXT_LENGTH : modifier - MODIFIER_HEADER;
  return { convert: characters(maxLength), plainForm: plain.text(maxLength) };
}

function vectorType(dimensions: number): Entry {
  return { ...vector(dimensions), needsProbe: true, neverCuts: true, takesArrays: true };
}

function geometryType(_modifier: number, _reading: Reading, type: ColumnType): Entry {
  return { ...geometry(type), needsProbe: true, neverCuts: true };
}

/** Only the database checks that the lower bound of a range is not above the upper one. */
function rangeType(convertBound: Converter): Entry {
  return { convert: rangeOf(convertBound), needsProbe: true };
}
