import { LoadStop, type Position, stopAt } from './errors.js';

const TAB = 0x09;
const NEWLINE = 0x0a;
const RETURN = 0x0d;
const SPACE = 0x20;
const QUOTE = 0x22;
const COMMA = 0x2c;
const COLON = 0x3a;
const OPEN_ARRAY = 0x5b;
const BACKSLASH = 0x5c;
const CLOSE_ARRAY = 0x5d;
const OPEN_OBJECT = 0x7b;
const CLOSE_OBJECT = 0x7d;

const punctuation = new Set([QUOTE, COMMA, COLON, OPEN_ARRAY, CLOSE_ARRAY, OPEN_OBJECT, CLOSE_OBJECT]);

/** What may come next outside a record, in the words of an error message. */
const expectations = {
  file: 'a JSON array or JSON Lines',
  line: 'a record, which is a JSON object',
  lineEnd: 'the end of the line, since JSON Lines has one record on each and no commas between them',
  firstElement: 'a record, which is a JSON object, or "]"',
  element: 'a record, which is a JSON object, after the comma',
  comma: '"," or "]" after a record',
  nothing: 'nothing after the "]" that ends the array',
};

/**
 * Cuts a JSON array or JSON Lines into records without white space, holding one record at most. It checks what stands
 * between records, and leaves what is inside them to a parser.
 */
export class Splitter {
  private readonly record: Uint8Array;
  private length = 0;
  private expected: keyof typeof expectations = 'file';
  private depth = 0;
  private inString = false;
  private escaped = false;
  private afterSpace = false;
  private index = 0;
  private line = 1;
  private recordLine = 1;

  /** The bytes that `onRecord` gets are valid only during the call. */
  constructor(
    maxRecordBytes: number,
    private readonly onRecord: (bytes: Uint8Array, position: Position) => void,
  ) {
    this.record = new Uint8Array(maxRecordBytes);
  }

  write(chunk: Uint8Array): void {
    for (let at = 0; at < chunk.length; at++) {
      const byte = chunk[at] as number;
      if (this.inString) this.takeInString(byte);
      else if (byte === NEWLINE) this.endLine();
      else if (byte === SPACE || byte === TAB || byte === RETURN) this.afterSpace = true;
      else if (this.depth > 0) this.takeInRecord(byte);
      else this.takeBetweenRecords(byte);
    }
  }

  end(): void {
    if (this.depth > 0) throw this.stop('the record is not closed when the file ends.');
    if (['firstElement', 'element', 'comma'].includes(this.expected)) {
      throw this.stop('the file ends before the "]" of its array.');
    }
  }

  private takeInString(byte: number): void {
    if (byte === NEWLINE) throw this.stop(`a string is not closed at the end of line ${this.line}.`);
    this.keep(byte);
    this.inString = this.escaped || byte !== QUOTE;
    this.escaped = !this.escaped && byte === BACKSLASH;
  }

  private endLine(): void {
    if (this.expected === 'lineEnd') {
      if (this.depth > 0)
        throw this.stop(
          'the record is not closed on its line, as JSON Lines requires. If an object wraps the records, extract their array first.',
        );
      this.expected = 'line';
    }
    this.afterSpace = true;
    this.line++;
  }

  private takeInRecord(byte: number): void {
    // Dropping the space from `1 2` would turn bad syntax into another number.
    if (this.afterSpace && !punctuation.has(byte) && !punctuation.has(this.record[this.length - 1] as number)) {
      this.keep(SPACE);
    }
    this.afterSpace = false;
    this.keep(byte);
    if (byte === QUOTE) this.inString = true;
    else if (byte === OPEN_OBJECT || byte === OPEN_ARRAY) this.depth++;
    else if ((byte === CLOSE_OBJECT || byte === CLOSE_ARRAY) && --this.depth === 0) {
      this.onRecord(this.record.subarray(0, this.length), { index: this.index++, line: this.recordLine });
      this.length = 0;
    }
  }

  private takeBetweenRecords(byte: number): void {
    const { expected } = this;
    const inLines = expected === 'file' || expected === 'line';
    if (byte === OPEN_OBJECT && (inLines || expected === 'firstElement' || expected === 'element')) {
      this.expected = inLines ? 'lineEnd' : 'comma';
      this.recordLine = this.line;
      this.takeInRecord(byte);
    } else if (byte === OPEN_ARRAY && expected === 'file') this.expected = 'firstElement';
    else if (byte === COMMA && expected === 'comma') this.expected = 'element';
    else if (byte === CLOSE_ARRAY && (expected === 'comma' || expected === 'firstElement')) this.expected = 'nothing';
    else if (expected === 'file') {
      throw new LoadStop(`The file is not ${expectations.file}. Convert CSV or any other format first.`);
    } else throw this.stop(`expected ${expectations[expected]}.`);
  }

  private keep(byte: number): void {
    if (this.length === this.record.length) {
      throw this.stop(`the record is larger than the ${this.length} bytes that --batch-bytes allows, or not closed.`);
    }
    this.record[this.length++] = byte;
  }

  private stop(reason: string): LoadStop {
    const line = this.depth > 0 ? this.recordLine : this.line;
    return stopAt(
      { index: this.expected === 'lineEnd' && this.depth === 0 ? this.index - 1 : this.index, line },
      reason,
    );
  }
}
