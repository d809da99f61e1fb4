import { randomBytes } from 'node:crypto';
import { UsageError } from '../../internal/usage-error.js';
import { joinElements, splitElements } from '../../json/elements.js';
import type { JsonObject, JsonValue } from '../../json/exact-number.js';
import { defaultLimits } from '../../json/parse.js';
import { EtlProblem, MAX_INPUT_ERRORS } from '../../problems/problem.js';
import { MAX_GROWTH } from '../../records/batch.js';
import type { DirectCall } from '../../store/built-in.js';
import type { FedColumn, Member, Table } from './table.js';
import { findSpellings, type Spellings } from './values/spellings.js';

export interface Input extends Pick<DirectCall, 'principal' | 'onInvalid'> {
  readonly records: readonly JsonObject[];
  /** The text that the records were parsed from, in which each number stands as it was written. */
  readonly bytes: Uint8Array;
  readonly json: string;
}

/** A column's text, `null` for NULL, or `undefined` where the record has no such member. */
export type Cell = string | null | undefined;

/** Why a record cannot be stored. */
export interface Fault {
  readonly rule: string;
  readonly member?: string | undefined;
  readonly cause?: unknown;
}

/** Records as the table will get them. A record's position is its index in the input. */
export class Rows {
  /** By the place of a fed column, and then by position. */
  readonly cells: Cell[][];
  /** The first fault of each record that has one, by position. */
  readonly faults = new Map<number, Fault>();
  /** Ends the separator and the null marker of a list of cells, so that no cell holds either. */
  readonly markSuffix: string;
  private growth = 0;
  private spellings: Spellings | undefined;
  /** The members of the record before, in its order, which most records repeat. */
  private readonly lastMembers: (Member | undefined)[] = [];
  private elements: Uint8Array[] | undefined;

  constructor(
    readonly table: Table,
    readonly input: Input,
  ) {
    const { records, json } = input;
    const { fed } = table;
    // The marks are control characters, which JSON can only have as escapes.
    this.markSuffix = fed.length > 0 && json.includes('\\u001') ? randomBytes(9).toString('base64') : '';
    this.cells = fed.map(() => new Array<Cell>(records.length));
    for (let position = 0; fed.length > 0 && position < records.length && !this.hasEnoughFaults; position++) {
      this.read(records[position] as JsonObject, position);
    }
  }

  /** A refusal shows only so many, and one more tells that there are others. */
  get hasEnoughFaults(): boolean {
    return this.faults.size > MAX_INPUT_ERRORS && this.input.onInvalid !== 'skip';
  }

  /** Two spellings of one number are two principals, but would be one value in the column. */
  get fitsPrincipal(): boolean {
    const { principal } = this.input;
    return principal === undefined || (this.table.principalColumn?.convert(principal) ?? principal) === principal;
  }

  /** The positions of the records that have no fault so far. */
  sound(): number[] {
    const positions: number[] = [];
    for (let at = 0; at < this.input.records.length; at++) if (!this.faults.has(at)) positions.push(at);
    return positions;
  }

  blame(position: number, fault: Fault): void {
    if (!this.faults.has(position)) this.faults.set(position, fault);
  }

  cellsOf(column: FedColumn): Cell[] {
    return this.cells[column.at] as Cell[];
  }

  /** By position, a 1 for each of these columns that the record has a member for, and a 0 for each other. */
  presenceBits(columns: readonly FedColumn[], positions: readonly number[]): string[] {
    const bits: string[] = [];
    const lists = columns.map((column) => this.cellsOf(column));
    for (const position of positions)
      bits[position] = lists.map((cells) => (cells[position] === undefined ? '0' : '1')).join('');
    return bits;
  }

  /** The JSON array of the records at these positions, which are in order. */
  json(positions: readonly number[]): Uint8Array {
    const { bytes, records } = this.input;
    if (positions.length === records.length) return bytes;
    this.elements ??= splitElements(bytes);
    return joinElements(positions.map((position) => this.elements?.[position] as Uint8Array));
  }

  private read(record: JsonObject, position: number): void {
    const { table, lastMembers } = this;
    let at = 0;
    let feedsColumn = false;
    for (const member in record) {
      // biome-ignore lint/suspicious/noPrototypeBuiltins: V8 makes this form free inside for-in, unlike Object.hasOwn
      if (!Object.prototype.hasOwnProperty.call(record, member)) continue;
      if (lastMembers[at]?.name !== member) lastMembers[at] = table.members.get(member);
      const columns = lastMembers[at++]?.columns;
      if (columns) for (const column of columns) this.fill(column, position, record[member] as JsonValue);
      else if (table.plan.extraMembers === 'refuse') this.blame(position, { rule: 'unknown_member', member });
      feedsColumn ||= columns !== undefined;
    }
    for (const column of table.required) this.require(column, position);
    if (!feedsColumn && table.plan.extraMembers === 'ignore') this.blame(position, { rule: 'no_known_member' });
  }

  private fill(column: FedColumn, position: number, value: JsonValue): void {
    if (column.isAlwaysGenerated) {
      const cause = new UsageError(`tableTarget: the column "${column.name}" is GENERATED ALWAYS, and takes no member`);
      this.blame(position, { rule: 'column_generated', member: column.member, cause });
      return;
    }
    const cells = this.cellsOf(column);
    if (value === null || (typeof value === 'string' && value.length <= column.freeLength)) {
      cells[position] = value;
      return;
    }
    const isSpelt = column.keepsSpelling && typeof value !== 'string';
    const cell = column.convert(value, isSpelt ? this.written(position, column.member) : undefined);
    if (typeof cell === 'string') cells[position] = cell;
    else this.blame(position, { rule: cell.rule, member: column.member });
    if (column.printsInFull && typeof cell === 'string') this.countExponents(value);
  }

  /** The parser holds the exponents of numbers to a limit, but cannot know which strings will become numbers. */
  private countExponents(value: JsonValue): void {
    if (Array.isArray(value)) for (const item of value) this.countExponents(item);
    if (typeof value !== 'string') return;
    for (const [, power] of value.matchAll(/e[+-]?(\d+)/gi)) this.growth += Number(power);
    if (this.growth <= MAX_GROWTH * Math.max(this.input.bytes.length, defaultLimits.maxPayloadBytes)) return;
    const cause = new RangeError('The exponents of the strings for numeric columns add up to too many digits');
    throw new EtlProblem('etl_payload_too_large', { cause });
  }

  private written(position: number, member: string): string | undefined {
    this.spellings ??= findSpellings(this.input.json, this.input.bytes);
    return this.spellings[position]?.get(member);
  }

  private require(column: FedColumn, position: number): void {
    const cell = this.cellsOf(column)[position];
    if (typeof cell === 'string') return;
    const { table } = this;
    if (column.isKey && (cell === undefined || column.isNotNull || !table.keyIndexes[0]?.matchesNulls)) {
      this.blame(position, { rule: 'missing_key', member: column.member });
    }
    const hasOtherSource = column.fallback !== null || column.isIdentity || table.plan.onConflict?.action === 'update';
    if (column.isNotNull && (cell === null || !hasOtherSource)) {
      this.blame(position, { rule: 'column_not_null', member: column.member });
    }
  }
}
