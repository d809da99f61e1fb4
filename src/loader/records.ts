import { describeFault } from '../client/faults.js';
import { faultIn } from '../client/load/check.js';
import type { InputError } from '../problems/problem.js';
import { BadFile } from './errors.js';
import { syntaxErrorIn, textOf } from './record-text.js';
import type { Source } from './source.js';
import type { Piece } from './splitter.js';

interface FileRecord {
  /** Empty where there is a `fault`, so that the client rejects the record too. */
  readonly text: string;
  readonly fault: string | undefined;
}

/** Gives the chunks of the file, and then `undefined`, which tells a `Splitter` that the file has ended. */
export async function* readChunks(source: Source): AsyncGenerator<Buffer | undefined> {
  let isFirst = true;
  for await (const chunk of source.chunks()) {
    if (isFirst && looksLikeUtf16(chunk)) {
      throw new BadFile('The file is not UTF-8; it looks like UTF-16. Save it as UTF-8.');
    }
    isFirst = false;
    yield chunk;
  }
  yield undefined;
}

const looksLikeUtf16 = ([first, second]: Uint8Array): boolean =>
  first === 0xff || first === 0xfe || (first === 0) !== (second === 0);

export function recordOf(piece: Piece): FileRecord {
  try {
    return { text: piece.fault ? '' : textOf(piece), fault: piece.fault };
  } catch {
    return { text: '', fault: 'the record is not UTF-8. Save the file as UTF-8' };
  }
}

/** Whether each piece, as it stands, is a record that can be sent. */
export function areSound(pieces: readonly Piece[], maxRecordBytes: number): boolean {
  if (pieces.some(({ bytes, fault }) => fault || bytes.length > maxRecordBytes)) return false;
  return !faultIn(pieces.map(({ bytes }) => bytes));
}

export const placeOf = (piece: Piece, index: number): string => `line ${piece.line} (index ${index})`;

/** Says what is wrong with a record, given what the client or the server found. */
export function causeOf(piece: Piece, found: Partial<InputError>): string {
  const { text, fault } = recordOf(piece);
  const detail = found.rule === 'syntax' ? syntaxErrorIn(text) : undefined;
  const advice = found.rule === 'record_too_large' ? "see --batch-bytes and the server's limit" : undefined;
  return fault ?? [describeFault(found), detail ?? advice].filter(Boolean).join(': ');
}
