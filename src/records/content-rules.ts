import type { ArrayText } from '../json/array-text.js';
import type { Reading } from '../json/reader.js';
import { type InputError, pointerTo } from '../problems/problem.js';

/** Gives the error for a record with these top-level names, if two of them are equal in upper case. */
export function findCollision(names: readonly string[]): InputError[] | undefined {
  const seen = new Set<string>();
  const second = names.find((name, count) => seen.add(name.toUpperCase()).size === count);
  return second === undefined ? undefined : [{ pointer: pointerTo(second), rule: 'name_collision' }];
}

/** A cache. The reader gives the same array of names for as long as one batch has the names of the batch before. */
const collidingByNames = new WeakMap<readonly string[], ReadonlySet<number>>();

function findColliding(names: readonly string[]): ReadonlySet<number> {
  const colliding = new Set<number>();
  const firstWith = new Map<string, number>();
  for (const [index, name] of names.entries()) {
    const upperCase = name.toUpperCase();
    const first = firstWith.get(upperCase);
    if (first === undefined) firstWith.set(upperCase, index);
    else colliding.add(first).add(index);
  }
  collidingByNames.set(names, colliding);
  return colliding;
}

/** Checks that the elements of a batch are objects that are safe to store, and whose names differ in more than case. */
export class ContentRules {
  private readonly text: ArrayText;
  private readonly unstorable: Map<number, InputError[]> | undefined;
  /** The indexes of the names that are equal in upper case to another of the batch. Few batches have any. */
  private readonly colliding: ReadonlySet<number>;

  constructor({ text, unstorable }: Reading) {
    this.text = text;
    this.colliding = collidingByNames.get(text.names) ?? findColliding(text.names);
    for (const { index, pointer, rule } of unstorable) {
      this.unstorable ??= new Map();
      const errors = this.unstorable.get(index) ?? [];
      errors.push({ pointer: pointer.slice(`/${index}`.length), rule });
      this.unstorable.set(index, errors);
    }
  }

  /** Gives the errors of one element, with pointers into it, or `undefined` if it is good. */
  check(index: number): InputError[] | undefined {
    if (!this.text.isObject(index)) return [{ pointer: '', rule: 'not_an_object' }];
    return (
      this.unstorable?.get(index) ?? (this.colliding.size > 0 ? findCollision(this.collidingNamesIn(index)) : undefined)
    );
  }

  private collidingNamesIn(index: number): string[] {
    const { text } = this;
    const names: string[] = [];
    for (let member = text.firstMember(index); member < text.endMember(index); member++) {
      if (this.colliding.has(text.nameOf(member))) names.push(text.names[text.nameOf(member)] as string);
    }
    return names;
  }
}
