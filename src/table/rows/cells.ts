// A cell is what one record gives one fed column. A plain value (values/plain.ts) is not copied: its cell only points to the
// member in the batch's bytes. Any other cell holds the text that the column's converter has made. For the statement, the
// cells of a column are joined into one list, which PostgreSQL splits far faster than it would parse JSON.
//
// The loops here run for every value of every batch, so they avoid allocations and calls. Measure any change to them.
import { randomBytes } from 'node:crypto';
import type { Arena } from '../../internal/arena.js';
import type { ArrayText } from '../../json/array-text.js';
import { Byte } from '../../json/byte.js';
import { Kind } from '../../json/kind.js';
import { decode } from '../../json/utf8.js';
import type { Parameter } from '../../postgres/driver/driver.js';
import type { FedColumn } from '../catalog/table.js';
import { BinaryArray } from '../values/binary.js';
import { isPlainNumber, maxPlainText, quotesOf, readPlain } from '../values/plain.js';

/** A column's text, `null` for NULL, or `undefined` where the record has no such member. */
export type Cell = string | null | undefined;

/** Says where a cell's value is. For a plain value, it is `Member` plus the number of that member in the batch's text. */
enum Location {
  Missing,
  Null,
  Converted,
  Member,
}

const LONG_VALUE = 256;

/** What is known of one column's cells, once they have been read. */
interface Summary {
  /** The converted cells, by position. A plain number from an object stays a number until it is sent. */
  converted: (string | number)[] | undefined;
  /** The cells in binary, if every one of them can be sent so. */
  binary: BinaryArray | undefined;
  /** How many records have a member for the column. */
  present: number;
  /** Whether any record has `null` for it. */
  hasNulls: boolean;
  /** At least the bytes that all its plain values take in the batch's text. */
  plainBytes: number;
}

export class Cells {
  /** The marks that stand between the cells of a list, and for NULL. No plain value holds one, since JSON must escape them. */
  separator = '\x1f';
  nullMark = '\x1e';

  /** The `Location` of every cell, a column at a time. */
  private readonly locations: Int32Array;
  private readonly summaries: Summary[] = [];

  constructor(
    columnCount: number,
    private readonly count: number,
    private readonly text: ArrayText | undefined,
    private readonly takesBinary: boolean,
    private readonly arena: Arena | undefined,
  ) {
    this.locations = arena?.ints(columnCount * count).fill(Location.Missing) ?? new Int32Array(columnCount * count);
  }

  /** Points a cell to a member of the batch's text. `readColumn` must judge it afterwards. */
  setMember(columnAt: number, position: number, member: number): void {
    this.locations[columnAt * this.count + position] = Location.Member + member;
  }

  /** The member that `setMember` has given a cell, or a negative number. */
  memberAt(columnAt: number, position: number): number {
    return (this.locations[columnAt * this.count + position] as number) - Location.Member;
  }

  /** Goes through the members that a column was given, and passes each to `convert` unless it is plain. */
  readColumn(column: FedColumn, convert: (column: FedColumn, position: number, member: number) => void): void {
    const { locations, count } = this;
    const text = this.text as ArrayText;
    const { source } = text;
    const { plainForm, isAlwaysGenerated } = column;
    const plainLength = maxPlainText(plainForm);
    const first = column.at * count;
    const summary = this.startColumn(column);
    for (let position = 0; position < count; position++) {
      const member = (locations[first + position] as number) - Location.Member;
      if (member < 0) {
        summary.binary?.addNull();
        continue;
      }
      summary.present++;
      const flags = text.flagsOf(member);
      if (flags === Kind.Null && !isAlwaysGenerated) {
        locations[first + position] = Location.Null;
        summary.hasNulls = true;
        summary.binary?.addNull();
        continue;
      }
      const start = text.startOf(member);
      const end = text.endOf(member);
      summary.plainBytes += end - start;
      // This is what `readPlain` would find for the commonest value of all, a string for a text column.
      if (flags === Kind.String && end - start <= plainLength) continue;
      const quotes = quotesOf(plainForm, flags);
      const number = readPlain(plainForm, flags, source, start + quotes, end - quotes);
      if (Number.isNaN(number)) convert(column, position, member);
      if (Number.isFinite(number)) summary.binary?.add(number);
      else summary.binary = undefined;
    }
  }

