// PostgreSQL would round, cut or guess at many values without a word. So each column has a converter, which passes only the
// values that the column stores exactly, in a spelling that no session setting can change. column-types.ts lists them.
import type { JsonValue } from '../../json/exact-number.js';

/**
 * Gives the text that PostgreSQL reads as exactly this value, or the reason why the column cannot take it. It is never called
 * with `null`. `written` is the value's JSON text as the client sent it, if printing the value might give another.
 */
export type Converter = (value: JsonValue, written?: string) => string | Misfit;

/** Why a column cannot take a value. The members are those of a `Fault`, and docs/problems.md explains each rule. */
export class Misfit {
  constructor(
    readonly rule: string,
    readonly detail: string,
    readonly advice?: string,
  ) {}
}

export const outOfRange = (detail: string): Misfit => new Misfit('column_range', detail);
export const rounded = (detail: string): Misfit => new Misfit('column_precision', detail);

/** A column's type, as the catalog describes it. */
export interface ColumnType {
  /** The type as it was declared, in SQL, such as `numeric(12,2)` or the name of a domain. */
  readonly declared: string;
  /** The same with any domain replaced by its base type. */
  readonly underlying: string;
  /** The same as `underlying`, but without a length or precision. */
  readonly unmodified: string;
  /**
   * The name in `pg_type` of the type inside any domains and arrays, such as `int4`. That of an extension's type starts with the
   * extension's name, as in `postgis.geometry`. It is empty for a type of the user's own.
   */
  readonly scalar: string;
  /** The length or precision as the catalog encodes it, or -1 if there is none. */
  readonly modifier: number;
  readonly isArray: boolean;
  readonly isEnum: boolean;
  /** Whether the scalar is a composite, a range or a multirange. */
  readonly hasParts: boolean;
}

export const isDomain = (type: ColumnType): boolean => type.declared !== type.underlying;

/** What a converter depends on, besides the column's type. */
export interface Reading {
  /** These three are the target's options of the same names. */
  readonly timeZone?: string | undefined;
  readonly dateOrder?: 'dmy' | 'mdy' | undefined;
  readonly epochUnit?: 'seconds' | 'milliseconds' | 'microseconds' | undefined;
  /** Whether the column is in the conflict key. A key is never rounded or moved, since two keys could then become one. */
  readonly isKey: boolean;
}

/** PostgreSQL adds this to the modifier of `numeric` and the character types, so `varchar(3)` has the modifier 7. */
export const MODIFIER_HEADER = 4;

/** Decodes the modifier of a `numeric`. Since PostgreSQL 15, the scale is its lowest eleven bits, and has a sign. */
export function precisionAndScale(modifier: number): [number, number] {
  return [(modifier - MODIFIER_HEADER) >> 16, ((modifier - MODIFIER_HEADER) << 21) >> 21];
}
