// The converters for text, and for the other types whose values have one simple spelling.
import { isJsonNumber } from '../../json/exact-number.js';
import { stringify } from '../../json/stringify.js';
import { type Converter, Misfit, WRONG_TYPE } from './converter.js';

const NOT_TEXT = new Misfit('column_text');
const TOO_LONG = new Misfit('column_length');
const NOT_A_BOOLEAN = new Misfit('column_boolean');
const NOT_A_UUID = new Misfit('column_uuid');
const NOT_BYTES = new Misfit('column_bytes');

/** Takes a string, a number or a boolean whose text `fits`. An object or an array gets the `misfit`. */
function text(fits: (value: string) => boolean, misfit = NOT_TEXT): Converter {
  return (value, written) => {
    if (typeof value === 'object' && !isJsonNumber(value)) return misfit;
    const converted = written ?? String(value);
    return fits(converted) ? converted : TOO_LONG;
  };
}

export const anyText: Converter = text(() => true, WRONG_TYPE);

/** PostgreSQL counts code points, and JavaScript's `length` counts some of those twice. */
export const characters = (max: number): Converter =>
  text((value) => value.length <= max || (value.length <= 2 * max && [...value].length <= max));

export const textOfBytes = (max: number): Converter => text((value) => Buffer.byteLength(value) <= max);

const UUID = /^[0-9a-f]{8}(?:-?[0-9a-f]{4}){3}-?[0-9a-f]{12}$/i;
export const uuid: Converter = (value) => (typeof value === 'string' && UUID.test(value) ? value : NOT_A_UUID);

export const boolean: Converter = (value) =>
  typeof value === 'boolean' || value === 'true' || value === 'false' ? String(value) : NOT_A_BOOLEAN;

export const bytea: Converter = (value) =>
  typeof value === 'string' && value.startsWith('\\x') && value.length % 2 === 0 && !/[^0-9a-f]/i.test(value.slice(2))
    ? value
    : NOT_BYTES;

export const json: Converter = (value, written) => written ?? stringify(value);
