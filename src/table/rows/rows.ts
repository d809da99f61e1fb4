// The first thing that a write does: it gives each member of each record to its column, and judges it as far as that needs no
// database. The values become `Cells`, and what is wrong becomes `faults`. The probes and the search add their faults here too.
import type { ArrayText } from '../../json/array-text.js';
import { ExactNumber, type JsonValue } from '../../json/exact-number.js';
import { defaultLimits } from '../../json/parse.js';
import { listOf } from '../../problems/details.js';
import { EtlProblem, MAX_INPUT_ERRORS } from '../../problems/problem.js';
import { MAX_GROWTH } from '../../records/batch.js';
import type { OutputObject } from '../../records/values.js';
import type { WriterInput } from '../../store/writer.js';
import type { FedColumn, Table } from '../catalog/table.js';
import type { Wanted } from '../catalog/wanted-members.js';
import { Cells } from './cells.js';
import { MISSING_VERSION, marksDelete } from './deletes.js';
import type { Fault } from './faults.js';
import { MemberFinder, pathOf, treeOfObjects, treeOfText, UNKNOWN_MEMBER } from './members.js';

/** The records of one batch, judged for one table. A record is known by its position, which is its index in the batch. */
export class Rows {
  readonly count: number;
  readonly cells: Cells;
  /** The first fault of each record that has one, by position. */
  readonly faults = new Map<number, Fault>();
  /** The positions of the records that are deletes. */
  private readonly deletes = new Set<number>();
  /** It is set only if some member of the batch is nested or in another case. */
  private finder: MemberFinder<unknown> | MemberFinder<number> | undefined;
  /** The sum of the exponents that `countExponents` has seen. */
  private exponents = 0;