  /** Does the same for the values that objects have for a column, by position. It keeps the array and writes into it. */
  readValues(column: FedColumn, values: unknown[], convert: (position: number) => void): void {
    const { locations, count } = this;
    const { plainForm, isAlwaysGenerated } = column;
    const plainLength = maxPlainText(plainForm);
    const first = column.at * count;
    const summary = this.startColumn(column);
    summary.converted = values as string[];
    for (let position = 0; position < count; position++) {
      const value = values[position];
      if (value === undefined) {
        summary.binary?.addNull();
        continue;
      }
      summary.present++;
      if (value === null && !isAlwaysGenerated) {
        locations[first + position] = Location.Null;
        summary.hasNulls = true;
        summary.binary?.addNull();
      } else if (typeof value === 'number' && isPlainNumber(plainForm, value)) {
        locations[first + position] = Location.Converted;
        summary.binary?.add(value);
      } else if (typeof value === 'string' && value.length <= plainLength) {
        locations[first + position] = Location.Converted;
        this.avoidMarksIn(value);
      } else {
        convert(position);
        summary.binary = undefined;
      }
    }
  }

  setConverted(column: FedColumn, position: number, cell: string): void {
    this.locations[column.at * this.count + position] = Location.Converted;
    const summary = this.summaryOf(column);
    summary.converted ??= new Array(this.count);
    summary.converted[position] = cell;
    if (column.takesAnyText) this.avoidMarksIn(cell);
  }

  /** Drops a member of a delete, as if the record did not have it. */
  forget(column: FedColumn, position: number): void {
    this.locations[column.at * this.count + position] = Location.Missing;
    delete this.summaries[column.at]?.converted?.[position];
  }

  /** How many of the records at these positions have a member for the column. */
  countPresent(column: FedColumn, positions: readonly number[]): number {
    if (positions.length === this.count) return this.summaryOf(column).present;
    return positions.filter((position) => this.has(column, position)).length;
  }

  /** Whether any record of the batch has `null` for the column. */
  hasNulls(column: FedColumn): boolean {
    return this.summaryOf(column).hasNulls;
  }

  /** Whether the record has a member for the column, even one that is `null`. */
  has(column: FedColumn, position: number): boolean {
    return this.locationOf(column, position) !== Location.Missing;
  }

  hasValue(column: FedColumn, position: number): boolean {
    return this.locationOf(column, position) > Location.Null;
  }

  get(column: FedColumn, position: number): Cell {
    const location = this.locationOf(column, position);
    if (location === Location.Converted) return String(this.summaryOf(column).converted?.[position]);
    if (location < Location.Member) return location === Location.Null ? null : undefined;
    const text = this.text as ArrayText;
    const member = location - Location.Member;
    const quotes = quotesOf(column.plainForm, text.flagsOf(member));
    return decode(text.source, text.startOf(member) + quotes, text.endOf(member) - quotes);
  }

  /**
   * Whether the column can be sent in its own type, which saves PostgreSQL a cast. Several cells then go as a `binaryList`. A single
   * cell goes as its text, but only a connection that `takesBinary` can send a parameter of another type than text at all.
   */
  isTyped(column: FedColumn): boolean {
    return this.count === 1 ? this.takesBinary && !!column.binaryType : this.summaryOf(column).binary !== undefined;
  }

  /** The column's values in all the records, as an array of its own type. */
  binaryList(column: FedColumn): Uint8Array {
    return (this.summaryOf(column).binary as BinaryArray).bytes;
  }

  /** The column's cells at these positions, with the `separator` between them. */
  list(column: FedColumn, positions: readonly number[]): Parameter {
    const { text, separator, nullMark } = this;
    if (text && separator.length === 1) return this.copyList(text, column, positions);
    if (text) return positions.map((position) => this.get(column, position) ?? nullMark).join(separator);
    const values = this.summaryOf(column).converted as (string | number)[];
    return positions.map((position) => values[position] ?? nullMark).join(separator);
  }

