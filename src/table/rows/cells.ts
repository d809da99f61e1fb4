// What each record gives each fed column. A plain value stays where it is in the batch's text, and any other is kept as the
// text that its converter has made. Either way, a column goes to PostgreSQL as one list, which it splits far faster than
// it parses JSON.
import { randomBytes } from 'node:crypto';
import type { ArrayText } from '../../json/array-text.js';
import { Byte } from '../../json/byte.js';
import { Kind } from '../../json/kind.js';
import { decode } from '../../json/utf8.js';
import type { Parameter } from '../../postgres/driver/driver.js';
import type { FedColumn } from '../catalog/table.js';
import { type BinaryType, binaryArray } from '../values/binary.js';
import { isPlainNumber, quotesOf, readPlain } from '../values/plain.js';

/** A column's text, `null` for NULL, or `undefined` where the record has no such member. */
export type Cell = string | null | undefined;

/** A slot of `Member` or more holds that much more than the number of a member in the batch's text. */
enum Slot {
  Missing,
  Null,
  Converted,
  Member,
}

// biome-ignore lint/suspicious/noControlCharactersInRegex: these are the two marks
const HAS_MARK = /[\x1e\x1f]/;

const LONG_VALUE = 256;

export class Cells {
  /** What stands between the cells of a list, and for NULL. JSON has these only as escapes, so no plain value holds one. */
  separator = '\x1f';
  nullMark = '\x1e';

  /** One for each column and position, a column at a time. */
  private readonly slots: Int32Array;
  /** By column and then by position. A plain number of an object stays a number until its text is needed. */
  private readonly converted: ((string | number)[] | undefined)[] = [];
  /** By column and then by position, for a column whose values all have a number. NaN is NULL. */
  private readonly numbers: (readonly number[] | undefined)[] = [];

  constructor(
    columnCount: number,
    private readonly count: number,
    private readonly text: ArrayText | undefined,
  ) {
    this.slots = new Int32Array(columnCount * count);
  }

  /** Gives a cell to a member of the batch's text. `readColumn` must follow. */
  setMember(columnAt: number, position: number, member: number): void {
    this.slots[columnAt * this.count + position] = Slot.Member + member;
  }

  /**
   * Goes through the members that a column was given, and passes each to `convert` unless it is plain. With `keepsNumbers`,
   * the numbers of the values are kept for `binaryList`.
   */
  readColumn(column: FedColumn, keepsNumbers: boolean, convert: (position: number, member: number) => void): void {
    const { slots, count } = this;
    const text = this.text as ArrayText;
    const { plainForm, isAlwaysGenerated } = column;
    const first = column.at * count;
    const numbers = keepsNumbers ? new Array<number>(count).fill(Number.NaN) : undefined;
    let hasAllNumbers = keepsNumbers;
    for (let position = 0; position < count; position++) {
      const member = (slots[first + position] as number) - Slot.Member;
      if (member < 0) continue;
      const flags = text.flagsOf(member);
      if (flags === Kind.Null && !isAlwaysGenerated) {
        slots[first + position] = Slot.Null;
        continue;
      }
      const quotes = quotesOf(plainForm, flags);
      const number = readPlain(
        plainForm,
        flags,
        text.source,
        text.startOf(member) + quotes,
        text.endOf(member) - quotes,
      );
      if (Number.isNaN(number)) convert(position, member);
      if (!Number.isFinite(number)) hasAllNumbers = false;
      else if (numbers) numbers[position] = number;
    }
    if (hasAllNumbers) this.numbers[column.at] = numbers;
  }

  /** The same for the values that objects have for a column, by position. It keeps the array. */
  readValues(column: FedColumn, values: unknown[], keepsNumbers: boolean, convert: (position: number) => void): void {
    const { slots, count } = this;
    const { plainForm, isAlwaysGenerated } = column;
    const freeLength = isAlwaysGenerated ? -1 : column.freeLength;
    const first = column.at * count;
    const numbers = keepsNumbers ? new Array<number>(count).fill(Number.NaN) : undefined;
    let hasAllNumbers = keepsNumbers;
    this.converted[column.at] = values as string[];
    for (let position = 0; position < count; position++) {
      const value = values[position];
      if (value === undefined) continue;
      if (value === null && !isAlwaysGenerated) slots[first + position] = Slot.Null;
      else if (typeof value === 'number' && isPlainNumber(plainForm, value)) {
        slots[first + position] = Slot.Converted;
        if (numbers) numbers[position] = value;
      } else {
        if (typeof value === 'string' && value.length <= freeLength) this.setConverted(column, position, value);
        else convert(position);
        hasAllNumbers = false;
      }
    }
    if (hasAllNumbers) this.numbers[column.at] = numbers;
  }

