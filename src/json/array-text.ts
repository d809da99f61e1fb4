// The text of a JSON array, with the reader's notes on where its parts lie. An element is known by its position in the array.
// A member of an element is known by its number, counted through the whole text. Nothing is decoded until it is asked for.
import type { InputError } from '../problems/problem.js';
import { Byte } from './byte.js';
import { ExactNumber, type JsonObject, type JsonValue } from './exact-number.js';
import { IntRows, ROW_WIDTH } from './int-rows.js';
import { Flag, Kind } from './kind.js';
import { needsExactNumber, withExactNumbers } from './long-numbers.js';
import { decodable, decode, decodeAsLatin1 } from './utf8.js';

/** A value that is valid JSON, but that PostgreSQL cannot hold or that could change a prototype. */
export interface Unstorable extends InputError {
  /** The position of the element that holds the value. */
  readonly index: number;
}

/** What the reader has noted. */
interface Layout {
  readonly source: Uint8Array;
  readonly words: DataView;
  readonly names: readonly string[];
  /** A row for each element, with the cells of `ElementCell`. */
  readonly elements: IntRows;
  /** A row for each member of an element, with the cells of `Cell`. */
  readonly members: IntRows;
  /** A row like those of `members` for each long number that is nested more deeply. */
  readonly longNumbers: IntRows;
  /** How many strings have bytes above 127, at any depth. A name counts at least once. */
  readonly nonAsciiStrings: number;
  readonly hasLongNumbers: boolean;
}

/** Where a value starts and ends in `source`, the index of its name, and its `Kind` and `Flag`s. */
enum Cell {
  Start,
  End,
  Name,
  Found,
}

/** Where an element starts and ends, and how many members and long numbers the text has up to that end. */
enum ElementCell {
  Start,
  End,
  MembersSoFar,
  LongNumbersSoFar,
}

export class ArrayText {
  /** The bytes that all offsets refer to. After `select`, they still include the elements that were left out. */
  readonly source: Uint8Array;
  /** The same memory, for reading four bytes at a time. */
  readonly words: DataView;
  /** The distinct names of the members of the elements in `source`. */
  readonly names: readonly string[];
  /** How many elements there are. */
  readonly count: number;

  private memberCells: Int32Array;
  private joined: Uint8Array | undefined;

  /** With `selected`, only the elements with those rows in `layout.elements` belong to the array. */
  constructor(
    private readonly layout: Layout,
    private readonly selected?: readonly number[],
  ) {
    this.source = layout.source;
    this.words = layout.words;
    this.names = layout.names;
    this.count = selected?.length ?? layout.elements.count;
    this.memberCells = layout.members.cells;
  }

  /** The array as UTF-8, in which each element stands as it was written. */
  get bytes(): Uint8Array {
    this.joined ??= this.selected ? this.join() : this.source;
    return this.joined;
  }

  /** Gives an array of only the elements at these positions, without copying any text. */
  select(positions: readonly number[]): ArrayText {
    const rows = positions.map((position) => this.rowOf(position));
    return new ArrayText(this.layout, rows);
  }

  /** Gives a copy with its own table of members, so that `addMember` changes no other text. It is not for `toValues`. */
  copyForAdding(): ArrayText {
    const { cells, count } = this.layout.members;
    const members = Object.assign(new IntRows(this.source.length), { cells: cells.slice(), count });
    return new ArrayText({ ...this.layout, members }, this.selected);
  }

  /** Notes a nested value as a further member, which has no name and belongs to no element. Gives its number. */
  addMember(start: number, end: number, flags: number): number {
    const { members } = this.layout;
    members.add(start, end, -1, flags);
    this.memberCells = members.cells;
    return members.count - 1;
  }

  /** This and `elementEnd` include the white space around the element. */
  elementStart(position: number): number {
    return this.elementCell(this.rowOf(position), ElementCell.Start);
  }

