import { Byte } from './byte.js';

/** The text of each element of a valid JSON array that is not empty. */
export function splitElements(bytes: Uint8Array): Uint8Array[] {
  const elements: Uint8Array[] = [];
  let start = bytes.indexOf(Byte.OpenArray) + 1;
  for (let at = start, depth = 1; depth > 0; at++) {
    const byte = bytes[at];
    if (byte === Byte.Quote) for (at++; bytes[at] !== Byte.Quote; ) at += bytes[at] === Byte.Backslash ? 2 : 1;
    else if (byte === Byte.OpenArray || byte === Byte.OpenObject) depth++;
    else if (byte === Byte.CloseArray || byte === Byte.CloseObject) depth--;
    if (depth === 0 || (depth === 1 && byte === Byte.Comma)) {
      elements.push(bytes.subarray(start, at));
      start = at + 1;
    }
  }
  return elements;
}

export function joinElements(elements: readonly Uint8Array[]): Uint8Array {
  const bytes = new Uint8Array(elements.reduce((size, { length }) => size + length + 1, 1 + Number(!elements.length)));
  let at = 0;
  for (const element of elements) {
    bytes[at] = Byte.Comma;
    bytes.set(element, at + 1);
    at += element.length + 1;
  }
  bytes[0] = Byte.OpenArray;
  bytes[bytes.length - 1] = Byte.CloseArray;
  return bytes;
}
