// The converters for text, and for the other types whose values have one simple spelling.
import { isJsonNumber } from '../../json/exact-number.js';
import { stringify } from '../../json/stringify.js';
import { counted } from '../../problems/details.js';
import { type Converter, Misfit } from './converter.js';

const NOT_TEXT = new Misfit('column_text', 'takes text, and no object or array');
const NOT_A_UUID = new Misfit('column_uuid', 'takes a UUID, which has 32 hex digits');
const NOT_BYTES = new Misfit('column_bytes', 'takes bytes as \\x followed by pairs of hex digits');

/** Takes a string, a number or a boolean. An object or an array gets the `misfit`. */
function scalar(misfit: Misfit): Converter {
  return (value, written) => (typeof value === 'object' && !isJsonNumber(value) ? misfit : (written ?? String(value)));
}

function text(limit: string, fits: (value: string) => boolean): Converter {
  const tooLong = new Misfit('column_length', `takes at most ${limit}`);
  const convert = scalar(NOT_TEXT);
  return (value, written) => {
    const converted = convert(value, written);
    return converted instanceof Misfit || fits(converted) ? converted : tooLong;
  };
}

export const anyText: Converter = scalar(new Misfit('column_type', NOT_TEXT.detail));

/** PostgreSQL counts code points, and JavaScript's `length` counts some of those twice. */
export const characters = (max: number): Converter =>
  text(
    counted(max, 'character'),
    (value) => value.length <= max || (value.length <= 2 * max && [...value].length <= max),
  );

export const textOfBytes = (max: number): Converter =>
  text(`${counted(max, 'byte')} of UTF-8`, (value) => Buffer.byteLength(value) <= max);

const UUID = /^[0-9a-f]{8}(?:-?[0-9a-f]{4}){3}-?[0-9a-f]{12}$/i;
export const uuid: Converter = (value) => (typeof value === 'string' && UUID.test(value) ? value : NOT_A_UUID);

export const bytea: Converter = (value) =>
  typeof value === 'string' && value.startsWith('\\x') && value.length % 2 === 0 && !/[^0-9a-f]/i.test(value.slice(2))
    ? value
    : NOT_BYTES;

export const json: Converter = (value, written) => written ?? stringify(value);
