import type { Part } from '../script/script.js';
import type { Needs } from './needs.js';

/**
 * Keeps records in their own order, except that each comes after those that it needs. Records that need each other in a
 * ring share one part, and every other record is a part by itself.
 *
 * The parts are the strongly connected components of the needs, found by Gabow's path-based algorithm. It uses a stack
 * instead of recursion, since a chain of needs can be as long as the batch.
 */
export function inOrderOfNeeds(positions: Part, needs: Needs): Part[] {
  const parts: Part[] = [];
  /** The records that have been reached and are in no part yet. */
  const open: number[] = [];
  /** Where in `open` each possible part starts. */
  const starts: number[] = [];
  /** By position, where the record is in `open`, or Infinity once it is in a part. */
  const placeInOpen = new Map<number, number>();
  /** The chain of needs that is being followed, with the needs of each record that are still to follow. */
  const path: { readonly position: number; readonly unseen: number[] }[] = [];

  function reach(position: number): void {
    const place = placeInOpen.get(position);
    if (place !== undefined) {
      // Reaching an open record again closes a ring, so all that was opened after it belongs to its part.
      while ((starts.at(-1) ?? 0) > place) starts.pop();
      return;
    }
    placeInOpen.set(position, open.length);
    starts.push(open.length);
    open.push(position);
    path.push({ position, unseen: [...(needs.get(position) ?? [])] });
  }

  for (const first of positions) {
    reach(first);
    for (let last = path.at(-1); last; last = path.at(-1)) {
      const needed = last.unseen.pop();
      if (needed !== undefined) {
        reach(needed);
        continue;
      }
      // All its needs have been followed. If it still starts a part, that part is complete.
      path.pop();
      if (starts.at(-1) !== placeInOpen.get(last.position)) continue;
      const part = open.splice(starts.pop() as number).sort((a, b) => a - b);
      for (const position of part) placeInOpen.set(position, Infinity);
      parts.push(part);
    }
  }
  return parts;
}
