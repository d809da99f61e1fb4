const QUOTE = 0x22;
const COMMA = 0x2c;
const BACKSLASH = 0x5c;
const [OPEN_ARRAY, CLOSE_ARRAY, OPEN_OBJECT, CLOSE_OBJECT] = [0x5b, 0x5d, 0x7b, 0x7d];

/** The text of each element of a valid JSON array that is not empty. */
export function splitElements(bytes: Uint8Array): Uint8Array[] {
  const elements: Uint8Array[] = [];
  let start = bytes.indexOf(OPEN_ARRAY) + 1;
  for (let at = start, depth = 1; depth > 0; at++) {
    const byte = bytes[at];
    if (byte === QUOTE) for (at++; bytes[at] !== QUOTE; ) at += bytes[at] === BACKSLASH ? 2 : 1;
    else if (byte === OPEN_ARRAY || byte === OPEN_OBJECT) depth++;
    else if (byte === CLOSE_ARRAY || byte === CLOSE_OBJECT) depth--;
    if (depth === 0 || (depth === 1 && byte === COMMA)) {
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
    bytes[at] = COMMA;
    bytes.set(element, at + 1);
    at += element.length + 1;
  }
  bytes[0] = OPEN_ARRAY;
  bytes[bytes.length - 1] = CLOSE_ARRAY;
  return bytes;
}
