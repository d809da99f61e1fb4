// Cuts a CSV file into records, chunk by chunk. A row that does not fit the header is a record with a fault, unless it
// shows that the header itself was misread. Then the file is refused.
import { isUtf8 } from 'node:buffer';
import { BadFile } from '../bad-file.js';
import { Leftover, type RawRecord, type Splitter } from '../splitter.js';
import { type Header, readHeader, startsJson, titleAdvice } from './header.js';
import type { CsvOptions } from './options.js';
import { RowPrinter } from './record-text.js';
import { Rows } from './rows.js';

/** The header, and what follows from it. */
interface Layout extends Header {
  readonly printer: RowPrinter;
  /** The positions of the columns that have no name. */
  readonly nameless: readonly number[];
}

export class CsvSplitter implements Splitter {
  private layout: Layout | undefined;
  private line = 1;
  private readonly leftover = new Leftover();
  private hasFittingRow = false;
  /** What was wrong with the first two rows, if they did not fit the header. */
  private readonly misfits: string[] = [];

  constructor(private readonly options: CsvOptions) {}

  get heading(): Buffer | undefined {
    return this.layout?.heading;
  }

  split(chunk?: Buffer): RawRecord[] {
    if (chunk && !this.leftover.isDueWith(chunk)) {
      this.leftover.add(chunk);
      return [];
    }
    const bytes = this.leftover.joinedWith(chunk);
    const start = this.layout ? 0 : this.readLayout(bytes, !chunk);
    const { layout } = this;
    if (!layout) {
      this.keep(bytes, this.line);
      return [];
    }

    const rows = new Rows(bytes, layout.cellEnds, !chunk, this.line, start);
    const records: RawRecord[] = [];
    while (rows.next()) if (!rows.isEmpty()) records.push(layout.printer.print(rows, this.faultOf(rows, layout)));
    this.keep(bytes.subarray(rows.end), rows.nextLine);
    if (!chunk && !this.hasFittingRow && this.misfits.length > 1) throw new BadFile(`${this.misfits[0]}.`);
    return records;
  }

  /** Once a record has shown that the names are valid, only a row's shape, size and characters can make it bad. */
  skipValid(chunk: Buffer, maxRecordBytes: number): number {
    const { layout } = this;
    if (!layout || !this.hasFittingRow || this.options.jsonColumns || !this.leftover.isDueWith(chunk)) return 0;
    const bytes = this.leftover.joinedWith(chunk);
    const rows = new Rows(bytes, layout.cellEnds, false, this.line);
    let count = 0;
    while (rows.next()) {
      if (rows.isEmpty()) continue;
      if (rows.fault || misfitOf(rows, layout) || layout.printer.mostBytes(rows) > maxRecordBytes) return 0;
      count++;
    }
    if (count === 0 || bytes.includes(0) || !isUtf8(bytes.subarray(0, rows.end))) return 0;
    this.keep(bytes.subarray(rows.end), rows.nextLine);
    return count;
  }

  /** Returns where the rows start, if the bytes hold the whole header. */
  private readLayout(bytes: Buffer, isEndOfFile: boolean): number {
    const header = readHeader(bytes, isEndOfFile, this.options);
    if (!header && isEndOfFile && this.options.skipLines) throw new BadFile('--skip-lines leaves no header.');
    if (!header) return 0;
    const nameless = header.columns.flatMap(({ name }, cell) => (name ? [] : [cell]));
    this.layout = { ...header, printer: new RowPrinter(header.columns, this.options.nullText), nameless };
    this.line = header.nextLine;
    return header.heading.length;
  }

  private keep(rest: Buffer, line: number): void {
    this.leftover.replace(rest);
    this.line = line;
    if (this.leftover.isTooLong) {
      throw new BadFile(`line ${line}: the row does not end within 64 MiB. Most likely a quote is not closed.`);
    }
  }

  private faultOf(rows: Rows, layout: Layout): string | undefined {
    const isFirst = !this.hasFittingRow && !this.options.jsonColumns;
    if (isFirst && startsJson(rows.bytes.subarray(rows.start, rows.end))) {
      throw new BadFile(`line ${rows.line}: this is JSON. Remove the title or comment above it.`);
    }
    if (rows.fault) return rows.fault;
    const misfit = misfitOf(rows, layout);
    this.hasFittingRow ||= !misfit;
    if (!misfit) return undefined;

    // A header with a single name may be the first line of a title. The title's other lines would fit it, so a row that
    // fits proves nothing then.
    const hasOneName = layout.columns.length - layout.nameless.length === 1 && !this.options.delimiter;
    if (this.hasFittingRow && !hasOneName) return misfit;
    const fault = `${misfit}. ${titleAdvice(layout.line)}. If it is the header, see --delimiter`;
    if (hasOneName) throw new BadFile(`line ${rows.line}: ${fault}.`);
    if (this.misfits.length < 2) this.misfits.push(`line ${rows.line}: ${fault}`);
    return fault;
  }
}

/** Says how the current row differs from the header, if it does. */
function misfitOf(rows: Rows, { columns, nameless }: Layout): string | undefined {
  const { cellCount } = rows;
  if (cellCount !== columns.length) {
    return `the row has ${cellCount} ${cellCount === 1 ? 'cell' : 'cells'}, but the header has ${columns.length}`;
  }
  for (const cell of nameless) {
    if (rows.cellText(cell).trim()) return `cell ${cell + 1} has a value, but the header has no name for it`;
  }
  return undefined;
}
