// Gives each member of each record to the columns that it feeds, and refuses the members that feed none. There is a class for
// each form of a batch. Both have a quick loop for flat records, and leave all others to the `MemberFinder`.
import type { ArrayText } from '../../json/array-text.js';
import type { OutputObject } from '../../records/values.js';
import type { FedColumn, Table } from '../catalog/table.js';
import type { Wanted } from '../catalog/wanted-members.js';
import type { Cells } from './cells.js';
import type { Fault } from './faults.js';
import { MemberFinder, pathOf, treeOfObjects, treeOfText, unknownMember } from './member-finder.js';

type Blame = (position: number, fault: Fault) => void;

/** Whether a top-level member has just the name that is wanted, and no path leads into it. */
const isAsWanted = (wanted: Wanted, name: string): boolean => wanted.name === name && wanted.innerColumns.length === 0;

abstract class Members<Value> {
  /** It is made only once it is needed, which for most batches is never. */
  protected finder: MemberFinder<Value> | undefined;

  constructor(
    protected readonly table: Table,
    protected readonly blame: Blame,
  ) {}

  protected abstract makeFinder(): MemberFinder<Value>;

  /** The path at which a record has a wanted member. If it has none, a name with dots is taken for a path. */
  pathTo(position: number, member: string): string[] {
    if (!this.finder && !member.includes('.')) return [member];
    this.finder ??= this.makeFinder();
    const [columnAt = -1] = this.table.wanted.find(member)?.columns ?? [];
    const found = this.finder.find(position)[columnAt];
    return found ? pathOf(found) : member.split('.');
  }

  /** The slow way, which reads records of any shape. */
  protected findAll(count: number, set: (columnAt: number, position: number, value: Value) => void): void {
    this.finder ??= this.makeFinder();
    for (let position = 0; position < count; position++) {
      const members = this.finder.find(position, (fault) => this.blame(position, fault));
      for (let at = 0; at < members.length; at++) {
        const found = members[at];
        if (found) set(at, position, found.value);
      }
    }
  }

  protected judgeExtra(position: number, place: number, name: string): void {
    const { table } = this;
    if (table.plan.extraMembers === 'refuse')
      this.blame(position, { ...unknownMember(table, name), path: [name], place });
  }
}

/** The members of records that are still bytes. The `Fault.place` of one is where its value starts. */
export class TextMembers extends Members<number> {
  /** The text that the numbers of the members refer to. */
  readonly text: ArrayText;
  private readonly columnsByName: (readonly number[] | undefined)[] = [];
  private readonly isNested: boolean = false;

  constructor(table: Table, text: ArrayText, blame: Blame) {
    super(table, blame);
    let isPlain = true;
    for (const name of text.names) {
      const wanted = table.wanted.find(name);
      this.columnsByName.push(wanted?.columns);
      if (!wanted || isAsWanted(wanted, name)) continue;
      isPlain = false;
      this.isNested ||= wanted.innerColumns.length > 0;
    }
    const tree = isPlain ? undefined : treeOfText(text);
    this.text = tree?.text ?? text;
    this.finder = tree && new MemberFinder(table, tree);
  }

  protected makeFinder(): MemberFinder<number> {
    return new MemberFinder(this.table, treeOfText(this.text));
  }

  /** Points each cell to its member. */
  feed(cells: Cells): void {
    if (this.isNested)
      this.findAll(this.text.count, (columnAt, position, member) => cells.setMember(columnAt, position, member));
    else this.feedFlat(cells);
  }

  /** This takes names in any case. The record rules refuse two that differ only in that, so no column can get two members. */
  private feedFlat(cells: Cells): void {
    const { text, columnsByName } = this;
    for (let position = 0; position < text.count; position++) {
      for (let member = text.firstMember(position), end = text.endMember(position); member < end; member++) {
        const columns = columnsByName[text.nameOf(member)];
        if (columns)
          for (let at = 0; at < columns.length; at++) cells.setMember(columns[at] as number, position, member);
        else this.judgeExtra(position, text.startOf(member), text.names[text.nameOf(member)] as string);
      }
    }
  }
}

/** The members of the objects that a schema, a transform or a calling target has made. */
export class ObjectMembers extends Members<unknown> {
  constructor(
    table: Table,
    private readonly objects: readonly OutputObject[],
    blame: Blame,
  ) {
    super(table, blame);
  }

  protected makeFinder(): MemberFinder<unknown> {
    return new MemberFinder(this.table, treeOfObjects(this.objects));
  }

  /** The `Fault.place` of the member that feeds a column. */
  placeOf(position: number, { at, member }: FedColumn): number {
    return this.finder?.find(position)[at]?.place ?? Object.keys(this.objects[position] as object).indexOf(member);
  }

  /** For each index of `Wanted.columns`, lists the values by position. */
  listValues(): unknown[][] {
    const { length } = this.objects;
    const blank = new Array<unknown>(length).fill(undefined);
    const lists = [blank];
    while (lists.length < this.table.wanted.count) lists.push(blank.slice());
    if (this.listFlat(lists)) return lists;
    this.findAll(length, (columnAt, position, value) => {
      (lists[columnAt] as unknown[])[position] = value;
    });
    return lists;
  }

  /** Gives `false` at the first member that is nested or in another case. What it has listed until then is still right. */
  private listFlat(lists: readonly unknown[][]): boolean {
    const { table, objects } = this;
    // Most records have the same names in the same order as the one before, so the columns of those are kept.
    const names: string[] = [];
    const columnsByPlace: (readonly number[] | undefined)[] = [];
    for (let position = 0; position < objects.length; position++) {
      const record = objects[position] as OutputObject;
      let place = 0;
      for (const name in record) {
        // biome-ignore lint/suspicious/noPrototypeBuiltins: V8 makes this form free inside for-in, unlike Object.hasOwn
        if (!Object.prototype.hasOwnProperty.call(record, name)) continue;
        if (names[place] !== name) {
          const wanted = table.wanted.find(name);
          if (wanted && !isAsWanted(wanted, name)) return false;
          columnsByPlace[place] = wanted?.columns;
          names[place] = name;
        }
        const columns = columnsByPlace[place];
        if (!columns) this.judgeExtra(position, place, name);
        else
          for (let at = 0; at < columns.length; at++)
            (lists[columns[at] as number] as unknown[])[position] = record[name];
        place++;
      }
    }
    return true;
  }
}
