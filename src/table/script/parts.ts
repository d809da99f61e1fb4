// Cuts a batch that one INSERT cannot write into parts that one INSERT each can. There are four reasons to cut: a statement
// can change a row only once, it must name a column with a hidden default for all its records or for none, one that names
// the partitions to read must be short, and a delete may cascade to the rows of other records.

import type { Rows } from '../rows/rows.js';
import { groupBy, hiddenDefaultsOf } from '../statement/shape.js';
import { inKeyOrder, type KeyRanks } from './key-order.js';
import { VERSIONS_IN_A_SECTION } from './old-versions.js';
import type { Part } from './script.js';

/** The time of a statement that names the partitions to read grows with the square of its records. */
const MAX_PRUNING_PART = 100;

/** Gives the parts in the order in which to write them. */
export function partsOf(rows: Rows, positions: Part, keys: KeyRanks): Part[] {
  const defaultsOf = hiddenDefaultsOf(rows);
  if (keys.size === 0) return groupBy(positions, defaultsOf);
  if (mayCascade(rows)) return cutInBatchOrder(rows, positions, keys);
  const ordered = inKeyOrder(positions, keys);
  if (rows.table.updated.length === 0 && !rows.hasDeletes) return cutInOrder(rows, ordered, defaultsOf);

  // The first round has the first record of each key, the second round the second, and so on. So the first round takes
  // the lock of every row, in the order of the keys.
  const timesSeen = new Map<unknown, number>();
  const rounds = groupBy(ordered, (position) => {
    const round = timesSeen.get(keys.get(position)) ?? 0;
    timesSeen.set(keys.get(position), round + 1);
    return Math.min(round, VERSIONS_IN_A_SECTION);
  });
  // After that many rounds, the remaining records go one by one and key by key, as `withoutOldVersions` needs them.
  const remaining = rounds.splice(VERSIONS_IN_A_SECTION).flat();
  return [...rounds.flatMap((round) => cutInOrder(rows, round, defaultsOf)), ...remaining.map((each) => [each])];
}

/** Whether a delete may remove or change the rows of other records, so that the order of the whole batch matters. */
export const mayCascade = ({ table, hasDeletes }: Rows): boolean =>
  hasDeletes && !table.softDelete && table.mayPointToItself;

/** Keeps the records in their order. A part has either deletes or other records, and no key twice. */
function cutInBatchOrder(rows: Rows, positions: Part, keys: KeyRanks): Part[] {
  const defaultsOf = hiddenDefaultsOf(rows);
  const seen = new Set<unknown>();
  let start = 0;
  return cutInOrder(rows, positions, (position) => {
    if (seen.has(keys.get(position))) {
      seen.clear();
      start = position;
    }
    seen.add(keys.get(position));
    return `${start} ${rows.isDelete(position)} ${defaultsOf(position)}`;
  });
}

/** Goes through the records in the given order, and starts a new part where `kindOf` changes or a part is full. */
export function cutInOrder(rows: Rows, positions: readonly number[], kindOf?: (position: number) => string): Part[] {
  const maxLength = rows.table.prunedBy.length > 0 ? MAX_PRUNING_PART : Infinity;
  const parts: number[][] = [];
  let lastKind: string | undefined;
  for (const position of positions) {
    const kind = kindOf?.(position);
    const last = parts.at(-1);
    if (last && kind === lastKind && last.length < maxLength) last.push(position);
    else parts.push([position]);
    lastKind = kind;
  }
  return parts.map((part) => part.sort((a, b) => a - b));
}