  elementEnd(position: number): number {
    return this.elementCell(this.rowOf(position), ElementCell.End);
  }

  isObject(position: number): boolean {
    let at = this.elementStart(position);
    while ((this.source[at] as number) <= Byte.Space) at++;
    return this.source[at] === Byte.OpenObject;
  }

  /** The members of an element are those from `firstMember` up to, but without, `endMember`. */
  firstMember(position: number): number {
    return this.elementCell(this.rowOf(position) - 1, ElementCell.MembersSoFar);
  }

  endMember(position: number): number {
    return this.elementCell(this.rowOf(position), ElementCell.MembersSoFar);
  }

  /** The element's member whose name has this index, or -1. */
  findMember(position: number, name: number): number {
    const end = this.endMember(position);
    for (let member = this.firstMember(position); member < end; member++)
      if (this.nameOf(member) === name) return member;
    return -1;
  }

  /** Gives the index of the member's name in `names`. */
  nameOf(member: number): number {
    return this.memberCells[member * ROW_WIDTH + Cell.Name] as number;
  }

  kindOf(member: number): Kind {
    return this.flagsOf(member) & Flag.KindBits;
  }

  /** The member's `Flag`s, together with its `Kind`. */
  flagsOf(member: number): number {
    return this.memberCells[member * ROW_WIDTH + Cell.Found] as number;
  }

  /** Where the member's value starts. This and `endOf` include the quotes of a string. */
  startOf(member: number): number {
    return this.memberCells[member * ROW_WIDTH + Cell.Start] as number;
  }

  endOf(member: number): number {
    return this.memberCells[member * ROW_WIDTH + Cell.End] as number;
  }

  /** The member's value as it was written. */
  jsonOf(member: number): string {
    return decode(this.source, this.startOf(member), this.endOf(member));
  }

  /** The value of a member of the element at `position`, with every digit. */
  valueAt(position: number, member: number): JsonValue {
    const [start, end, kind] = [this.startOf(member), this.endOf(member), this.kindOf(member)];
    if (kind === Kind.String) return decode(this.source, start + 1, end - 1);
    const json = decode(this.source, start, end);
    if (kind === Kind.Number) return this.isExact(member, json) ? new ExactNumber(json) : Number(json);
    const value = JSON.parse(json);
    return kind >= Kind.Object ? this.restoreNested(value, position, start, end) : value;
  }

  /** Whether the element has a number that a double might change. If not, its value holds no `ExactNumber`. */
  hasLongNumber(position: number): boolean {
    if (!this.layout.hasLongNumbers) return false;
    if (this.hasNestedLongNumber(position)) return true;
    const end = this.endMember(position);
    for (let member = this.firstMember(position); member < end; member++)
      if (this.flagsOf(member) & Flag.Long) return true;
    return false;
  }

  /**
   * Builds the elements, with every digit. A caller that already has `bytes` as a string passes it as `json`.
   * Decoding UTF-8 takes as long as parsing it if there is even one accent. So where only a few members are not ASCII,
   * the text is parsed as Latin-1, and then those members are decoded again by themselves.
   *
   * To build the objects from the notes instead is quicker only if their strings are slices of a longer one. A host that
   * keeps a slice keeps that whole string, and some database drivers are slower with slices.
   */
  toValues(json?: string): JsonValue[] {
    const latin1 = json === undefined && this.hasFewNonAsciiMembers() ? decodeAsLatin1(this.bytes) : undefined;
    const values: JsonValue[] = JSON.parse(json ?? latin1 ?? decode(this.bytes));
    if (latin1 === undefined && !this.layout.hasLongNumbers) return values;
    const toMend = latin1 === undefined ? Flag.Long : Flag.Long | Flag.NonAscii;
    for (let position = 0; position < values.length; position++) {
      const end = this.endMember(position);
      for (let member = this.firstMember(position); member < end; member++) {
        if (!(this.flagsOf(member) & toMend)) continue;
        (values[position] as JsonObject)[this.names[this.nameOf(member)] as string] = this.valueAt(position, member);
      }
      if (!this.hasNestedLongNumber(position)) continue;
      const value = values[position] as JsonValue;
      values[position] = this.restoreNested(value, position, this.elementStart(position), this.elementEnd(position));
    }
    return values;
  }

