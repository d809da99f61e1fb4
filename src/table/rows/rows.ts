// The first thing that a write does: it gives each member of each record to its column, and judges it as far as that needs no
// database. The values become `Cells`, and what is wrong becomes `faults`. The probes and the search add their faults here too.
import type { Arena } from '../../internal/arena.js';
import { Byte } from '../../json/byte.js';
import { ExactNumber, type JsonValue } from '../../json/exact-number.js';
import { defaultLimits } from '../../json/parse.js';
import { listOf } from '../../problems/details.js';
import { EtlProblem, MAX_INPUT_ERRORS } from '../../problems/problem.js';
import { MAX_GROWTH } from '../../records/batch.js';
import type { WriterInput } from '../../store/writer.js';
import type { FedColumn, Table } from '../catalog/table.js';
import { Cells } from './cells.js';
import { MISSING_VERSION, marksDelete } from './deletes.js';
import type { Fault } from './faults.js';
import { ObjectMembers, TextMembers } from './members.js';

/** The records of one batch, judged for one table. A record is known by its position, which is its index in the batch. */
export class Rows {
  readonly count: number;
  readonly cells: Cells;
  /** The first fault of each record that has one, by position. */
  readonly faults = new Map<number, Fault>();
  /** The positions of the records that are deletes. */
  private readonly deletes = new Set<number>();
  /** There are none to read if the target wants only the whole record. */
  private readonly members: TextMembers | ObjectMembers | undefined;
  /** The sum of the exponents that `countExponents` has seen. */
  private exponents = 0;

  /** `takesBinary` is whether the connection's parameters may also have other types than text, and be in binary. */
  constructor(
    readonly table: Table,
    readonly input: WriterInput,
    takesBinary: boolean,
    arena?: Arena,
  ) {
    const { records } = input;
    const blame = (position: number, fault: Fault): void => this.blame(position, fault);
    if (table.wanted.count > 0) {
      this.members =
        records.form === 'text'
          ? new TextMembers(table, records.text, blame)
          : new ObjectMembers(table, records.objects, blame);
    }
    const { members } = this;
    const text = members instanceof TextMembers ? members.text : undefined;
    this.count = records.count;
    this.cells = new Cells(table.wanted.count, this.count, text, takesBinary, arena);
    if (members instanceof TextMembers) this.readText(members);
    else if (members) this.readObjects(members);
    this.judgeWholeRecords();
  }

  /** Whether there is no use in finding more faults, since the refusal is already longer than what a 422 shows. */
  get hasEnoughFaults(): boolean {
    return this.faults.size > MAX_INPUT_ERRORS && this.input.onInvalid !== 'skip';
  }

  /** Whether the column takes the principal's id as it is spelt. `7` and `007` are two principals, but would be one integer. */
  get fitsPrincipal(): boolean {
    const { principal } = this.input;
    return principal === undefined || (this.table.principalColumn?.convert(principal) ?? principal) === principal;
  }

  get hasDeletes(): boolean {
    return this.deletes.size > 0;
  }

  isDelete(position: number): boolean {
    return this.deletes.has(position);
  }

  /** The positions of the records that have no fault so far. */
  goodPositions(): number[] {
    const { faults, count } = this;
    const positions: number[] = [];
    for (let at = 0; at < count; at++) if (faults.size === 0 || !faults.has(at)) positions.push(at);
    return positions;
  }

  /** Notes a fault. A record keeps only one: that of its first bad member, or else the first that is found. */
  blame(position: number, fault: Fault): void {
    const known = this.faults.get(position);
    if (known && (fault.place ?? Infinity) >= (known.place ?? 0)) return;
    const { member } = fault;
    this.faults.set(
      position,
      member === undefined ? fault : { ...fault, path: this.members?.pathTo(position, member) ?? [member] },
    );
  }

  /** Gives the JSON array of the records at these positions, which must be in ascending order. */
  json(positions: readonly number[]): Uint8Array {
    const { records } = this.input;
    return (positions.length === this.count ? records : records.select(positions)).bytes;
  }

  /** Gives the JSON of one record, without the white space around it. */
  jsonAt(position: number): Uint8Array {
    const array = this.json([position]);
    return array.subarray(array.indexOf(Byte.OpenObject), array.lastIndexOf(Byte.CloseObject) + 1);
  }

  /** Reads records that are still bytes. It judges a column at a time, which is several times faster than a record at a time. */
  private readText(members: TextMembers): void {
    const { table, cells } = this;
    const { text } = members;
    members.feed(cells);
    this.findDeletes((position) => {
      const member = cells.memberAt(table.fed.length, position);
      return member < 0 ? undefined : text.valueAt(position, member);
    });
    const convert = (column: FedColumn, position: number, member: number): void => {
      const value = text.valueAt(position, member);
      const isSpelt = !column.ignoresSpelling && typeof value !== 'string';
      const fault = this.convert(column, position, value, isSpelt ? text.jsonOf(member) : undefined);
      if (fault) this.blame(position, { ...fault, place: text.startOf(member) });
    };
    for (const column of table.fed) {
      if (this.ignoresDeletes(column)) for (const position of this.deletes) cells.forget(column, position);
      cells.readColumn(column, convert);
    }
  }

