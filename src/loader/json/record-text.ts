// The text that is sent for a record of a file. It is the same for any layout of the file and any escaping of its
// strings, and has the numbers as they were written. The server recognises a stored batch by its text, so this is a
// stored format that must never change.
import { isUtf8 } from 'node:buffer';
import { Byte } from '../../json/byte.js';
import type { RawRecord } from '../splitter.js';
import { isSpace } from './cursor.js';

const utf8 = new TextDecoder();

/** Returns `undefined` for a record that has a fault of layout, or that is not UTF-8. */
export function textOf({ bytes, fault }: Pick<RawRecord, 'bytes' | 'fault'>): string | undefined {
  if (fault) return undefined;
  const compact = withoutSpace(bytes);
  return isUtf8(compact) ? withPlainEscapes(utf8.decode(compact)) : undefined;
}

const isPunctuation = new Uint8Array(256);
for (const byte of Buffer.from('",:[]{}')) isPunctuation[byte] = 1;

function withoutSpace(bytes: Uint8Array): Uint8Array {
  const kept = Buffer.allocUnsafe(bytes.length);
  let length = 0;
  let inString = false;
  for (let at = 0; at < bytes.length; at++) {
    const byte = bytes[at] as number;
    if (!inString && isSpace(byte)) {
      // Dropping the space from `1 2` would change bad syntax into another number.
      if (isPunctuation[kept[length - 1] as number] || isPunctuation[bytes[at + 1] as number]) continue;
      if (isSpace(bytes[at + 1])) continue;
    }
    kept[length++] = byte;
    if (byte === Byte.Quote) inString = !inString;
    else if (inString && byte === Byte.Backslash) kept[length++] = bytes[++at] as number;
  }
  return kept.subarray(0, length);
}

/** This matches an escaped surrogate pair, or any one escape. */
const ESCAPE = /\\u[dD][89abAB][0-9a-fA-F]{2}\\u[dD][c-fC-F][0-9a-fA-F]{2}|\\u[0-9a-fA-F]{4}|\\./g;

/** Escapes only what `JSON.stringify` does, because programs that save JSON differ in whether they escape `é` and `/`. */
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
    // The position is left out: it counts in the text without white space, and not in the file.
    return (error as Error).message.replace(/( in JSON)? at position.*| is not valid JSON$/, '');
  }
}
