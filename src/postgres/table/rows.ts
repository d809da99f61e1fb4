import { randomBytes } from 'node:crypto';
import { joinElements, splitElements } from '../../json/elements.js';
import type { JsonValue } from '../../json/exact-number.js';
import { MAX_INPUT_ERRORS } from '../../problems/problem.js';
import type { DirectCall } from '../../store/built-in.js';
import type { FedColumn, Table } from './table.js';
import { Misfit } from './values/misfit.js';
import { findSpellings, type Spellings } from './values/spellings.js';

export type Input = Omit<DirectCall, 'callee'>;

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
  private spellings: Spellings | undefined;
  private elements: Uint8Array[] | undefined;

  constructor(
    readonly table: Table,
    readonly input: Input,
  ) {
    const { records, json } = input;
    const { fed, plan } = table;
    // The marks are control characters, which JSON can only have as escapes.
    this.markSuffix = fed.length > 0 && json.includes('\\u001') ? randomBytes(9).toString('base64') : '';
    this.cells = fed.map(() => new Array<Cell>(records.length));
    if (fed.length === 0) return;

    const required = fed.filter((column) => column.isKey || (column.isNotNull && table.isPlain));
    for (let position = 0; position < records.length && !this.hasEnoughFaults; position++) {
      const record = records[position] as Input['records'][number];
      for (const member of Object.keys(record)) {
        const columns = table.fedByMember.get(member);
        if (columns) for (const column of columns) this.fill(column, position, record[member] as JsonValue);
        else if (plan.refusesExtras) this.blame(position, { rule: 'unknown_member', member });
      }
      for (const column of required) this.require(column, position);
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

  /** The JSON array of the records at these positions, which are in order. */
  json(positions: readonly number[]): Uint8Array {
    const { bytes, records } = this.input;
    if (positions.length === records.length) return bytes;
    this.elements ??= splitElements(bytes);
    return joinElements(positions.map((position) => this.elements?.[position] as Uint8Array));
  }

  private fill(column: FedColumn, position: number, value: JsonValue): void {
    const isSpelt = column.keepsSpelling && (typeof value === 'number' || typeof value === 'object');
    const cell = value === null ? null : column.convert(value, isSpelt ? this.written(position, column) : undefined);
    if (cell instanceof Misfit) this.blame(position, { rule: cell.rule, member: column.member });
    else this.cellsOf(column)[position] = cell;
  }

  private written(position: number, { member }: FedColumn): string | undefined {
    this.spellings ??= findSpellings(this.input.bytes);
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
