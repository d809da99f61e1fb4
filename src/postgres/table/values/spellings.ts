// A parsed record has lost how its numbers were written: 100.00 has become 100. The text of the batch still has it.

enum Byte {
  Quote = 0x22,
  Comma = 0x2c,
  Minus = 0x2d,
  Point = 0x2e,
  Zero = 0x30,
  Nine = 0x39,
  OpenArray = 0x5b,
  Backslash = 0x5c,
  CloseArray = 0x5d,
  LetterE = 0x65,
  OpenObject = 0x7b,
  CloseObject = 0x7d,
  LowerCaseBit = 0x20,
}

const MEMBER_DEPTH = 2;

/** By record and member. */
export type Spellings = readonly (ReadonlyMap<string, string> | undefined)[];

/** For a valid JSON array of objects, the text of each member that is an object, an array or an unusually spelt number. */
export function findSpellings(json: Uint8Array): Spellings {
  const bytes = Buffer.from(json.buffer, json.byteOffset, json.length);
  const spellings: Map<string, string>[] = [];
  let [record, depth, nameStart, nameEnd, containerStart] = [0, 0, 0, 0, 0];

  function keep(start: number, end: number): void {
    const members = spellings[record] ?? new Map<string, string>();
    spellings[record] = members.set(
      JSON.parse(bytes.toString('utf8', nameStart, nameEnd)),
      bytes.toString('utf8', start, end),
    );
  }

  for (let at = 0; at < bytes.length; at++) {
    const start = at;
    const byte = bytes[at] as number;
    if (byte === Byte.Quote) {
      for (at++; bytes[at] !== Byte.Quote; ) at += bytes[at] === Byte.Backslash ? 2 : 1;
      if (depth !== MEMBER_DEPTH) continue;
      // The last string before a value that is none is its name.
      nameStart = start;
      nameEnd = at + 1;
    } else if (byte === Byte.OpenObject || byte === Byte.OpenArray) {
      if (depth++ === MEMBER_DEPTH) containerStart = at;
    } else if (byte === Byte.CloseObject || byte === Byte.CloseArray) {
      if (--depth === MEMBER_DEPTH) keep(containerStart, at + 1);
    } else if (byte === Byte.Comma) {
      if (depth === 1) record++;
    } else if (depth === MEMBER_DEPTH && byte >= Byte.Minus && byte <= Byte.Nine) {
      while (isInNumber(bytes[at + 1] as number)) at++;
      if (mayPrintOtherwise(bytes, start, at + 1)) keep(start, at + 1);
    }
  }
  return spellings;
}

const isInNumber = (byte: number): boolean =>
  (byte > Byte.Quote && byte <= Byte.Nine && byte !== Byte.Comma) || (byte | Byte.LowerCaseBit) === Byte.LetterE;

/** JavaScript prints no zero at the end of a fraction and no sign before zero, and gives long numbers an exponent. */
function mayPrintOtherwise(bytes: Uint8Array, start: number, end: number): boolean {
  let hasPoint = false;
  for (let at = start; at < end; at++) {
    if ((bytes[at] as number) > Byte.Nine) return true;
    hasPoint ||= bytes[at] === Byte.Point;
  }
  const isNegative = bytes[start] === Byte.Minus;
  if (bytes[end - 1] === Byte.Zero && (hasPoint || isNegative)) return true;
  return end - start > (bytes[start + Number(isNegative)] === Byte.Zero ? '0.000001'.length : 15);
}
