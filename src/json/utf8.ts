// Node's Buffer decodes a short run several times faster than TextDecoder, but browsers do not have it.
const NodeBuffer = globalThis.Buffer as typeof Buffer | undefined;
const decoder = new TextDecoder('utf-8', { ignoreBOM: true });
const strictDecoder = new TextDecoder('utf-8', { fatal: true });

export function withoutBom(bytes: Uint8Array): Uint8Array {
  return bytes[0] === 0xef && bytes[1] === 0xbb && bytes[2] === 0xbf ? bytes.subarray(3) : bytes;
}

/** Gives the same memory in the form that `decode` takes, which on Node.js is a Buffer. */
export function decodable(bytes: Uint8Array): Uint8Array {
  return !NodeBuffer || NodeBuffer.isBuffer(bytes)
    ? bytes
    : NodeBuffer.from(bytes.buffer, bytes.byteOffset, bytes.length);
}

/** The text of a run of valid UTF-8, in bytes that came from `decodable`. */
export function decode(bytes: Uint8Array, start = 0, end = bytes.length): string {
  return NodeBuffer ? (bytes as Buffer).toString(undefined, start, end) : decoder.decode(bytes.subarray(start, end));
}

/** Takes each byte as one character, which is some twenty times faster than decoding UTF-8. Browsers get `undefined`. */
export function decodeAsLatin1(bytes: Uint8Array): string | undefined {
  return NodeBuffer && (bytes as Buffer).toString('latin1');
}

export function isUtf8(bytes: Uint8Array): boolean {
  try {
    strictDecoder.decode(bytes);
    return true;
  } catch {
    return false;
  }
}

const isContinuation = (byte: number | undefined): boolean => ((byte as number) & 0xc0) === 0x80;

/** The length of the character whose first byte, which is above 127, is at `at`. It is 0 if that is not UTF-8 (RFC 3629, 4). */
export function characterLength(bytes: Uint8Array, at: number): number {
  const first = bytes[at] as number;
  const second = bytes[at + 1] as number;
  if (first < 0xc2 || first > 0xf4 || !isContinuation(second)) return 0;
  if (first < 0xe0) return 2;
  if (!isContinuation(bytes[at + 2])) return 0;
  if (first < 0xf0) return (first === 0xe0 && second < 0xa0) || (first === 0xed && second > 0x9f) ? 0 : 3;
  if (!isContinuation(bytes[at + 3])) return 0;
  return (first === 0xf0 && second < 0x90) || (first === 0xf4 && second > 0x8f) ? 0 : 4;
}
