import type { JsonValue } from '../../json/exact-number.js';
import { type Converter, Misfit } from './converter.js';

const NOT_A_BOOLEAN = new Misfit('column_boolean', 'takes true or false, yes or no, or 1 or 0');

const SPELLINGS = new Map<unknown, boolean>([
  ...[true, 1, '1', 'true', 't', 'yes', 'y', 'on'].map((spelling) => [spelling, true] as const),
  ...[false, 0, '0', 'false', 'f', 'no', 'n', 'off'].map((spelling) => [spelling, false] as const),
]);

/** What a boolean column stores for the value, or `undefined` if it refuses it. The case of a word does not matter. */
export const booleanOf = (value: JsonValue | undefined): boolean | undefined =>
  SPELLINGS.get(typeof value === 'string' ? value.toLowerCase() : value);

export const boolean: Converter = (value) => booleanOf(value)?.toString() ?? NOT_A_BOOLEAN;
