// Judges each member of each record by its column, as far as that needs no database.
import { UsageError } from '../../internal/usage-error.js';
import type { ArrayText } from '../../json/array-text.js';
import { ExactNumber, type JsonValue } from '../../json/exact-number.js';
import { Kind } from '../../json/kind.js';
import { defaultLimits } from '../../json/parse.js';
import { EtlProblem, MAX_INPUT_ERRORS } from '../../problems/problem.js';
import { MAX_GROWTH } from '../../records/batch.js';
import type { OutputObject } from '../../records/values.js';
import type { WriterInput } from '../../store/writer.js';
import { Cells } from './cells.js';
import type { FedColumn, Member, Table } from './table.js';
import { quotesOf, readPlain } from './values/plain.js';

/** Why a record cannot be stored. */
export interface Fault {
  readonly rule: string;
  readonly member?: string | undefined;
  readonly cause?: unknown;
}

/** Records as the table will get them. A record's position is its index in the input. */
export class Rows {
  readonly count: number;
  readonly cells: Cells;
  /** The first fault of each record that has one, by position. */
  readonly faults = new Map<number, Fault>();
  private growth = 0;

  /** `takesBinary` is whether the connection can send a parameter in PostgreSQL's binary format. */
  constructor(
    readonly table: Table,
    readonly input: WriterInput,
    takesBinary: boolean,
  ) {
    const { records } = input;
    const hasCells = table.fed.length > 0;
    const text = hasCells && records.form === 'text' ? records.text : undefined;
    this.count = records.count;
    this.cells = new Cells(table.fed, this.count, text, takesBinary);
    if (text) this.readText(text);
    else if (hasCells && records.form === 'objects') this.readObjects(records.objects);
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
    const { faults, count } = this;
    const positions: number[] = [];
    for (let at = 0; at < count; at++) if (faults.size === 0 || !faults.has(at)) positions.push(at);
    return positions;
  }

  blame(position: number, fault: Fault): void {
    if (!this.faults.has(position)) this.faults.set(position, fault);
  }

  /** The JSON array of the records at these positions, which are in order. */
  json(positions: readonly number[]): Uint8Array {
    const { records } = this.input;
    return (positions.length === this.count ? records : records.select(positions)).bytes;
  }

  private readText(text: ArrayText): void {
    const members = text.names.map((name) => this.table.members.get(name));
    for (let position = 0; position < this.count && !this.hasEnoughFaults; position++) {
      let feedsColumn = false;
      for (let member = text.firstMember(position), end = text.endMember(position); member < end; member++) {
        const columns = members[text.nameOf(member)]?.columns;
        feedsColumn ||= columns !== undefined;
        if (columns) for (const column of columns) this.readMember(text, member, column, position);
        else this.judgeExtraMember(position, text.names[text.nameOf(member)] as string);
      }
      this.judgeWholeRecord(position, feedsColumn);
    }
  }

  private readMember(text: ArrayText, member: number, column: FedColumn, position: number): void {
    const flags = text.flagsOf(member);
    if (flags !== Kind.Null) {
      const { plainForm } = column;
      const quotes = quotesOf(plainForm, flags);
      const number = readPlain(
        plainForm,
        flags,
        text.source,
        text.startOf(member) + quotes,
        text.endOf(member) - quotes,
      );
      if (!Number.isNaN(number)) {
        this.cells.setPlain(column, position, member, number);
        return;
      }
    }
    const value = flags === Kind.Null ? null : text.valueAt(position, member);
    const isSpelt = column.keepsSpelling && value !== null && typeof value !== 'string';
    this.convert(column, position, value, isSpelt ? text.jsonOf(member) : undefined);
  }

  private readObjects(objects: readonly OutputObject[]): void {
    /** The members of the record before, in its order, which most records repeat. */
    const members: (Member | undefined)[] = [];
    for (let position = 0; position < this.count && !this.hasEnoughFaults; position++) {
      const record = objects[position] as OutputObject;
      let feedsColumn = false;
      let at = 0;
      for (const name in record) {
        // biome-ignore lint/suspicious/noPrototypeBuiltins: V8 makes this form free inside for-in, unlike Object.hasOwn
        if (!Object.prototype.hasOwnProperty.call(record, name)) continue;
        if (members[at]?.name !== name) members[at] = this.table.members.get(name);
        const columns = members[at++]?.columns;
        feedsColumn ||= columns !== undefined;
        if (columns) for (const column of columns) this.convert(column, position, asJson(record[name]));
        else this.judgeExtraMember(position, name);
      }
      this.judgeWholeRecord(position, feedsColumn);
    }
  }

  /** `written` is the value's JSON text, where printing the value might give another. */
  private convert(column: FedColumn, position: number, value: JsonValue, written?: string): void {
    const { member } = column;
    if (column.isAlwaysGenerated) {
      const cause = new UsageError(`tableTarget: the column "${column.name}" is GENERATED ALWAYS, and takes no member`);
      this.blame(position, { rule: 'column_generated', member, cause });
    } else if (value === null) this.cells.setNull(column, position);
    else {
      const fitsAsItIs = typeof value === 'string' && value.length <= column.freeLength;
      const cell = fitsAsItIs ? value : column.convert(value, written);
      if (typeof cell === 'string') this.cells.setConverted(column, position, cell);
      else this.blame(position, { rule: cell.rule, member });
      if (column.printsInFull && typeof cell === 'string') this.countExponents(value);
    }
  }

  /** The parser holds the exponents of numbers to a limit, but cannot know which strings will become numbers. */
  private countExponents(value: JsonValue): void {
    if (Array.isArray(value)) for (const item of value) this.countExponents(item);
    if (typeof value !== 'string') return;
    for (const [, power] of value.matchAll(/e[+-]?(\d+)/gi)) this.growth += Number(power);
    const size = this.growth / MAX_GROWTH;
    if (size <= defaultLimits.maxPayloadBytes || size <= this.input.records.bytes.length) return;
    const cause = new RangeError('The exponents of the strings for numeric columns add up to too many digits');
    throw new EtlProblem('etl_payload_too_large', { cause });
  }

  private judgeExtraMember(position: number, member: string): void {
    if (this.table.plan.extraMembers === 'refuse') this.blame(position, { rule: 'unknown_member', member });
  }

  private judgeWholeRecord(position: number, feedsColumn: boolean): void {
    const { table, cells } = this;
    for (const column of table.required) if (!cells.hasValue(column, position)) this.judgeEmptyColumn(column, position);
    if (!feedsColumn && table.plan.extraMembers === 'ignore') this.blame(position, { rule: 'no_known_member' });
  }

  private judgeEmptyColumn(column: FedColumn, position: number): void {
    const { table } = this;
    const isNull = this.cells.has(column, position);
    if (column.isKey && (!isNull || column.isNotNull || !table.keyIndexes[0]?.matchesNulls)) {
      this.blame(position, { rule: 'missing_key', member: column.member });
    }
    const hasOtherSource = column.fallback !== null || column.isIdentity || table.plan.onConflict?.action === 'update';
    if (column.isNotNull && (isNull || !hasOtherSource)) {
      this.blame(position, { rule: 'column_not_null', member: column.member });
    }
  }
}

/** A value of a schema or a transform as the text of a job would give it. Within an object, printing it does the same. */
function asJson(value: unknown): JsonValue {
  if (typeof value === 'bigint') return new ExactNumber(value);
  if (typeof value !== 'object' || value === null) return value as JsonValue;
  if (value instanceof Date) return value.toISOString();
  return Array.isArray(value) ? value.map(asJson) : (value as JsonValue);
}