  setConverted(column: FedColumn, position: number, cell: string): void {
    this.slots[column.at * this.count + position] = Slot.Converted;
    this.converted[column.at] ??= new Array(this.count);
    (this.converted[column.at] as string[])[position] = cell;
    if (column.takesAnyText && this.separator.length === 1 && HAS_MARK.test(cell)) {
      const suffix = randomBytes(9).toString('base64');
      this.separator += suffix;
      this.nullMark += suffix;
    }
  }

  /** Whether the record has a member for the column, be it null. */
  has(column: FedColumn, position: number): boolean {
    return this.slotOf(column, position) !== Slot.Missing;
  }

  hasValue(column: FedColumn, position: number): boolean {
    return this.slotOf(column, position) > Slot.Null;
  }

  get(column: FedColumn, position: number): Cell {
    const slot = this.slotOf(column, position);
    if (slot === Slot.Converted) return String(this.converted[column.at]?.[position]);
    if (slot < Slot.Member) return slot === Slot.Null ? null : undefined;
    const text = this.text as ArrayText;
    const member = slot - Slot.Member;
    const quotes = quotesOf(column.plainForm, text.flagsOf(member));
    return decode(text.source, text.startOf(member) + quotes, text.endOf(member) - quotes);
  }

  hasBinaryList(column: FedColumn): boolean {
    return this.numbers[column.at] !== undefined;
  }

  /** The column's values in all the records, as an array of its own type. */
  binaryList(column: FedColumn): Uint8Array {
    return binaryArray(column.binaryType as BinaryType, this.numbers[column.at] as number[]);
  }

  /** The column's cells at these positions, with the `separator` between them. */
  list(column: FedColumn, positions: readonly number[]): Parameter {
    const { text, separator, nullMark } = this;
    if (text && separator.length === 1) return this.copyList(text, column, positions);
    if (text) return positions.map((position) => this.get(column, position) ?? nullMark).join(separator);
    const values = this.converted[column.at] as (string | number)[];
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

  private slotOf(column: FedColumn, position: number): number {
    return this.slots[column.at * this.count + position] as number;
  }

  private copyList(text: ArrayText, column: FedColumn, positions: readonly number[]): Uint8Array {
    const { slots } = this;
    const { source } = text;
    const { plainForm } = column;
    const first = column.at * this.count;
    const converted = this.converted[column.at] as string[];
    const [separator, nullMark] = [this.separator.charCodeAt(0), this.nullMark.charCodeAt(0)];
    let size = 3;
    for (let row = 0; row < positions.length; row++) {
      const position = positions[row] as number;
      const slot = slots[first + position] as number;
      if (slot >= Slot.Member) size += text.endOf(slot - Slot.Member) - text.startOf(slot - Slot.Member) + 1;
      else size += slot === Slot.Converted ? Buffer.byteLength(converted[position] as string) + 1 : 2;
    }

    const list = Buffer.allocUnsafe(size);
    const from = new DataView(source.buffer, source.byteOffset, source.length);
    const to = new DataView(list.buffer, list.byteOffset, size);
    let at = 0;
    for (let row = 0; row < positions.length; row++) {
      const position = positions[row] as number;
      const slot = slots[first + position] as number;
      if (slot >= Slot.Member) {
        const member = slot - Slot.Member;
        const quotes = quotesOf(plainForm, text.flagsOf(member));
        const start = text.startOf(member) + quotes;
        const length = text.endOf(member) - quotes - start;
        // For a few dozen bytes, a loop is quicker than a call of `copy`. What it takes past the value's end is overwritten.
        if (length > LONG_VALUE || start + length + 3 > source.length)
          list.set(source.subarray(start, start + length), at);
        else
          for (let done = 0; done < length; done += 4) to.setInt32(at + done, from.getInt32(start + done, true), true);
        at += length;
      } else if (slot === Slot.Converted) at += list.write(converted[position] as string, at);
      else list[at++] = nullMark;
      list[at++] = separator;
    }
    return list.subarray(0, Math.max(at - 1, 0));
  }
}
