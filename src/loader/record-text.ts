import { Byte } from '../json/byte.js';
import { isSpace } from './cursor.js';
import type { Piece } from './splitter.js';

const utf8 = new TextDecoder('utf-8', { fatal: true });

/**
 * The same for any layout of the file and any escaping of its strings, with numbers as they were written. Stored
 * batches are recognised by this text, so it must never change. Throws for bytes that are not UTF-8.
 */
export function textOf({ bytes, isPlain }: Piece): string {
  return isPlain ? utf8.decode(bytes) : withPlainEscapes(utf8.decode(withoutSpace(bytes)));
}

/** The UTF-8 of `textOf`, for a piece that is known to be a sound record. */
export const sentBytesOf = (piece: Piece): Buffer => (piece.isPlain ? piece.bytes : Buffer.from(textOf(piece)));

const isPunctuation = new Uint8Array(256);
for (const byte of Buffer.from('",:[]{}')) isPunctuation[byte] = 1;

function withoutSpace(bytes: Uint8Array): Uint8Array {
  const kept = Buffer.allocUnsafe(bytes.length);
  let length = 0;
  let inString = false;
  for (let at = 0; at < bytes.length; at++) {
    const byte = bytes[at] as number;
    if (!inString && isSpace(byte)) {
      // Dropping the space from `1 2` would turn bad syntax into another number.
      if (isPunctuation[kept[length - 1] as number] || isPunctuation[bytes[at + 1] as number]) continue;
      if (isSpace(bytes[at + 1])) continue;
    }
    kept[length++] = byte;
    if (byte === Byte.Quote) inString = !inString;
    else if (inString && byte === Byte.Backslash) kept[length++] = bytes[++at] as number;
  }
  return kept.subarray(0, length);
}

/** A surrogate pair, or any one escape. */
const ESCAPE = /\\u[dD][89abAB][0-9a-fA-F]{2}\\u[dD][c-fC-F][0-9a-fA-F]{2}|\\u[0-9a-fA-F]{4}|\\./g;

/** Programs that save JSON differ in whether they escape `é` and `/`. */
function withPlainEscapes(text: string): string {
  // Unescaping could make bad syntax good, as with an escaped digit outside a string.
  if (!text.includes('\\') || !/\\[u/]/.test(text) || syntaxErrorIn(text)) return text;
  return text.replace(ESCAPE, (escapes) => {
    const isOptional = escapes.length > 2 || escapes === '\\/';
    return isOptional ? JSON.stringify(JSON.parse(`"${escapes}"`)).slice(1, -1) : escapes;
  });
}

export function syntaxErrorIn(text: string): string | undefined {
  try {
    JSON.parse(text);
    return undefined;
  } catch (error) {
    // The parser's position is in the text without white space, and would mislead.
    return (error as Error).message.replace(/( in JSON)? at position.*| is not valid JSON$/, '');
  }
}
