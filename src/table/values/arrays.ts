// The converter for arrays. It gives the converted items as JSON, in the form `{"items":["1","2"]}`, which `valueOfText` in
// casts.ts reads. PostgreSQL's own array syntax would not do, since the setting `array_nulls` changes what it means.
import type { JsonValue } from '../../json/exact-number.js';
import { type Converter, Misfit } from './converter.js';
import { textsOfItems } from './json-text.js';

const NOT_AN_ARRAY = new Misfit('column_array', 'takes a JSON array, with any inner arrays all of one length');
const MAX_DIMENSIONS = 6;

/** An array inside an array is a further dimension, unless `itemsTakeArrays`. Then it is an item like any other. */
export function arrayOf(convertItem: Converter, itemsTakeArrays: boolean): Converter {
  /** The last argument has the length that this dimension must have, and then those of the dimensions inside it. */
  function print(items: JsonValue, written: string | undefined, [size, ...inner]: number[]): string | Misfit {
    if (!Array.isArray(items) || items.length !== size) return NOT_AN_ARRAY;
    const spellings = written && items.some((item) => typeof item !== 'string') ? textsOfItems(written) : [];
    const texts: string[] = [];
    for (const [at, item] of items.entries()) {
      const spelling = typeof item === 'string' ? undefined : spellings[at];
      if (inner.length === 0 && !itemsTakeArrays && Array.isArray(item)) return NOT_AN_ARRAY;
      const text = inner.length > 0 ? print(item, spelling, inner) : item === null ? null : convertItem(item, spelling);
      if (text instanceof Misfit) return text;
      texts.push(inner.length > 0 ? (text as string) : JSON.stringify(text));
    }
    return `[${texts.join()}]`;
  }

  return (value, written) => {
    if (!Array.isArray(value)) return NOT_AN_ARRAY;
    const sizes = [value.length];
    for (let first = value[0]; !itemsTakeArrays && Array.isArray(first); first = first[0]) sizes.push(first.length);
    // An empty inner array is refused, since PostgreSQL would store `[[]]` as `[]`.
    if (sizes.length > MAX_DIMENSIONS || sizes.includes(0, 1)) return NOT_AN_ARRAY;
    const items = print(value, written, sizes);
    return items instanceof Misfit ? items : `{"items":${items}}`;
  };
}
