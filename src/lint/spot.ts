import { type Document, isAlias, isMap, isNode, isScalar, isSeq, type LineCounter } from 'yaml';
import { isObject } from '../internal/options.js';
import { pointerTo } from '../problems/problem.js';
import type { Location } from './rules.js';

export interface Source {
  readonly file: string;
  readonly document: Document;
  readonly lines: LineCounter;
}

/** A value that knows where it was written. Asking for what is not there gives a spot whose value is `undefined`. */
export class Spot implements Location {
  constructor(
    readonly source: Source,
    readonly value: unknown,
    readonly parent?: Spot,
    readonly key = '',
  ) {}

  get exists(): boolean {
    return this.value !== undefined;
  }

  get text(): string | undefined {
    return typeof this.value === 'string' ? this.value : undefined;
  }

  get(key: string): Spot {
    const members = Object(typeof this.value === 'object' ? this.value : undefined);
    return new Spot(this.source, Object.hasOwn(members, key) ? members[key] : undefined, this, key);
  }

  /** The first of these members that is there. */
  first(keys: readonly string[]): Spot | undefined {
    return keys.map((key) => this.get(key)).find((member) => member.exists);
  }

  /** A member whose name may be in any case, as that of a header. */
  named(lowerCaseName: string): Spot | undefined {
    return this.children().find((member) => member.key.toLowerCase() === lowerCaseName);
  }

  /** The members of an object, or the elements of an array. */
  children(): Spot[] {
    return isObject(this.value) || Array.isArray(this.value) ? Object.keys(this.value).map((key) => this.get(key)) : [];
  }

  withValue(value: unknown): Spot {
    return new Spot(this.source, value, this.parent, this.key);
  }

  get file(): string {
    return this.source.file;
  }

  get place(): string {
    return pointerTo(...this.steps());
  }

  /** The line of the value's key, or else of the nearest thing that holds it. */
  get line(): number {
    const { document, lines } = this.source;
    let node: unknown = document.contents;
    let offset = 0;
    for (const step of this.steps()) {
      if (isAlias(node)) node = node.resolve(document);
      const pair = isMap(node) ? node.items.findLast(({ key }) => isScalar(key) && `${key.value}` === step) : undefined;
      node = isSeq(node) ? node.items[Number(step)] : pair?.value;
      const start = pair?.key ?? node;
      if (!isNode(start)) break;
      offset = start.range?.[0] ?? offset;
    }
    return lines.linePos(offset).line;
  }

  private steps(): string[] {
    return this.parent ? [...this.parent.steps(), this.key] : [];
  }
}

/** Every object and array at or below `spot`, each once, since YAML aliases can share one or make a cycle. */
export function* containersIn(spot: Spot, seen = new Set<unknown>()): Generator<Spot> {
  if (typeof spot.value !== 'object' || spot.value === null || seen.has(spot.value)) return;
  seen.add(spot.value);
  yield spot;
  for (const child of spot.children()) yield* containersIn(child, seen);
}
