// Cuts a JSON file into records, chunk by chunk. The file is an array, or a series of objects.
//
// The splitter follows only strings, brackets and line breaks, so that it can get past a record with bad syntax. A broken
// record of one line ends with that line. If a record of several lines is broken, nobody can tell where the next one
// begins, so the file is refused.
import { Byte } from '../../json/byte.js';
import { BadFile } from '../bad-file.js';
import { Leftover, type RawRecord, type Splitter } from '../splitter.js';
import { Cursor, isSpace, NEEDS_MORE } from './cursor.js';
import { ValidLines } from './valid-lines.js';

/** What may come next outside a record, in the words of an error message. */
const expectations = {
  file: 'a JSON array or object',
  line: 'a record',
  indentedRecord: 'a record, which is a JSON object. The one before may have a bracket too many',
  firstElement: 'a record or "]"',
  element: 'a record after the comma',
  comma: '"," or "]" after a record',
  nothing: 'nothing after the "]" that ends the array. If the file is CSV, give --delimiter',
};

const NULL = Buffer.from('null');

/** RFC 7464 puts this byte before each record. */
const RECORD_SEPARATOR = 0x1e;

const WRAPPED = 'If an object wraps the records, name the member that holds them with --records';
const NO_COMMAS = 'JSON Lines has one record on each line, and no commas between them';

export class JsonSplitter implements Splitter {
  private expected: keyof typeof expectations = 'file';
  private hasClosedRecord = false;
  private line = 1;
  /** The last line that left brackets open. It is forgotten once the lines after it cannot be inside them. */
  private unclosed: { readonly line: number; wholeLinesAfter: number } | undefined;
  /**
   * Whether the first record had a record separator before it, and whether another came right after it. Only then may
   * later lines be like that. In JSON Lines such a line is one bad record, and stored batches count it as one.
   */
  private hasSeparators = false;
  private isBackToBack = false;
  private readonly leftover = new Leftover();
  private readonly validLines = new ValidLines();

  split(chunk?: Buffer): RawRecord[] {
    if (chunk && !this.leftover.isDueWith(chunk)) {
      this.leftover.add(chunk);
      return [];
    }
    const cursor = new Cursor(this.leftover.joinedWith(chunk), this.line, !chunk);
    const records: RawRecord[] = [];
    let consumed = 0;
    try {
      while (cursor.skipSpace() !== undefined) {
        [consumed, this.line] = [cursor.at, cursor.line];
        const record = this.next(cursor);
        if (record) records.push(record);
        [consumed, this.line] = [cursor.at, cursor.line];
      }
      if (/element|comma/i.test(this.expected)) throw this.badFile('the file ends before the "]" of its array');
    } catch (error) {
      if (error !== NEEDS_MORE) throw error;
    }
    this.keep(cursor.bytes.subarray(consumed));
    return records;
  }

  skipValid(chunk: Buffer, maxRecordBytes: number): number {
    const end = chunk.lastIndexOf(Byte.Newline);
    if (this.expected !== 'line' || this.unclosed || end < 0 || !this.leftover.isDueWith(chunk)) return 0;

    const cursor = new Cursor(this.leftover.joinedWith(), this.line, true);
    cursor.skipSpace();
    const count = this.validLines.count(cursor.bytes.subarray(cursor.at), chunk.subarray(0, end), maxRecordBytes);
    if (count === 0) return 0;
    this.line = cursor.line + count;
    this.hasClosedRecord = true;
    this.keep(chunk.subarray(end + 1));
    return count;
  }

  private keep(rest: Buffer): void {
    this.leftover.replace(rest);
    if (this.leftover.isTooLong) throw this.badFile(`the record is not closed within 64 MiB. ${WRAPPED}`);
  }

  private next(cursor: Cursor): RawRecord | undefined {
    const { expected } = this;
    const byte = cursor.peek();
    const isOutsideArray = expected === 'file' || expected === 'line' || expected === 'indentedRecord';
    // A byte order mark is skipped before any record, because files that were joined have one at the start of each part.
    if (isOutsideArray && byte === 0xef && cursor.peek(1) === 0xbb && cursor.peek(2) === 0xbf) cursor.at += 2;
    else if (byte === RECORD_SEPARATOR && (expected === 'file' || this.hasSeparators)) this.hasSeparators = true;
    else if (expected === 'line' || (isOutsideArray && startsRecord(cursor))) return this.readLines(cursor);
    else if (byte === Byte.OpenArray && expected === 'file') this.expected = 'firstElement';
    else if (byte === Byte.Comma && expected === 'comma') this.expected = 'element';
    else if (byte === Byte.CloseArray && /firstElement|comma/.test(expected)) this.expected = 'nothing';
    else if (/element/i.test(expected) && !endsValue(byte)) return this.readElement(cursor);
    else throw this.badFile(`expected ${expectations[expected]}`);
    cursor.at++;
    return undefined;
  }