  /** For each position, a 1 for each of these columns that the record has a member for, and a 0 for each other. */
  presenceList(columns: readonly FedColumn[], positions: readonly number[]): Uint8Array {
    const width = columns.length + this.separator.length;
    const list = Buffer.alloc(width * positions.length, '0'.repeat(columns.length) + this.separator);
    for (const [bit, column] of columns.entries()) {
      for (let row = 0; row < positions.length; row++) {
        if (this.has(column, positions[row] as number)) list[row * width + bit] = Byte.Zero + 1;
      }
    }
    return list.subarray(0, -this.separator.length);
  }

  private startColumn({ at, binaryType }: FedColumn): Summary {
    const binary =
      this.takesBinary && binaryType && this.count > 1
        ? new BinaryArray(binaryType, this.count, this.arena)
        : undefined;
    const summary = { converted: undefined, binary, present: 0, hasNulls: false, plainBytes: 0 };
    this.summaries[at] = summary;
    return summary;
  }

  private summaryOf(column: FedColumn): Summary {
    return this.summaries[column.at] as Summary;
  }

  /** If the cell holds the separator or is the null mark, both get a random ending that no cell will hold. */
  private avoidMarksIn(cell: string): void {
    if (cell !== this.nullMark && !cell.includes(this.separator)) return;
    const suffix = randomBytes(9).toString('base64');
    this.separator += suffix;
    this.nullMark += suffix;
  }

  /** At least the size of a list from `copyList`, and three bytes more for its copying of four bytes at a time. */
  private listSize(text: ArrayText, column: FedColumn, positions: readonly number[]): number {
    const { converted, plainBytes } = this.summaryOf(column);
    let size = 3 + 2 * positions.length;
    if (!converted && positions.length === this.count) return size + plainBytes;
    for (const position of positions) {
      const location = this.locationOf(column, position);
      if (location >= Location.Member)
        size += text.endOf(location - Location.Member) - text.startOf(location - Location.Member);
      else if (location === Location.Converted) size += Buffer.byteLength(converted?.[position] as string);
    }
    return size;
  }

  private locationOf(column: FedColumn, position: number): number {
    return this.locations[column.at * this.count + position] as number;
  }

  /** Makes the list straight from the batch's bytes, without a string for each value. */
  private copyList(text: ArrayText, column: FedColumn, positions: readonly number[]): Uint8Array {
    const { locations } = this;
    const { source } = text;
    const { plainForm } = column;
    const first = column.at * this.count;
    const converted = this.summaryOf(column).converted as string[];
    const separator = this.separator.charCodeAt(0);
    const nullMark = this.nullMark.charCodeAt(0);
    const size = this.listSize(text, column, positions);
    const list = this.arena?.bytes(size) ?? Buffer.allocUnsafe(size);
    const from = text.words;
    const to = new DataView(list.buffer, list.byteOffset, size);
    let at = 0;
    for (let row = 0; row < positions.length; row++) {
      const position = positions[row] as number;
      const location = locations[first + position] as number;
      if (location >= Location.Member) {
        const member = location - Location.Member;
        const quotes = quotesOf(plainForm, text.flagsOf(member));
        const start = text.startOf(member) + quotes;
        const length = text.endOf(member) - quotes - start;
        // For a few dozen bytes, a loop is quicker than a call of `copy`. What it takes past the value's end is overwritten.
        if (length > LONG_VALUE || start + length + 3 > source.length)
          list.set(source.subarray(start, start + length), at);
        else
          for (let done = 0; done < length; done += 4) to.setInt32(at + done, from.getInt32(start + done, true), true);
        at += length;
      } else if (location === Location.Converted) at += list.write(converted[position] as string, at);
      else list[at++] = nullMark;
      list[at++] = separator;
    }
    return list.subarray(0, Math.max(at - 1, 0));
  }
}
