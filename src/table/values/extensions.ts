// The converters for the types of pgvector and hstore. Each leaves a string to the database, which reads it as the type's own text.
import { isJsonNumber, isJsonObject } from '../../json/exact-number.js';
import { counted } from '../../problems/details.js';
import { type Converter, Misfit } from './converter.js';
import { alsoAsText, textsOfMembers } from './json-text.js';

/** `dimensions` is -1 if the column takes any number of them. */
export function vector(dimensions: number): { convert: Converter; takes: string } {
  const takes = `takes an array of ${dimensions < 0 ? 'one or more numbers' : counted(dimensions, 'number')}`;
  const misfit = new Misfit('column_type', takes);
  const convert: Converter = (value, written) => {
    if (typeof value === 'string') return value;
    if (!Array.isArray(value) || !value.every(isJsonNumber) || (dimensions >= 0 && value.length !== dimensions))
      return misfit;
    return written ?? `[${value.join()}]`;
  };
  return { convert, takes };
}

export const NOT_AN_HSTORE = new Misfit(
  'column_type',
  'takes an object whose values are text, numbers, booleans or null',
);

const quoted = (text: string): string => `"${text.replace(/["\\]/g, '\\$&')}"`;

/** A number or a boolean is stored as its text, as in a text column. */
export const hstore: Converter = alsoAsText((value, written) => {
  if (typeof value === 'string') return value;
  if (!isJsonObject(value)) return NOT_AN_HSTORE;
  const spellings = written && Object.values(value).some(isJsonNumber) ? textsOfMembers(written) : undefined;
  const pairs: string[] = [];
  for (const [name, given] of Object.entries(value)) {
    const item = given instanceof Date ? given.toISOString() : given;
    if (isJsonObject(item) || Array.isArray(item)) return NOT_AN_HSTORE;
    const text = typeof item === 'string' ? item : (spellings?.get(name) ?? String(item));
    pairs.push(`${quoted(name)}=>${item === null ? 'NULL' : quoted(text)}`);
  }
  return pairs.join();
});