  /** Whether some strings are not ASCII, all of them are members' values, and they are under a quarter of the members. */
  private hasFewNonAsciiMembers(): boolean {
    const { members, nonAsciiStrings } = this.layout;
    if (nonAsciiStrings === 0 || 4 * nonAsciiStrings > members.count) return false;
    let count = 0;
    for (let member = 0; member < members.count; member++) if (this.flagsOf(member) & Flag.NonAscii) count++;
    return count === nonAsciiStrings;
  }

  private hasNestedLongNumber(position: number): boolean {
    const row = this.rowOf(position);
    return (
      this.elementCell(row, ElementCell.LongNumbersSoFar) > this.elementCell(row - 1, ElementCell.LongNumbersSoFar)
    );
  }

  private isExact(member: number, literal: string): boolean {
    const flags = this.flagsOf(member);
    return (flags & (Flag.Long | Flag.TooLarge)) === Flag.Long && needsExactNumber(literal, flags);
  }

  /** Puts exact numbers into a value that was parsed from `start` to `end`, within the element at `position`. */
  private restoreNested(value: JsonValue, position: number, start: number, end: number): JsonValue {
    const { source } = this;
    const { cells } = this.layout.longNumbers;
    const row = this.rowOf(position);
    const last = this.elementCell(row, ElementCell.LongNumbersSoFar);
    let quoted = '';
    let copiedTo = start;
    for (let number = this.firstLongNumber(row, start); number < last; number++) {
      const from = cells[number * ROW_WIDTH + Cell.Start] as number;
      const to = cells[number * ROW_WIDTH + Cell.End] as number;
      if (from >= end) break;
      const literal = decode(source, from, to);
      if (!needsExactNumber(literal, cells[number * ROW_WIDTH + Cell.Found] as number)) continue;
      quoted += `${decode(source, copiedTo, from)}"${literal}"`;
      copiedTo = to;
    }
    return quoted ? withExactNumbers(value, JSON.parse(quoted + decode(source, copiedTo, end))) : value;
  }

  /** The first long number of an element's row that lies at or after `start`, found by halving. */
  private firstLongNumber(row: number, start: number): number {
    let low = this.elementCell(row - 1, ElementCell.LongNumbersSoFar);
    for (let high = this.elementCell(row, ElementCell.LongNumbersSoFar); low < high; ) {
      const middle = (low + high) >>> 1;
      if ((this.layout.longNumbers.cells[middle * ROW_WIDTH + Cell.Start] as number) < start) low = middle + 1;
      else high = middle;
    }
    return low;
  }

  private rowOf(position: number): number {
    return this.selected ? (this.selected[position] as number) : position;
  }

  /** Before the first row, every count is 0. */
  private elementCell(row: number, cell: ElementCell): number {
    return row < 0 ? 0 : (this.layout.elements.cells[row * ROW_WIDTH + cell] as number);
  }

  private join(): Uint8Array {
    let size = this.count === 0 ? 2 : 1;
    for (let at = 0; at < this.count; at++) size += this.elementEnd(at) - this.elementStart(at) + 1;
    const bytes = new Uint8Array(size);
    for (let position = 0, at = 0; position < this.count; position++) {
      const element = this.source.subarray(this.elementStart(position), this.elementEnd(position));
      bytes[at] = Byte.Comma;
      bytes.set(element, at + 1);
      at += element.length + 1;
    }
    bytes[0] = Byte.OpenArray;
    bytes[size - 1] = Byte.CloseArray;
    return decodable(bytes);
  }
}
