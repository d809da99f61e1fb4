import { describeFault } from '../client/faults.js';
import { faultIn } from '../client/load/check.js';
import type { InputError } from '../problems/problem.js';
import { BadFile } from './errors.js';
import { syntaxErrorIn, textOf } from './record-text.js';
import type { Source } from './source.js';
import { type Piece, Splitter } from './splitter.js';

export interface FileRecord {
  readonly piece: Piece;
  /** Empty where there is a `fault`, so that the client rejects the record too. */
  readonly text: string;
  readonly fault: string | undefined;
}

/** Gives the pieces of each chunk of the file. */
export async function* readPieces(source: Source): AsyncGenerator<Piece[]> {
  const splitter = new Splitter();
  let isFirst = true;
  for await (const chunk of source.chunks()) {
    if (isFirst && looksLikeUtf16(chunk)) {
      throw new BadFile('The file is not UTF-8; it looks like UTF-16. Save it as UTF-8.');
    }
    isFirst = false;
    yield splitter.split(chunk);
  }
  yield splitter.split();
}

const looksLikeUtf16 = ([first, second]: Uint8Array): boolean =>
  first === 0xff || first === 0xfe || (first === 0) !== (second === 0);

export function recordOf(piece: Piece): FileRecord {
  try {
    return { piece, text: piece.fault ? '' : textOf(piece), fault: piece.fault };
  } catch {
    return { piece, text: '', fault: 'the record is not UTF-8. Save the file as UTF-8' };
  }
}

/** Whether each piece is a record that can be sent. */
export function areSound(pieces: readonly Piece[]): boolean {
  return !faultIn(arrayOf(pieces), pieces.length);
}

/** The pieces as they stand, in one JSON array. */
function arrayOf(pieces: readonly Piece[]): Buffer {
  const size = pieces.reduce((sum, { bytes }) => sum + bytes.length + ','.length, '['.length);
  const array = Buffer.alloc(Math.max(size, '[]'.length), ',');
  let at = array.write('[');
  for (const { bytes } of pieces) {
    array.set(bytes, at);
    at += bytes.length + ','.length;
  }
  array.write(']', array.length - 1);
  return array;
}

export const placeOf = ({ piece }: FileRecord, index: number): string => `line ${piece.line} (index ${index})`;

/** Says what is wrong with a record, given what the client or the server found. */
export function causeOf({ text, fault }: FileRecord, found: Partial<InputError>): string {
  const detail = found.rule === 'syntax' ? syntaxErrorIn(text) : undefined;
  const advice = found.rule === 'record_too_large' ? "see --batch-bytes and the server's limit" : undefined;
  return fault ?? [describeFault(found), detail ?? advice].filter(Boolean).join(': ');
}
