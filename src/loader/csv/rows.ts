// Finds the rows and cells in a part of a CSV file, by the rules of RFC 4180.
//
// Beyond those, a line may end in LF, CRLF or CR, a quote inside a bare cell is an ordinary character, and spaces may
// stand around a quoted cell. This is not left to a library, because the one that tells `""` from a bare empty cell,
// csv-parse, takes several times as long as all the rest of a load. A property test compares the two.
import { Byte } from '../../json/byte.js';
import { BadFile } from '../bad-file.js';

const QUOTING = 'Put a cell that has quotes in quotes, and double those inside it';

const unclosedQuote = (line: number): BadFile =>
  new BadFile(`line ${line}: a quote is not closed at the end of its cell. ${QUOTING}.`);

/** Returns a table that has 1 for each byte that ends a bare cell. */
export function cellEndsOf(delimiters: string): Uint8Array {
  const table = new Uint8Array(256);
  for (const byte of Buffer.from(`${delimiters}\r\n`)) table[byte] = 1;
  return table;
}

/** After each call of `next`, its members describe one row. */
export class Rows {
  /** Where the row starts, and on which line. */
  start = 0;
  line = 0;
  cellCount = 0;
  fault: string | undefined;
  /** The start and the end of each cell in turn, with its quotes if it has any. */
  private readonly bounds: number[] = [];

  constructor(
    readonly bytes: Buffer,
    private readonly cellEnds: Uint8Array,
    private readonly isEndOfFile: boolean,
    /** The line on which the next row starts. */
    public nextLine: number,
    /** Where the row ends, after its line end. */
    public end = 0,
  ) {}

  /** Moves to the next row. It returns false if the bytes do not hold all of one. */
  next(): boolean {
    const { bytes, cellEnds, bounds } = this;
    const { length } = bytes;
    let at = this.end;
    let line = this.nextLine;
    let count = 0;
    let fault: string | undefined;
    if (at >= length) return false;

    for (; ; at++) {
      bounds[2 * count] = at;
      at = this.afterSpaces(at);
      if (bytes[at] === Byte.Quote) {
        bounds[2 * count] = at;
        for (at++; at < length; at++) {
          const byte = bytes[at];
          if (byte === Byte.Quote && bytes[at + 1] !== Byte.Quote) break;
          if (byte === Byte.Quote) at++;
          else if (byte === Byte.Newline || (byte === Byte.Return && bytes[at + 1] !== Byte.Newline)) line++;
        }
        if (at >= length && this.isEndOfFile) throw unclosedQuote(this.nextLine);
        bounds[2 * count + 1] = ++at;
        for (at = this.afterSpaces(at); at < length && !cellEnds[bytes[at] as number]; at++) {
          fault ??= `cell ${count + 1} goes on after its closing quote. ${QUOTING}`;
        }
      } else {
        while (at < length && !cellEnds[bytes[at] as number]) at++;
        bounds[2 * count + 1] = at;
      }
      count++;
      // A quote that was left open has run into later rows, up to the quote that opens another cell.
      if (fault && line > this.nextLine) throw unclosedQuote(this.nextLine);
      if (at >= length || bytes[at] === Byte.Newline || bytes[at] === Byte.Return) break;
    }
    // A CR at the very end may be the first half of a CRLF.
    if (!this.isEndOfFile && at >= length - 1 && bytes[at] !== Byte.Newline) return false;

    this.start = this.end;
    this.end = Math.min(at + (bytes[at] === Byte.Return && bytes[at + 1] === Byte.Newline ? 2 : 1), length);
    this.line = this.nextLine;
    this.nextLine = line + 1;
    this.cellCount = count;
    this.fault = fault;
    return true;
  }

  /** Whether the row has only delimiters and white space, as a spreadsheet saves an empty row. */
  isEmpty(): boolean {
    for (let at = this.start; at < this.end; at++) {
      const byte = this.bytes[at] as number;
      if (!this.cellEnds[byte] && byte !== Byte.Space && byte !== Byte.Tab) return false;
    }
    return true;
  }

  cellStart(cell: number): number {
    return this.bounds[2 * cell] as number;
  }

  cellEnd(cell: number): number {
    return this.bounds[2 * cell + 1] as number;
  }

  cellText(cell: number): string {
    const text = this.bytes.toString('utf8', this.cellStart(cell), this.cellEnd(cell));
    return text.startsWith('"') ? text.slice(1, -1).replaceAll('""', '"') : text;
  }

  private afterSpaces(start: number): number {
    let at = start;
    while (this.bytes[at] === Byte.Space && !this.cellEnds[Byte.Space]) at++;
    return at;
  }
}
