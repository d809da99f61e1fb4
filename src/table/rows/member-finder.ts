// Finds the member that feeds each column, in a record that may have it nested or in another case. It walks through the
// record, and goes into each object or array whose name starts a wanted path. Every member that fits a column is a candidate
// for it, and the best one wins: an exact name before another case, and then a flat name before a path.
import type { ArrayText } from '../../json/array-text.js';
import { ExactNumber } from '../../json/exact-number.js';
import { InnerMembers } from '../../json/inner-members.js';
import { Kind } from '../../json/kind.js';
import { MAX_DEPTH } from '../../json/reader.js';
import type { OutputObject } from '../../records/values.js';
import type { Table } from '../catalog/table.js';
import type { Wanted } from '../catalog/wanted-members.js';
import type { Fault } from './faults.js';

const UNKNOWN_MEMBER: Fault = { rule: 'unknown_member', detail: 'has no column; leave it out' };
const NOT_NESTED: Fault = { rule: 'not_an_object', detail: 'must be a JSON object or array, or null' };
const AMBIGUOUS: Fault = { rule: 'name_collision', detail: 'fits the same column as another member; send only one' };

/** The fault of a member that is not wanted under its name. */
export function unknownMember({ wanted }: Table, name: string): Fault {
  const meant = wanted.resembling(name);
  if (meant === undefined) return UNKNOWN_MEMBER;
  return { ...UNKNOWN_MEMBER, detail: `has no column; rename it to ${JSON.stringify(meant)}, or leave it out` };
}

type Visit<Value> = (name: string, value: Value) => void;

/** The records of a batch in one of their two forms. */
interface Tree<Value> {
  forEachMember(position: number, visit: Visit<Value>): void;
  forEachInside(value: Value, visit: Visit<Value>): void;
  kindOf(value: Value): 'null' | 'scalar' | 'nested';
  /** Gives `Fault.place` for a value, of which `visited` others have come before it in its record. */
  placeOf(value: Value, visited: number): number;
}

/** Here a value is the number of a member in `text`. */
export function treeOfText(original: ArrayText): Tree<number> & { readonly text: ArrayText } {
  const inner = new InnerMembers(original);
  const { text } = inner;
  return {
    text,
    forEachMember(position, visit) {
      for (let member = text.firstMember(position), end = text.endMember(position); member < end; member++)
        visit(text.names[text.nameOf(member)] as string, member);
    },
    forEachInside: (member, visit) => inner.forEach(member, visit),
    kindOf: (member) =>
      text.kindOf(member) >= Kind.Object ? 'nested' : text.kindOf(member) === Kind.Null ? 'null' : 'scalar',
    placeOf: (member) => text.startOf(member),
  };
}

export function treeOfObjects(objects: readonly OutputObject[]): Tree<unknown> {
  function forEachInside(value: unknown, visit: Visit<unknown>): void {
    for (const name of Object.keys(value as object)) visit(name, (value as OutputObject)[name]);
  }
  return {
    forEachMember: (position, visit) => forEachInside(objects[position], visit),
    forEachInside,
    kindOf(value) {
      if (value === null) return 'null';
      return typeof value !== 'object' || value instanceof Date || value instanceof ExactNumber ? 'scalar' : 'nested';
    },
    placeOf: (_, visited) => visited,
  };
}

/** A member of a record, at any depth. */
export interface Found<Value> {
  readonly name: string;
  readonly value: Value;
  readonly place: number;
  readonly outer: Found<Value> | undefined;
  /** Its depth, plus `OTHER_CASE` for each name on its path that differs in case. The lowest rank wins a column. */
  readonly rank: number;
}

const OTHER_CASE = MAX_DEPTH;

export const pathOf = ({ name, outer }: Found<unknown>): string[] => (outer ? [...pathOf(outer), name] : [name]);

/** What a name means inside one wanted object. The same names come in record after record, so each is looked up once. */
interface Meaning {
  readonly wanted: Wanted | undefined;
  readonly rank: number;
  inner?: Map<string, Meaning>;
}

export class MemberFinder<Value> {
  private readonly top: Meaning = { wanted: undefined, rank: 0 };

  constructor(
    private readonly table: Table,
    private readonly tree: Tree<Value>,
  ) {}

  /** Gives the members by the indexes of `Wanted.columns`. It passes the record's faults to `blame`. */
  find(position: number, blame?: (fault: Fault) => void): (Found<Value> | undefined)[] {
    const { table, tree } = this;
    const winners = new Array<Found<Value> | undefined>(table.wanted.count);
    /** The nulls and scalars that stand where a path should go on. They count only for columns that get no member. */
    const deadEnds: [Found<Value>, Wanted][] = [];
    const refuse = (found: Found<Value>, fault: Fault) =>
      blame?.({ ...fault, path: pathOf(found), place: found.place });
    const refusesExtras = table.plan.extraMembers === 'refuse';
    let visited = 0;

    function offer(column: number, found: Found<Value>, mayDrop: boolean): void {
      const rival = winners[column];
      if (!rival || found.rank < rival.rank) winners[column] = found;
      if (!rival) return;
      const loser = found.rank < rival.rank ? rival : found;
      if (found.rank === rival.rank) refuse(loser, AMBIGUOUS);
      else if (loser.rank > OTHER_CASE && !mayDrop) refuse(loser, UNKNOWN_MEMBER);
    }

    const visitorOf =
      (scope: Meaning, outer: Found<Value> | undefined, mayDrop: boolean): Visit<Value> =>
      (name, value) => {
        const meaning = this.meaningOf(scope, name);
        const { wanted, rank } = meaning;
        const found = { name, value, place: tree.placeOf(value, visited++), outer, rank };
        if (!wanted) return mayDrop ? undefined : refuse(found, outer ? UNKNOWN_MEMBER : unknownMember(table, name));
        for (const column of wanted.columns) offer(column, found, mayDrop);
        if (wanted.innerColumns.length === 0) return;
        if (tree.kindOf(value) !== 'nested') deadEnds.push([found, wanted]);
        else tree.forEachInside(value, visitorOf(meaning, found, mayDrop || wanted.isStored));
      };
    tree.forEachMember(position, visitorOf(this.top, undefined, !refusesExtras));

    for (const [found, { columns, innerColumns }] of deadEnds) {
      // An address that is null has no city, so the null stands for all the members inside it.
      if (tree.kindOf(found.value) === 'null') for (const column of innerColumns) winners[column] ??= found;
      else if (columns.length > 0) continue;
      else if (innerColumns.some((column) => !winners[column])) refuse(found, NOT_NESTED);
      else if (refusesExtras) refuse(found, UNKNOWN_MEMBER);
    }
    return winners;
  }

  private meaningOf(scope: Meaning, name: string): Meaning {
    scope.inner ??= new Map();
    let meaning = scope.inner.get(name);
    if (!meaning) {
      const path = scope.wanted ? `${scope.wanted.name}.${name}` : name;
      const wanted = this.table.wanted.find(path);
      meaning = { wanted, rank: scope.rank + 1 + (wanted?.name === path ? 0 : OTHER_CASE) };
      scope.inner.set(name, meaning);
    }
    return meaning;
  }
}
