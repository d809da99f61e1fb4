import { pointerTo } from '../problems/problem.js';
import type { JsonValue } from './exact-number.js';

type Container = Record<string | number, JsonValue>;

/** The position of a value in a batch. Siblings share their parent, so many places cost little. */
export interface Place {
  readonly parent: Place | undefined;
  readonly step: string | number;
  value?: Container;
}

export function pointerOf(place: Place): string {
  const steps: (string | number)[] = [];
  for (let at: Place | undefined = place; at; at = at.parent) steps.unshift(at.step);
  return pointerTo(...steps);
}

/** The array or object in `root` that holds the value at `place`. */
export function containerOf({ parent }: Place, root: JsonValue[]): Container {
  if (!parent) return root as unknown as Container;
  parent.value ??= containerOf(parent, root)[parent.step] as Container;
  return parent.value;
}