  /** Reads the objects that a schema, a transform or a calling target has made. */
  private readObjects(members: ObjectMembers): void {
    const { table, cells } = this;
    const lists = members.listValues();
    this.findDeletes((position) => asJson(lists[table.fed.length]?.[position]));
    for (const column of table.fed) {
      const values = lists[column.at] as unknown[];
      if (this.ignoresDeletes(column)) for (const position of this.deletes) values[position] = undefined;
      cells.readValues(column, values, (position) => {
        const fault = this.convert(column, position, asJson(values[position]));
        if (fault) this.blame(position, { ...fault, place: members.placeOf(position, column) });
      });
    }
  }

  /** `markAt` gives a record's value for the member of `deleteWhen`. */
  private findDeletes(markAt: (position: number) => JsonValue | undefined): void {
    const { deleteWhen } = this.table.plan;
    if (!deleteWhen) return;
    for (let position = 0; position < this.count; position++) {
      const isDelete = marksDelete(deleteWhen, markAt(position));
      if (typeof isDelete !== 'boolean') this.blame(position, { ...isDelete, member: deleteWhen.member, place: -1 });
      else if (isDelete) {
        this.deletes.add(position);
        // The faults so far are about members without a column, and those of a delete are not judged.
        if (this.faults.get(position)?.rule !== 'name_collision') this.faults.delete(position);
      }
    }
  }

  /** Whether there are deletes whose member for this column is not even read. */
  private ignoresDeletes(column: FedColumn): boolean {
    const { table } = this;
    return this.hasDeletes && !table.isSetByDelete(column.name) && !table.mayFillDeletedRow(column);
  }

  /** Converts a value that is not plain and sets its cell, or gives its fault. `written` is as for a `Converter`. */
  private convert(column: FedColumn, position: number, value: JsonValue, written?: string): Fault | undefined {
    const { member } = column;
    if (column.isAlwaysGenerated) {
      const advice = `the column "${column.name}" is GENERATED ALWAYS, and takes no member`;
      return { rule: 'column_generated', detail: 'is generated by the server; leave it out', member, advice };
    }
    const cell = column.convert(value, written);
    if (typeof cell !== 'string') {
      if (!this.isDelete(position) || this.table.isSetByDelete(column.name)) return { ...cell, member };
      this.cells.forget(column, position);
      return undefined;
    }
    this.cells.setConverted(column, position, cell);
    if (column.expandsExponents) this.countExponents(typeof value === 'string' ? cell : value);
    return undefined;
  }

  /** `1e100000` is short, but a `numeric` stores all its digits. The parser limits that for numbers, and this does for strings. */
  private countExponents(value: JsonValue): void {
    if (Array.isArray(value)) for (const item of value) this.countExponents(item);
    if (typeof value !== 'string') return;
    for (const [, power] of value.matchAll(/e[+-]?(\d+)/gi)) this.exponents += Number(power);
    const size = this.exponents / MAX_GROWTH;
    if (size <= defaultLimits.maxPayloadBytes || size <= this.input.records.bytes.length) return;
    const cause = new RangeError('The exponents of the strings for numeric columns add up to too many digits');
    throw new EtlProblem('etl_payload_too_large', { cause });
  }

  /** Finds the records that lack a value which they need, or that feed no column at all. */
  private judgeWholeRecords(): void {
    const { table, cells, count } = this;
    for (const column of table.required) {
      for (let position = 0; position < count; position++) {
        if (!cells.hasValue(column, position)) this.judgeEmptyColumn(column, position);
      }
    }
    for (const name of table.plan.newerBy) {
      const column = table.fedColumn(name);
      for (const position of this.deletes) {
        if (column && !cells.hasValue(column, position))
          this.blame(position, { ...MISSING_VERSION, member: column.member });
      }
    }
    if (table.plan.extraMembers !== 'ignore') return;
    for (let position = 0; position < count; position++) {
      if (table.fed.some((column) => cells.has(column, position))) continue;
      this.blame(position, { rule: 'no_known_member', detail: `needs at least one of ${membersOf(table.fed, 'or')}` });
    }
  }

  private judgeEmptyColumn(column: FedColumn, position: number): void {
    const { table } = this;
    const isNull = this.cells.has(column, position);
    if (column.isKey && (!isNull || column.isNotNull || !table.keyIndexes[0]?.matchesNulls)) {
      const key = membersOf(
        table.fed.filter(({ isKey }) => isKey),
        'and',
      );
      const detail = `needs a value, since a record is identified by ${key}`;
      this.blame(position, { rule: 'missing_key', detail, member: column.member });
    }
    if (this.isDelete(position)) return;
    const hasOtherSource = column.fallback !== null || column.isIdentity || table.mayUpdate;
    if (column.isNotNull && (isNull || !hasOtherSource)) {
      this.blame(position, { rule: 'column_not_null', detail: 'needs a value', member: column.member });
    }
  }
}

const membersOf = (columns: readonly FedColumn[], word: 'and' | 'or'): string =>
  listOf([...new Set(columns.map(({ member }) => member))], word);

/** Turns a `bigint` or a `Date` into the JSON value that stands for it. Inside an object, `stringify` does that later. */
function asJson(value: unknown): JsonValue {
  if (typeof value === 'bigint') return new ExactNumber(value);
  if (typeof value !== 'object' || value === null) return value as JsonValue;
  if (value instanceof Date) return value.toISOString();
  return Array.isArray(value) ? value.map(asJson) : (value as JsonValue);
}
