import type { Rows } from './rows.js';
import type { FedColumn, Table } from './table.js';

type Presence = 'all' | 'some' | 'none';

/** All that the text of a statement depends on, besides the table. */
export interface Shape {
  readonly isSingle: boolean;
  /** For each fed column, how many of the records have its member. */
  readonly presence: readonly Presence[];
}

export function shapeOf(rows: Rows, positions: readonly number[]): Shape {
  const { table } = rows;
  const presence = table.fed.map((column) => {
    if (isNullIfMissing(table, column)) return 'all';
    const cells = rows.cellsOf(column);
    let count = 0;
    for (const position of positions) if (cells[position] !== undefined) count++;
    return count === positions.length ? 'all' : count === 0 ? 'none' : 'some';
  });
  return { isSingle: positions.length === 1, presence };
}

/** A shape that fits these records and most others that lack a member. */
export function loosened(table: Table, shape: Shape): Shape {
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

/** Splits records so that one INSERT can write each part: it must name a column with a hidden default for all or none. */
export function splitByDefaults(rows: Rows, positions: readonly number[]): (readonly number[])[] {
  const hidden = rows.table.fed.filter((column) => rows.table.hasHiddenDefault(column));
  if (hidden.length === 0) return [positions];
  const lacks = (column: FedColumn, position: number): number => Number(rows.cellsOf(column)[position] === undefined);
  return groupBy(positions, (position) => hidden.map((column) => lacks(column, position)).join(''));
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
