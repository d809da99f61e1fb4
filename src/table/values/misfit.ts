import type { JsonValue } from '../../json/exact-number.js';

/** The rule that a value breaks. */
export class Misfit {
  constructor(readonly rule: string) {}
}

/**
 * Gives the text that PostgreSQL reads as exactly this value, which is never null. `written` is the value's JSON text,
 * where printing the value might give another.
 */
export type Converter = (value: JsonValue, written?: string) => string | Misfit;

/** What a converter depends on, besides the column's type. */
export interface Reading {
  readonly timeZone: string | undefined;
  /** A key is never rounded or moved, however little, since two keys could then become one. */
  readonly isKey: boolean;
}

export const WRONG_TYPE = new Misfit('column_type');
export const OUT_OF_RANGE = new Misfit('column_range');
export const ROUNDED = new Misfit('column_precision');

/** The length word that PostgreSQL adds to the modifier of numeric and character types. */
export const MODIFIER_HEADER = 4;

/** Of a `numeric`. Since PostgreSQL 15 the scale is eleven bits with a sign. */
export function precisionAndScale(modifier: number): [number, number] {
  return [(modifier - MODIFIER_HEADER) >> 16, ((modifier - MODIFIER_HEADER) << 21) >> 21];
}
