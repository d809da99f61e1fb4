// Reads a piece of JSON again for a converter, with the reader of batches, so that every digit and spelling is kept.
import type { ArrayText } from '../../json/array-text.js';
import type { JsonValue } from '../../json/exact-number.js';
import { readArray } from '../../json/reader.js';
import { decode } from '../../json/utf8.js';
import { EtlProblem } from '../../problems/problem.js';
import type { Converter } from './converter.js';

const read = (json: string): ArrayText => readArray(Buffer.from(json)).text;

/** Cuts the text of a JSON array into the texts of its items. */
export function textsOfItems(json: string): string[] {
  const text = read(json);
  return Array.from({ length: text.count }, (_, at) =>
    decode(text.source, text.elementStart(at), text.elementEnd(at)).trim(),
  );
}

/** Cuts the text of a JSON object into the texts of its values, by name. */
export function textsOfMembers(json: string): Map<string, string> {
  const text = read(`[${json}]`);
  return new Map(text.names.map((name, member) => [name, text.jsonOf(member)]));
}

/** Lets a converter take an object or an array also as a string that holds its JSON, as a cell of a CSV file does. */
export function alsoAsText(convert: Converter): Converter {
  return (value, written) => {
    const inner = typeof value === 'string' && /^\s*[[{]/.test(value) ? parse(value) : undefined;
    return inner === undefined ? convert(value, written) : convert(inner, value as string);
  };
}

/** Gives `undefined` unless the text is one JSON value that is safe to store. */
function parse(json: string): JsonValue | undefined {
  try {
    const { text, unstorable } = readArray(Buffer.from(`[${json}]`), 1);
    return unstorable.length > 0 ? undefined : text.toValues()[0];
  } catch (error) {
    if (error instanceof EtlProblem) return undefined;
    throw error;
  }
}
