// A parsed record has lost how its numbers were written: 100.00 has become 100. The text of the batch still has it.
import { Byte } from '../../../json/byte.js';

const MEMBER_DEPTH = 2;

/**
 * Finds any member that might be printed another way: an object, an array, minus zero, or a number that is tiny, has an
 * exponent or ends its fraction with a zero. Many batches have none.
 */
const MAY_PRINT_OTHERWISE = /:\s*(?:[[{]|-0\s*[,}]|-?(?:0\.000000|\d+(?:\.\d*0\s*[,}]|(?:\.\d+)?[eE])))/;

/** By record and name. */
export type Spellings = readonly (ReadonlyMap<string, string> | undefined)[];

/** For a valid JSON array of objects, the text of every member that printing its value might not give back. */
export function findSpellings(json: string, bytes: Uint8Array): Spellings {
  if (!MAY_PRINT_OTHERWISE.test(json)) return [];
  const buffer = Buffer.from(bytes.buffer, bytes.byteOffset, bytes.length);
  const spellings: Map<string, string>[] = [];
  let [record, depth, nameStart, nameEnd, containerStart] = [0, 0, 0, 0, 0];

  for (let at = 0; at < bytes.length; at++) {
    const byte = bytes[at] as number;
    const start = at;
    let valueStart = -1;
    if (byte === Byte.Quote) {
      for (at++; bytes[at] !== Byte.Quote; ) at += bytes[at] === Byte.Backslash ? 2 : 1;
      if (depth !== MEMBER_DEPTH) continue;
      // The last string before a value that is none is its name.
      nameStart = start;
      nameEnd = at + 1;
    } else if (byte === Byte.OpenObject || byte === Byte.OpenArray) {
      if (depth++ === MEMBER_DEPTH) containerStart = at;
    } else if (byte === Byte.CloseObject || byte === Byte.CloseArray) {
      if (--depth === MEMBER_DEPTH) valueStart = containerStart;
    } else if (byte === Byte.Comma) {
      if (depth === 1) record++;
    } else if (depth === MEMBER_DEPTH && byte >= Byte.Minus && byte <= Byte.Nine) {
      while (isInNumber(bytes[at + 1] as number)) at++;
      if (!isPlainNumber(bytes, start, at + 1)) valueStart = start;
    }
    if (valueStart < 0) continue;
    const name = JSON.parse(buffer.toString('utf8', nameStart, nameEnd));
    spellings[record] = (spellings[record] ?? new Map()).set(name, buffer.toString('utf8', valueStart, at + 1));
  }
  return spellings;
}

const isInNumber = (byte: number): boolean =>
  (byte > Byte.Quote && byte <= Byte.Nine && byte !== Byte.Comma) || byte === Byte.LetterE || byte === Byte.CapitalE;

/** Whether it has no exponent, no zero at its end, and not the six zeros in a row from which JavaScript prints one. */
function isPlainNumber(bytes: Uint8Array, start: number, end: number): boolean {
  let zeros = 0;
  for (let at = start; at < end; at++) {
    zeros = bytes[at] === Byte.Zero ? zeros + 1 : 0;
    if (zeros === 6 || (bytes[at] as number) > Byte.Nine) return false;
  }
  return zeros === 0;
}
