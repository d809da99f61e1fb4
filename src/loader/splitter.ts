import { Byte } from '../json/byte.js';
import { highestLimits } from '../json/parse.js';
import { Cursor, isSpace, NEEDS_MORE } from './cursor.js';
import { BadFile } from './errors.js';
import { countSoundLines } from './sound-lines.js';

/** What stands in a file in the place of one record. */
export interface Piece {
  /** Where it starts, from 1. */
  readonly line: number;
  readonly bytes: Buffer;
  /** Whether it is an object without spare white space or needless escapes, so that `textOf` would change nothing. */
  readonly isPlain: boolean;
  /** Why its line is not one record. */
  readonly fault: string | undefined;
}

/** What may come next outside a record, in the words of an error message. */
const expectations = {
  file: 'a JSON array or JSON Lines. Convert CSV or any other format first, and remove any title',
  line: 'a record',
  indentedRecord: 'a record, which is a JSON object. The one before may have a bracket too many',
  firstElement: 'a record or "]"',
  element: 'a record after the comma',
  comma: '"," or "]" after a record',
  nothing: 'nothing after the "]" that ends the array',
};

const NULL = Buffer.from('null');

const WRAPPED = 'If an object wraps the records, extract their array first';
const NO_COMMAS = 'JSON Lines has one record on each line, and no commas between them';

/**
 * Cuts a JSON array, or objects that each start on a line of their own, into records. A broken record of one line ends
 * with that line. Where one of several lines is broken, nobody can tell where the next begins, so the file is refused.
 */
export class Splitter {
  private expected: keyof typeof expectations = 'file';
  private hasClosedRecord = false;
  private line = 1;
  /** A line that left brackets open, for as long as the lines after it could be inside them. */
  private unclosed: { readonly line: number; wholeLinesAfter: number } | undefined;
  /** The bytes from the start of a record whose end has not been read. */
  private held: Buffer[] = [];
  private heldBytes = 0;
  /** A long record is walked again only when twice as much of it is there, which keeps the cost linear. */
  private walkAgainAt = 0;

  /** Gives the records that end in this chunk. Without a chunk, the file has ended. */
  split(chunk?: Buffer): Piece[] {
    if (chunk) this.held.push(chunk);
    this.heldBytes += chunk?.length ?? 0;
    if (chunk && this.heldBytes < this.walkAgainAt) return [];

    const cursor = new Cursor(Buffer.concat(this.held), this.line, !chunk);
    const pieces: Piece[] = [];
    let settled = 0;
    try {
      while (cursor.skipSpace() !== undefined) {
        [settled, this.line] = [cursor.at, cursor.line];
        const piece = this.next(cursor);
        if (piece) pieces.push(piece);
        [settled, this.line] = [cursor.at, cursor.line];
      }
      if (/element|comma/i.test(this.expected)) throw this.stop('the file ends before the "]" of its array');
    } catch (error) {
      if (error !== NEEDS_MORE) throw error;
    }
    this.hold(cursor.bytes.subarray(settled));
    return pieces;
  }

  /**
   * Takes a chunk in place of `split` if each line that ends in it is one sound record, and gives the number of those.
   * Otherwise it gives 0, and leaves the chunk to `split`. This spares the check of JSON Lines a walk over every byte.
   */
  skipSoundLines(chunk: Buffer, maxRecordBytes: number): number {
    const end = chunk.lastIndexOf(Byte.Newline);
    const isDue = this.heldBytes + chunk.length >= this.walkAgainAt;
    if (this.expected !== 'line' || this.unclosed || end < 0 || !isDue) return 0;

    const cursor = new Cursor(Buffer.concat(this.held), this.line, true);
    cursor.skipSpace();
    const count = countSoundLines([cursor.bytes.subarray(cursor.at), chunk.subarray(0, end)], maxRecordBytes);
    if (count === 0) return 0;
    this.line = cursor.line + count;
    this.hasClosedRecord = true;
    this.hold(chunk.subarray(end + 1));
    return count;
  }

  private hold(rest: Buffer): void {
    this.held = [rest];
    this.heldBytes = rest.length;
    this.walkAgainAt = Math.min(2 * rest.length, highestLimits.maxPayloadBytes);
    if (rest.length > highestLimits.maxPayloadBytes) {
      throw this.stop(`the record is not closed within 64 MiB. ${WRAPPED}`);
    }
  }

