// What each record gives each fed column. A plain value stays where it is in the batch's text, and any other is kept as the
// text that its converter has made. Either way, a column goes to PostgreSQL as one list, which it splits far faster than
// it parses JSON.
import { randomBytes } from 'node:crypto';
import type { ArrayText } from '../../json/array-text.js';
import { Byte } from '../../json/byte.js';
import { decode } from '../../json/utf8.js';
import type { Parameter } from '../drivers/driver.js';
import type { FedColumn } from './table.js';
import { type BinaryType, binaryArray } from './values/binary.js';
import { NO_NUMBER, quotesOf } from './values/plain.js';

/** A column's text, `null` for NULL, or `undefined` where the record has no such member. */
export type Cell = string | null | undefined;

/** A slot of `Plain` or more holds that much more than the number of a member in the batch's text. */
enum Slot {
  Missing,
  Null,
  Converted,
  Plain,
}

// biome-ignore lint/suspicious/noControlCharactersInRegex: these are the two marks
const HAS_MARK = /[\x1e\x1f]/;

export class Cells {
  /** What stands between the cells of a list, and for NULL. JSON has these only as escapes, so no plain value holds one. */
  separator = '\x1f';
  nullMark = '\x1e';

  /** One for each column and position, a column at a time. */
  private readonly slots: Int32Array;
  /** By column and then by position. */
  private readonly converted: (string[] | undefined)[] = [];
  /** By column and then by position, for a column of a binary type while all its values have a number. NaN is NULL. */
  private readonly numbers: (Float64Array | undefined)[];

  /** With `takesBinary`, the numbers of plain values are kept for `binaryList`. */
  constructor(
    columns: readonly FedColumn[],
    private readonly count: number,
    private readonly text: ArrayText | undefined,
    takesBinary: boolean,
  ) {
    this.slots = new Int32Array(columns.length * count);
    const binary = takesBinary && text && count > 1 ? columns.filter(({ binaryType }) => binaryType) : [];
    this.numbers = new Array(columns.length).fill(undefined);
    if (binary.length === 0) return;
    const all = new Float64Array(binary.length * count).fill(Number.NaN);
    for (const [at, column] of binary.entries()) this.numbers[column.at] = all.subarray(at * count, (at + 1) * count);
  }

  setNull(column: FedColumn, position: number): void {
    this.slots[column.at * this.count + position] = Slot.Null;
  }

  /** `number` is what `readPlain` gave. */
  setPlain(column: FedColumn, position: number, member: number, number: number): void {
    this.slots[column.at * this.count + position] = Slot.Plain + member;
    const numbers = this.numbers[column.at];
    if (numbers === undefined) return;
    if (number === NO_NUMBER) this.numbers[column.at] = undefined;
    else numbers[position] = number;
  }

  setConverted(column: FedColumn, position: number, cell: string): void {
    this.slots[column.at * this.count + position] = Slot.Converted;
    this.numbers[column.at] = undefined;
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
    if (slot < Slot.Plain) return slot === Slot.Null ? null : this.converted[column.at]?.[position];
    const text = this.text as ArrayText;
    const member = slot - Slot.Plain;
    const quotes = quotesOf(column.plainForm, text.flagsOf(member));
    return decode(text.source, text.startOf(member) + quotes, text.endOf(member) - quotes);
  }

  hasBinaryList(column: FedColumn): boolean {
    return this.numbers[column.at] !== undefined;
  }

  /** The column's values in all the records, as an array of its own type. */
  binaryList(column: FedColumn): Uint8Array {
    return binaryArray(column.binaryType as BinaryType, this.numbers[column.at] as Float64Array);
  }

  /** The column's cells at these positions, with the `separator` between them. */
  list(column: FedColumn, positions: readonly number[]): Parameter {
    const { text, separator, nullMark } = this;
    if (text && separator.length === 1) return this.copyList(text, column, positions);
    return positions.map((position) => this.get(column, position) ?? nullMark).join(separator);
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
    const { source } = text;
    const converted = this.converted[column.at] as string[];
    const [separator, nullMark] = [this.separator.charCodeAt(0), this.nullMark.charCodeAt(0)];
    let size = 0;
    for (const position of positions) {
      const slot = this.slotOf(column, position);
      if (slot >= Slot.Plain) size += text.endOf(slot - Slot.Plain) - text.startOf(slot - Slot.Plain) + 1;
      else size += slot === Slot.Converted ? Buffer.byteLength(converted[position] as string) + 1 : 2;
    }

    const list = Buffer.allocUnsafe(size);
    const from = new DataView(source.buffer, source.byteOffset, source.length);
    const to = new DataView(list.buffer, list.byteOffset, size);
    let at = 0;
    for (const position of positions) {
      const slot = this.slotOf(column, position);
      if (slot >= Slot.Plain) {
        const member = slot - Slot.Plain;
        const quotes = quotesOf(column.plainForm, text.flagsOf(member));
        const end = text.endOf(member) - quotes;
        // For a few dozen bytes, a loop is quicker than a call of `copy`.
        let next = text.startOf(member) + quotes;
        for (; next + 4 <= end; next += 4, at += 4) to.setInt32(at, from.getInt32(next, true), true);
        while (next < end) list[at++] = source[next++] as number;
      } else if (slot === Slot.Converted) at += list.write(converted[position] as string, at);
      else list[at++] = nullMark;
      list[at++] = separator;
    }
    return list.subarray(0, Math.max(at - 1, 0));
  }
}
