// Lets an array column take PostgreSQL's own text for an array, such as `{1,2}` or `{"a b",NULL}`, which COPY writes. The
// text is rewritten as JSON piece by piece, so that its items are judged like any others. If it is malformed, so is the JSON.
import type { Converter } from './converter.js';

/** This stands in for a quote that follows a backslash, so that `PIECE` need not know of escapes. No value can hold it. */
const INNER_QUOTE = '\0';

/** A quoted item, a bare item with the space around it, or one character of the syntax. */
const PIECE = /"([^"]*)"|([^{},"\\]+)|./gs;
const SYNTAX: Readonly<Record<string, string>> = { '{': '[', '}': ']', ',': ',' };
const MALFORMED = '?';

/** `trim` would not do, since PostgreSQL keeps any white space that is not ASCII. */
const WITHOUT_OUTER_SPACE = /[^ \t-\r](?:.*[^ \t-\r])?/s;

function jsonOfPiece(piece: string, quoted?: string, bare?: string): string {
  if (quoted !== undefined) return JSON.stringify(quoted.replace(/\\(.)/gs, '$1').replaceAll(INNER_QUOTE, '"'));
  if (bare === undefined) return SYNTAX[piece] ?? MALFORMED;
  const item = WITHOUT_OUTER_SPACE.exec(bare)?.[0];
  if (item === undefined) return '';
  return /^null$/i.test(item) ? 'null' : JSON.stringify(item);
}

function jsonOf(literal: string): string {
  return literal.replace(/\\./gs, (pair) => (pair === '\\"' ? `\\${INNER_QUOTE}` : pair)).replace(PIECE, jsonOfPiece);
}

/** `convert` must take an array as a string with its JSON. */
export function alsoAsLiteral(convert: Converter): Converter {
  return (value, written) =>
    typeof value === 'string' && value.startsWith('{') ? convert(jsonOf(value)) : convert(value, written);
}
