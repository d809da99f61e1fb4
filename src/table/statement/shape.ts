// The text of a statement depends on which members its records have. That is the records' shape. Records of one shape share
// a statement, which PostgreSQL then needs to plan only once.
import type { FedColumn, Table } from '../catalog/table.js';
import type { Rows } from '../rows/rows.js';

/**
 * Which of the records have a member for a column. Where only some do, the statement must tell a missing member from `null`.
 * - `all`, `none`: there is nothing to tell.
 * - `not_null`: no record has `null` and the column has no default, so NULL stands for a missing member.
 * - `marked`: each record comes with a bit that says whether it has the member. This always works, but is slower.
 */
export type Presence = 'all' | 'none' | 'not_null' | 'marked';

/** All that the text of a statement depends on, besides the table. */
export interface Shape {
  /** Whether there is just one record, whose cells are then sent as they are and not in lists. */
  readonly isSingle: boolean;
  /** Whether some records may be deletes. */
  readonly hasDeletes: boolean;
  /** The presence of each fed column. Deletes count only for the columns that they set. */
  readonly presence: readonly Presence[];
  /** For each fed column, whether its parameter has the column's own type. Only a statement with the whole batch has such. */
  readonly typed?: readonly boolean[];
}

export function isSameShape(one: Shape, other: Shape): boolean {
  return (
    one.isSingle === other.isSingle &&
    one.hasDeletes === other.hasDeletes &&
    one.presence.every((presence, at) => presence === other.presence[at] && one.typed?.[at] === other.typed?.[at])
  );
}

export function shapeOf(rows: Rows, positions: readonly number[]): Shape {
  const { table, cells } = rows;
  const upserts = rows.hasDeletes ? positions.filter((position) => !rows.isDelete(position)) : positions;
  const hasDeletes = upserts.length < positions.length;
  const presence = table.fed.map((column): Presence => {
    if (isMissingLikeNull(table, column)) return 'all';
    const counted = hasDeletes && table.isSetByDelete(column.name) ? positions : upserts;
    const count = cells.countPresent(column, counted);
    if (count === 0 && !(hasDeletes && table.mayFillDeletedRow(column))) return 'none';
    if (count === counted.length) return 'all';
    // On a table that is not plain, a trigger may put a value in the place of NULL before ON CONFLICT sees it.
    return table.isPlain && hasNoDefault(table, column) && !cells.hasNulls(column) ? 'not_null' : 'marked';
  });
  return { isSingle: positions.length === 1, hasDeletes, presence };
}

const hasNoDefault = (table: Table, column: FedColumn): boolean =>
  column.fallback === null && !table.hasHiddenDefault(column);

/** Where no row is updated and the column has no default, a missing member does just what `null` does. */
const isMissingLikeNull = (table: Table, column: FedColumn): boolean =>
  table.updated.length === 0 && hasNoDefault(table, column);

/** A more general shape, which fits these records and most others that lack some members. */
export function loosened(table: Table, { isSingle, hasDeletes, presence }: Shape): Shape {
  if (presence.every((each) => each === 'all')) return { isSingle, hasDeletes, presence };
  const general = table.fed.map((column) => {
    const isOptional = !column.isKey && !(column.isNotNull && column.fallback === null);
    const mayBeMarked = isOptional && !table.hasHiddenDefault(column) && !isMissingLikeNull(table, column);
    return mayBeMarked ? 'marked' : (presence[column.at] as Presence);
  });
  return { isSingle, hasDeletes, presence: general };
}

/** The shape for a query that reads only some columns, by default those of the key. The others are then not sent. */
export function narrowShape(
  rows: Rows,
  positions: readonly number[],
  names: readonly string[] = rows.table.keyColumns,
): Shape {
  const { table } = rows;
  const shape = shapeOf(rows, positions);
  const needed = names.flatMap((name) => table.column(name).generatedFrom ?? name);
  const presence = table.fed.map(({ name, at }) => (needed.includes(name) ? (shape.presence[at] as Presence) : 'none'));
  return { ...shape, presence };
}

/**
 * Makes a function that says, as a text, which of the columns with a hidden default a record has members for. Records can
 * share an INSERT only if their texts are equal, since it must name such a column for all of them or for none.
 */
export function hiddenDefaultsOf(rows: Rows): (position: number) => string {
  const hidden = rows.table.fed.filter((column) => rows.table.hasHiddenDefault(column));
  if (hidden.length === 0) return () => '';
  const membersOf = (position: number) => hidden.map((column) => Number(rows.cells.has(column, position))).join('');
  // In a view, all defaults are hidden, and a delete that is an upsert names every column.
  if (rows.table.facts.kind !== 'v' || !rows.table.remembersDeletes) return membersOf;
  return (position) => (rows.isDelete(position) ? 'delete' : membersOf(position));
}

export function canShareInsert(rows: Rows, positions: readonly number[]): boolean {
  if (positions.length === 1) return true;
  const defaultsOf = hiddenDefaultsOf(rows);
  const first = defaultsOf(positions[0] as number);
  return first === '' || positions.every((position) => defaultsOf(position) === first);
}

/** Groups the records that have the same key. The groups come in the order of their first records. */
export function groupBy(positions: readonly number[], keyOf: (position: number) => unknown): number[][] {
  const groups = new Map<unknown, number[]>();
  for (const position of positions) {
    const key = keyOf(position);
    if (!groups.get(key)?.push(position)) groups.set(key, [position]);
  }
  return [...groups.values()];
}