  private next(cursor: Cursor): Piece | undefined {
    const { expected } = this;
    const byte = cursor.peek();
    const isOutsideArray = expected === 'file' || expected === 'line' || expected === 'indentedRecord';
    // A byte order mark. Files that were joined have one at the start of each.
    if (isOutsideArray && byte === 0xef && cursor.peek(1) === 0xbb && cursor.peek(2) === 0xbf) cursor.at += 2;
    else if (expected === 'line' || (isOutsideArray && startsRecord(cursor))) return this.readLines(cursor);
    else if (byte === Byte.OpenArray && expected === 'file') this.expected = 'firstElement';
    else if (byte === Byte.Comma && expected === 'comma') this.expected = 'element';
    else if (byte === Byte.CloseArray && /firstElement|comma/.test(expected)) this.expected = 'nothing';
    else if (/element/i.test(expected) && !endsValue(byte)) return this.readElement(cursor);
    else throw this.stop(`expected ${expectations[expected]}`);
    cursor.at++;
    return undefined;
  }

  private readElement(cursor: Cursor): Piece {
    const start = cursor.at;
    cursor.isPlain = cursor.peek() === Byte.OpenObject;
    cursor.walk();
    this.walkFurtherLines(cursor);
    this.expected = 'comma';
    return this.pieceOf(cursor, start, cursor.at);
  }

  private readLines(cursor: Cursor): Piece {
    const start = cursor.at;
    const isObject = cursor.peek() === Byte.OpenObject;
    cursor.isPlain = isObject;
    if (isObject) cursor.walk();

    if (cursor.depth > 0) {
      const lineEnd = cursor.at;
      const next = cursor.skipSpace();
      const isIndented = next !== undefined && cursor.bytes[cursor.at - 1] !== Byte.Newline;
      if (cursor.inString || !(isIndented || next === Byte.Quote || next === Byte.Comma || next === Byte.CloseObject)) {
        const hint = this.expected === 'file' ? `. ${WRAPPED}` : '';
        cursor.depth = 0;
        if (!cursor.inString) this.unclosed = { line: this.line, wholeLinesAfter: 0 };
        this.expected = 'line';
        return this.pieceOf(cursor, start, lineEnd, `the record is not closed on its line${hint}`);
      }
      this.walkFurtherLines(cursor);
    }

    if (cursor.peek() === Byte.Return && cursor.peek(1) === Byte.OpenObject) {
      throw this.stop('the lines end in CR alone. Save the file with LF or CRLF');
    }
    const isOneLine = cursor.line === this.line;
    const extra = cursor.skipLine();
    const hasExtra = extra !== undefined;
    // A comma after the first record belongs to the file's format, and is no slip in one line.
    if (isObject && hasExtra && (!isOneLine || (extra === Byte.Comma && !this.hasClosedRecord)))
      throw this.stop(NO_COMMAS);
    this.checkNotInside(isObject, extra);
    const fault = isObject ? NO_COMMAS : 'the line is not a JSON object';
    this.hasClosedRecord ||= isObject;
    this.expected = isOneLine ? 'line' : 'indentedRecord';
    return this.pieceOf(cursor, start, cursor.at, hasExtra ? fault : undefined);
  }

  /** In a record of several lines that is not indented, an inner object would pass for a record. */
  private checkNotInside(isObject: boolean, extra: number | undefined): void {
    const { unclosed } = this;
    if (!unclosed) return;
    if (endsValue(extra) && !(isObject && extra === Byte.Comma)) {
      throw this.stop(`this continues line ${unclosed.line}. Put each record on one line, or indent it`);
    }
    // Within one record, a comma would stand between two objects.
    if (isObject && extra === undefined && ++unclosed.wholeLinesAfter === 2) this.unclosed = undefined;
  }

  private walkFurtherLines(cursor: Cursor): void {
    while (cursor.depth > 0 || cursor.inString) {
      if (cursor.peek() === undefined) throw this.stop('the record is not closed when the file ends');
      if (cursor.inString) throw this.stop(`a string is not closed at the end of line ${cursor.line}`);
      cursor.isPlain = false;
      cursor.skipSpace();
      cursor.walk();
    }
  }

  private pieceOf({ bytes, isPlain }: Cursor, start: number, end: number, fault?: string): Piece {
    let last = end;
    while (isSpace(bytes[last - 1])) last--;
    return { line: this.line, bytes: bytes.subarray(start, last), isPlain, fault };
  }

  private stop(reason: string): BadFile {
    return new BadFile(`line ${this.line}: ${reason}.`);
  }
}

/** `jq` prints `null` for what is missing. That is a bad record, and no sign of another format. */
const startsRecord = (cursor: Cursor): boolean =>
  cursor.peek() === Byte.OpenObject ||
  (NULL.every((byte, at) => cursor.peek(at) === byte) && (cursor.peek(NULL.length) ?? 0) < Byte.Space);

const endsValue = (byte: number | undefined): boolean =>
  byte === Byte.Comma || byte === Byte.CloseArray || byte === Byte.CloseObject;