  private readElement(cursor: Cursor): RawRecord {
    const start = cursor.at;
    cursor.isCompact = cursor.peek() === Byte.OpenObject;
    cursor.walk();
    this.walkFurtherLines(cursor);
    this.expected = 'comma';
    return this.recordAt(cursor, start, cursor.at);
  }

  private readLines(cursor: Cursor): RawRecord {
    const start = cursor.at;
    const isObject = cursor.peek() === Byte.OpenObject;
    cursor.isCompact = isObject;
    if (isObject) cursor.walk();

    if (cursor.depth > 0) {
      // The line leaves brackets open. The start of the next line shows whether the record goes on there, or was cut.
      const lineEnd = cursor.at;
      const next = cursor.skipSpace();
      const isIndented = next !== undefined && cursor.bytes[cursor.at - 1] !== Byte.Newline;
      if (cursor.inString || !(isIndented || next === Byte.Quote || next === Byte.Comma || next === Byte.CloseObject)) {
        const hint = this.expected === 'file' ? `. ${WRAPPED}` : '';
        cursor.depth = 0;
        if (!cursor.inString) this.unclosed = { line: this.line, wholeLinesAfter: 0 };
        this.expected = 'line';
        return this.recordAt(cursor, start, lineEnd, `the record is not closed on its line${hint}`);
      }
      this.walkFurtherLines(cursor);
    }

    const isOneLine = cursor.line === this.line;
    // A CR alone also parts two records in a file whose other lines end in LF.
    if (cursor.peek() === Byte.Return && cursor.peek(1) === Byte.OpenObject) this.isBackToBack = true;
    const mayHaveNeighbour = isObject && (this.expected === 'file' || this.isBackToBack || !isOneLine);
    const hasNeighbour = mayHaveNeighbour && cursor.skipSpaceInLine() === Byte.OpenObject;
    const extra = hasNeighbour ? undefined : cursor.skipLine();
    this.isBackToBack ||= hasNeighbour;
    const hasExtra = extra !== undefined;
    // A comma after the very first record shows that the file is in another format, and not that one line is broken.
    if (isObject && hasExtra && (!isOneLine || (extra === Byte.Comma && !this.hasClosedRecord)))
      throw this.badFile(this.unclosed ? `${NO_COMMAS}. ${WRAPPED}` : NO_COMMAS);
    this.checkNotInside(isObject, extra);
    const fault = isObject ? NO_COMMAS : 'the line is not a JSON object';
    this.hasClosedRecord ||= isObject;
    this.expected = isOneLine ? 'line' : 'indentedRecord';
    return this.recordAt(cursor, start, cursor.at, hasExtra ? fault : undefined);
  }

  /** Refuses a record of several lines that is not indented, since an object inside it would pass for a record. */
  private checkNotInside(isObject: boolean, extra: number | undefined): void {
    const { unclosed } = this;
    if (!unclosed) return;
    if (endsValue(extra) && !(isObject && extra === Byte.Comma)) {
      throw this.badFile(`this continues line ${unclosed.line}. Put each record on one line, or indent it`);
    }
    // Two whole objects without a comma between them cannot be inside the unclosed record.
    if (isObject && extra === undefined && ++unclosed.wholeLinesAfter === 2) this.unclosed = undefined;
  }

  private walkFurtherLines(cursor: Cursor): void {
    while (cursor.depth > 0 || cursor.inString) {
      if (cursor.peek() === undefined) throw this.badFile('the record is not closed when the file ends');
      if (cursor.inString) throw this.badFile(`a string is not closed at the end of line ${cursor.line}`);
      cursor.isCompact = false;
      cursor.skipSpace();
      cursor.walk();
    }
  }

  private recordAt({ bytes, isCompact }: Cursor, start: number, end: number, fault?: string): RawRecord {
    let last = end;
    while (isSpace(bytes[last - 1])) last--;
    return { line: this.line, bytes: bytes.subarray(start, last), isCompact, fault };
  }

  private badFile(reason: string): BadFile {
    return new BadFile(`line ${this.line}: ${reason}.`);
  }
}

/** `jq` prints `null` for what is missing. That is a bad record, and does not mean that the file has another format. */
const startsRecord = (cursor: Cursor): boolean =>
  cursor.peek() === Byte.OpenObject ||
  (NULL.every((byte, at) => cursor.peek(at) === byte) && (cursor.peek(NULL.length) ?? 0) < Byte.Space);

const endsValue = (byte: number | undefined): boolean =>
  byte === Byte.Comma || byte === Byte.CloseArray || byte === Byte.CloseObject;
