// The text that is sent for a row of a CSV file. It is what `JSON.stringify` makes of an object with the named columns
// in the header's order: `null` for a bare empty cell or the `nullText`, and a string for any other. A cell that holds
// JSON is written as it would be in a JSON file. So the text does not depend on the delimiter, needless quotes, the
// encoding or the ends of rows. The server recognises a stored batch by its text, so this format must never change.
import { isUtf8 } from 'node:buffer';
import { Byte } from '../../json/byte.js';
import { NOT_UTF8 } from '../bad-file.js';
import { syntaxErrorIn, textOf } from '../json/record-text.js';
import type { RawRecord } from '../splitter.js';
import type { Column } from './header.js';
import type { Rows } from './rows.js';

const BUFFER_BYTES = 512 * 1024;
const NULL = Buffer.from('null');

/** How JSON writes each ASCII character in a string. */
const ESCAPES = Array.from({ length: 128 }, (_, byte) =>
  Buffer.from(JSON.stringify(String.fromCharCode(byte)).slice(1, -1)),
);

interface Member {
  readonly cell: number;
  /** The text before the value, such as `,"qty":`. */
  readonly lead: Buffer;
  readonly column: Column;
}

export class RowPrinter {
  private readonly members: readonly Member[];
  /** The size of a record whose cells are all `null`. */
  private readonly emptyBytes: number;
  private readonly nullText: Buffer | undefined;
  /** Records are written one after another into this buffer. A buffer for each would be slow. */
  private buffer = Buffer.alloc(0);
  private used = 0;

  constructor(columns: readonly Column[], nullText: string | undefined) {
    // A shell makes the empty string of `--null-text ""`.
    this.nullText = nullText === undefined ? undefined : Buffer.from(nullText || '""');
    const named = [...columns.entries()].filter(([, { name }]) => name);
    this.members = named.map(([cell, column], at) => {
      return { cell, column, lead: Buffer.from(`${at === 0 ? '{' : ','}${JSON.stringify(column.name)}:`) };
    });
    this.emptyBytes = this.members.reduce((sum, { lead }) => sum + lead.length + NULL.length, '}'.length);
  }

  /** The most bytes that the text of the current row can have. */
  mostBytes({ start, end }: Rows): number {
    return this.emptyBytes + (end - start) * '\\u0000'.length;
  }

  /** Makes the record of the current row. A row that has a `fault` gets no text. */
  print(rows: Rows, fault: string | undefined): RawRecord {
    const row = rows.bytes.subarray(rows.start, rows.end);
    const mostBytes = this.mostBytes(rows);
    if (this.used + mostBytes > this.buffer.length) {
      this.buffer = Buffer.allocUnsafe(Math.max(2 * mostBytes, BUFFER_BYTES));
      this.used = 0;
    }
    const start = this.used;
    const cause = fault ?? this.write(rows, row);
    return { line: rows.line, bytes: this.buffer.subarray(start, this.used), isCompact: true, fault: cause, row };
  }

  /** Adds the record to the buffer, or returns why it cannot. */
  private write(rows: Rows, row: Buffer): string | undefined {
    const { buffer, nullText } = this;
    let at = this.used;
    for (const { cell, lead, column } of this.members) {
      at = copy(lead, buffer, at);
      const start = rows.cellStart(cell);
      const end = rows.cellEnd(cell);
      const isNull =
        start === end || (end - start === nullText?.length && nullText.compare(rows.bytes, start, end) === 0);
      if (isNull) at = copy(NULL, buffer, at);
      else if (!column.isJson) at = writeString(rows.bytes, start, end, buffer, at);
      else {
        if (!isUtf8(row)) return `the record ${NOT_UTF8}`;
        // A program that quotes every cell writes `""` for no value.
        const json = rows.cellText(cell).trim() || 'null';
        const error = syntaxErrorIn(json);
        if (error) return `"${column.name}" is among --json-columns, but its cell is not valid JSON: ${error}`;
        at += buffer.write(textOf({ bytes: Buffer.from(json), fault: undefined }) as string, at);
      }
    }
    buffer[at] = Byte.CloseObject;
    this.used = at + 1;
    return undefined;
  }
}

/** For a few bytes, a loop is quicker than `set`. It returns the end of the copy. */
function copy(source: Buffer, target: Buffer, start: number): number {
  const { length } = source;
  for (let at = 0; at < length; at++) target[start + at] = source[at] as number;
  return start + length;
}

/** Writes a cell as a JSON string, and returns the end of that. */
function writeString(source: Buffer, start: number, end: number, target: Buffer, targetStart: number): number {
  const quotes = source[start] === Byte.Quote ? 1 : 0;
  let to = targetStart;
  target[to++] = Byte.Quote;
  for (let at = start + quotes; at < end - quotes; at++) {
    const byte = source[at] as number;
    if (byte >= Byte.Space && byte !== Byte.Quote && byte !== Byte.Backslash) target[to++] = byte;
    else {
      to = copy(ESCAPES[byte] as Buffer, target, to);
      // Inside quotes, two quotes stand for one.
      if (byte === Byte.Quote) at += quotes;
    }
  }
  target[to++] = Byte.Quote;
  return to;
}
