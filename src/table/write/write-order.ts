import type { Needs } from '../search/links.js';

/**
 * Puts records in their own order, but each after those that it needs. Records that need each other form one group.
 * These are the strongly connected components, found by the path-based method without recursion.
 */
export function groupsInOrder(positions: readonly number[], needs: Needs): number[][] {
  const groups: number[][] = [];
  /** The records that have been reached and are in no group yet, and where among them each possible group starts. */
  const open: number[] = [];
  const starts: number[] = [];
  const placeInOpen = new Map<number, number>();
  const path: { readonly position: number; readonly unseen: number[] }[] = [];

  function reach(position: number): void {
    const place = placeInOpen.get(position);
    if (place !== undefined) {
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
    for (let step = path.at(-1); step; step = path.at(-1)) {
      const needed = step.unseen.pop();
      if (needed !== undefined) {
        reach(needed);
        continue;
      }
      path.pop();
      if (starts.at(-1) !== placeInOpen.get(step.position)) continue;
      const group = open.splice(starts.pop() as number).sort((a, b) => a - b);
      for (const position of group) placeInOpen.set(position, Infinity);
      groups.push(group);
    }
  }
  return groups;
}
