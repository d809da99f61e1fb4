import { type Document, isAlias, isMap, isNode, isScalar, isSeq, type LineCounter } from 'yaml';
import { isObject } from '../../internal/options.js';
import { pointerTo } from '../../problems/problem.js';
import type { Location } from '../rules.js';

export interface ParsedFile {
  readonly file: string;
  readonly document: Document;
  readonly lines: LineCounter;
}

/** A value in a JSON or YAML file, with its place. For a missing member, `get` returns a node that does not `exist`. */
export class FileNode implements Location {
  constructor(
    readonly source: ParsedFile,
    readonly value: unknown,
    readonly parent?: FileNode,
    readonly key = '',
  ) {}

  get exists(): boolean {
    return this.value !== undefined;
  }

  get text(): string | undefined {
    return typeof this.value === 'string' ? this.value : undefined;
  }

  get(key: string): FileNode {
    const members = Object(typeof this.value === 'object' ? this.value : undefined);
    return new FileNode(this.source, Object.hasOwn(members, key) ? members[key] : undefined, this, key);
  }

  /** Returns the first of these members that exists. */
  first(keys: readonly string[]): FileNode | undefined {
    return keys.map((key) => this.get(key)).find((member) => member.exists);
  }

  /** Finds a member whatever the case of its name, as is needed for a header. */
  named(lowerCaseName: string): FileNode | undefined {
    return this.children().find((member) => member.key.toLowerCase() === lowerCaseName);
  }

  /** The members of an object, or the elements of an array. */
  children(): FileNode[] {
    return isObject(this.value) || Array.isArray(this.value) ? Object.keys(this.value).map((key) => this.get(key)) : [];
  }

  withValue(value: unknown): FileNode {
    return new FileNode(this.source, value, this.parent, this.key);
  }

  get file(): string {
    return this.source.file;
  }

  get place(): string {
    return pointerTo(...this.steps());
  }

  /** The line of the value's key, or for a missing value that of its nearest ancestor. */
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

/** Every object and array at or below `node`, each once, since YAML aliases can share one or make a cycle. */
export function* containersIn(node: FileNode, seen = new Set<unknown>()): Generator<FileNode> {
  if (typeof node.value !== 'object' || node.value === null || seen.has(node.value)) return;
  seen.add(node.value);
  yield node;
  for (const child of node.children()) yield* containersIn(child, seen);
}