  /** `takesBinary` is whether the connection can send a parameter in PostgreSQL's binary format. */
  constructor(
    readonly table: Table,
    readonly input: WriterInput,
    takesBinary: boolean,
  ) {
    const { records } = input;
    const hasMembers = table.wanted.count > 0;
    const text = hasMembers && records.form === 'text' ? records.text : undefined;
    const wantedByName = text?.names.map((name) => table.wanted.find(name)) ?? [];
    const isIndirect = wantedByName.some((wanted, at) => wanted && !isAsWanted(wanted, text?.names[at]));
    const tree = text && isIndirect ? treeOfText(text) : undefined;
    this.count = records.count;
    this.cells = new Cells(table.wanted.count, this.count, tree?.text ?? text, takesBinary && this.count > 1);
    if (text) this.readText(tree?.text ?? text, wantedByName, tree && new MemberFinder(table, tree));
    else if (hasMembers && records.form === 'objects') this.readObjects(records.objects);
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
      this.finder && member !== undefined ? { ...fault, path: this.pathTo(position, member) } : fault,
    );
  }

  /** Gives the JSON array of the records at these positions, which must be in ascending order. */
  json(positions: readonly number[]): Uint8Array {
    const { records } = this.input;
    return (positions.length === this.count ? records : records.select(positions)).bytes;
  }

  /** Reads records that are still bytes. It judges a column at a time, which is several times faster than a record at a time. */
  private readText(
    text: ArrayText,
    wantedByName: readonly (Wanted | undefined)[],
    finder?: MemberFinder<number>,
  ): void {
    const { table, cells, count } = this;
    this.finder = finder;
    // The record rules refuse names that differ only in case, so among flat members no two can fit the same column.
    const isNested = wantedByName.some((wanted) => wanted?.innerColumns.length);
    for (let position = 0; position < count; position++) {
      if (finder && isNested) {
        this.findMembers(finder, position, (columnAt, member) => cells.setMember(columnAt, position, member));
        continue;
      }
      for (let member = text.firstMember(position), end = text.endMember(position); member < end; member++) {
        const columns = wantedByName[text.nameOf(member)]?.columns;
        if (columns)
          for (let at = 0; at < columns.length; at++) cells.setMember(columns[at] as number, position, member);
        else this.judgeExtraMember(position, text.startOf(member), text.names[text.nameOf(member)] as string);
      }
    }
    this.findDeletes((position) => {
      const member = cells.memberAt(table.fed.length, position);
      return member < 0 ? undefined : text.valueAt(position, member);
    });
    for (const column of table.fed) {
      for (const position of this.deletesThatIgnore(column)) cells.forget(column, position);
      cells.readColumn(column, (position, member) => {
        const value = text.valueAt(position, member);
        const isSpelt = !column.ignoresSpelling && typeof value !== 'string';
        const fault = this.convert(column, position, value, isSpelt ? text.jsonOf(member) : undefined);
        if (fault) this.blame(position, { ...fault, place: text.startOf(member) });
      });
    }
  }

  /** Reads the objects that a schema, a transform or a calling target has made. */
  private readObjects(objects: readonly OutputObject[]): void {
    const { table, cells } = this;
    const lists = this.listValues(objects);
    this.findDeletes((position) => asJson(lists[table.fed.length]?.[position]));
    for (const column of table.fed) {
      const values = lists[column.at] as unknown[];
      for (const position of this.deletesThatIgnore(column)) values[position] = undefined;
      cells.readValues(column, values, (position) => {
        const fault = this.convert(column, position, asJson(values[position]));
        if (!fault) return;
        const found = this.finder?.find(position)[column.at];
        const place = found?.place ?? Object.keys(objects[position] as object).indexOf(column.member);
        this.blame(position, { ...fault, place });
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

  /** The deletes whose member for this column is not even read. */
  private deletesThatIgnore(column: FedColumn): Iterable<number> {
    const { table, deletes } = this;
    return deletes.size === 0 || table.isSetByDelete(column.name) || table.mayFillDeletedRow(column) ? [] : deletes;
  }

  /** For each index of `Wanted.columns`, lists the values of the objects by position. */
  private listValues(objects: readonly OutputObject[]): unknown[][] {
    const { table, count } = this;
    const lists = Array.from({ length: table.wanted.count }, () => new Array<unknown>(count).fill(undefined));
    let finder: MemberFinder<unknown> | undefined;
    // Most records have the same names in the same order as the one before, so the columns of those are kept.
    const names: string[] = [];
    const columnsByPlace: (readonly number[] | undefined)[] = [];
    for (let position = 0; position < count && !finder; position++) {
      const record = objects[position] as OutputObject;
      let place = 0;
      for (const name in record) {
        // biome-ignore lint/suspicious/noPrototypeBuiltins: V8 makes this form free inside for-in, unlike Object.hasOwn
        if (!Object.prototype.hasOwnProperty.call(record, name)) continue;
        if (names[place] !== name) {
          const wanted = table.wanted.find(name);
          if (wanted && !isAsWanted(wanted, name)) finder ??= new MemberFinder(table, treeOfObjects(objects));
          columnsByPlace[place] = wanted?.columns;
          names[place] = name;
        }
        const columns = columnsByPlace[place];
        if (!columns) this.judgeExtraMember(position, place, name);
        else
          for (let at = 0; at < columns.length; at++)
            (lists[columns[at] as number] as unknown[])[position] = record[name];
        place++;
      }
    }
    if (!finder) return lists;

    // A member is nested or in another case, so the finder reads the batch again from its start.
    this.finder = finder;
    this.faults.clear();
    for (let position = 0; position < count; position++) {
      this.findMembers(finder, position, (columnAt, value) => {
        (lists[columnAt] as unknown[])[position] = value;
      });
    }
    return lists;
  }

  private findMembers<Value>(
    finder: MemberFinder<Value>,
    position: number,
    set: (columnAt: number, value: Value) => void,
  ): void {
    const members = finder.find(position, (fault) => this.blame(position, fault));
    for (let at = 0; at < members.length; at++) {
      const found = members[at];
      if (found) set(at, found.value);
    }
  }

  /** The path at which a record has a column's member. If it has none, a name with dots is taken for a path. */
  private pathTo(position: number, member: string): string[] {
    const [columnAt = -1] = this.table.wanted.find(member)?.columns ?? [];
    const found = this.finder?.find(position)[columnAt];
    return found ? pathOf(found) : member.split('.');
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

  private judgeExtraMember(position: number, place: number, name: string): void {
    if (this.table.plan.extraMembers === 'refuse') this.blame(position, { ...UNKNOWN_MEMBER, path: [name], place });
  }

  /** Finds the records that lack a value which they need, or that feed no column at all. */
  private judgeWholeRecords(): void {
    const { table, cells, count } = this;
    for (const column of table.required) {
      for (let position = 0; position < count; position++) {
        if (!cells.hasValue(column, position)) this.judgeEmptyColumn(column, position);
      }
    }
    for (const column of table.plan.newerBy.flatMap((name) => table.fedColumn(name) ?? [])) {
      for (const position of this.deletes) {
        if (!cells.hasValue(column, position)) this.blame(position, { ...MISSING_VERSION, member: column.member });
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

/** Whether a top-level member has just the name that is wanted, and no path leads into it. */
const isAsWanted = (wanted: Wanted, name: string | undefined): boolean =>
  wanted.name === name && wanted.innerColumns.length === 0;

const membersOf = (columns: readonly FedColumn[], word: 'and' | 'or'): string =>
  listOf([...new Set(columns.map(({ member }) => member))], word);

/** Turns a `bigint` or a `Date` into the JSON value that stands for it. Inside an object, `stringify` does that later. */
function asJson(value: unknown): JsonValue {
  if (typeof value === 'bigint') return new ExactNumber(value);
  if (typeof value !== 'object' || value === null) return value as JsonValue;
  if (value instanceof Date) return value.toISOString();
  return Array.isArray(value) ? value.map(asJson) : (value as JsonValue);
}
