import type { FedColumn, Table } from '../catalog/table.js';
import type { Rows } from '../rows/rows.js';

type Presence = 'all' | 'some' | 'none';

/** All that the text of a statement depends on, besides the table. */
export interface Shape {
  readonly isSingle: boolean;
  /** For each fed column, how many of the records have its member. */
  readonly presence: readonly Presence[];
  /** For each fed column, whether its values travel in binary. That is only for a statement that has all the records. */
  readonly binary?: readonly boolean[];
}

export function shapeOf(rows: Rows, positions: readonly number[]): Shape {
  const { table } = rows;
  const presence = table.fed.map((column) => {
    if (isNullIfMissing(table, column)) return 'all';
    const count = rows.cells.countPresent(column, positions);
    return count === positions.length ? 'all' : count === 0 ? 'none' : 'some';
  });
  return { isSingle: positions.length === 1, presence };
}

/** A shape that fits these records and most others that lack a member. */
export function loosened(table: Table, { binary: _, ...shape }: Shape): Shape {
  if (shape.presence.every((each) => each === 'all')) return shape;
  const presence = table.fed.map((column) => {
    const isOptional = !column.isKey && !(column.isNotNull && column.fallback === null);
    const mayMix = isOptional && !table.hasHiddenDefault(column) && !isNullIfMissing(table, column);
    return mayMix ? 'some' : (shape.presence[column.at] as Presence);
  });
  return { ...shape, presence };
}

function isNullIfMissing(table: Table, column: FedColumn): boolean {
  return table.updated.length === 0 && column.fallback === null && !table.hasHiddenDefault(column);
}

/** The shape for a query that needs only some of the columns, by default those of the key. */
export function narrowShape(
  rows: Rows,
  positions: readonly number[],
  names = rows.table.keyIndexes.flatMap(({ columns, predicateColumns }) => [...columns, ...predicateColumns]),
): Shape {
  const { table } = rows;
  const shape = shapeOf(rows, positions);
  const needed = names.flatMap((name) => table.column(name).generatedFrom ?? name);
  const presence = table.fed.map(({ name, at }) => (needed.includes(name) ? (shape.presence[at] as Presence) : 'none'));
  return { ...shape, presence };
}

/**
 * Gives a text for each record that says which columns with a hidden default it has members for. Records can share an
 * INSERT only if these are equal, since it must name such a column for all or for none.
 */
export function hiddenDefaultsOf(rows: Rows): (position: number) => string {
  const hidden = rows.table.fed.filter((column) => rows.table.hasHiddenDefault(column));
  if (hidden.length === 0) return () => '';
  return (position) => hidden.map((column) => Number(rows.cells.has(column, position))).join('');
}

export function canShareInsert(rows: Rows, positions: readonly number[]): boolean {
  const defaultsOf = hiddenDefaultsOf(rows);
  const first = defaultsOf(positions[0] as number);
  return first === '' || positions.every((position) => defaultsOf(position) === first);
}

/** The groups come in the order of their first items. */
export function groupBy(positions: readonly number[], keyOf: (position: number) => unknown): number[][] {
  const groups = new Map<unknown, number[]>();
  for (const position of positions) {
    const key = keyOf(position);
    if (!groups.get(key)?.push(position)) groups.set(key, [position]);
  }
  return [...groups.values()];
}
