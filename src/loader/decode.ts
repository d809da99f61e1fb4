import { BadFile } from './bad-file.js';

export const BYTE_ORDER_MARK: Buffer = Buffer.from('\uFEFF');

export const hasByteOrderMark = (bytes: Buffer): boolean => BYTE_ORDER_MARK.equals(bytes.subarray(0, 3));

/**
 * Gives a file's content in UTF-8. A file that is UTF-8 passes as it is, so that a bad byte spoils only its own record.
 * As in a browser, the byte order mark of UTF-8 counts for more than the encoding that was named.
 */
export async function* decode(chunks: AsyncIterable<Buffer>, encoding = 'utf-8'): AsyncGenerator<Buffer, undefined> {
  const decoder = new TextDecoder(encoding, { fatal: true });
  let isUtf8: boolean | undefined;
  try {
    for await (const chunk of chunks) {
      if (isUtf8 === undefined) refuseUnnamedUtf16(chunk, decoder.encoding);
      isUtf8 ??= decoder.encoding === 'utf-8' || hasByteOrderMark(chunk);
      yield isUtf8 ? chunk : Buffer.from(decoder.decode(chunk, { stream: true }));
    }
    // This throws if the file ends in the middle of a character.
    decoder.decode();
  } catch (error) {
    if ((error as NodeJS.ErrnoException).code !== 'ERR_ENCODING_INVALID_ENCODED_DATA') throw error;
    throw new BadFile(`The file is not valid ${decoder.encoding}. Check --encoding.`);
  }
}

/** Read in another encoding, UTF-16 would pass for a file with one odd line and no records. */
function refuseUnnamedUtf16([first, second]: Uint8Array, named: string): void {
  const hasMark = (first === 0xff && second === 0xfe) || (first === 0xfe && second === 0xff);
  if (!hasMark && ((first === 0) === (second === 0) || named.startsWith('utf-16'))) return;
  const encoding = first === 0xfe || first === 0 ? 'utf-16be' : 'utf-16le';
  if (encoding === named) return;
  throw new BadFile(
    `line 1: the file is not ${named.toUpperCase()}; it looks like UTF-16. Give --encoding ${encoding}.`,
  );
}
