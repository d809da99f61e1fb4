import type { ArrayText } from '../json/array-text.js';
import type { Reading } from '../json/reader.js';
import { type InputError, pointerTo } from '../problems/problem.js';

/** The error of a record with these top-level names, if two of them are equal in upper case. */
export function findCollision(names: readonly string[]): InputError[] | undefined {
  const seen = new Set<string>();
  const second = names.find((name, count) => seen.add(name.toUpperCase()).size === count);
  return second === undefined ? undefined : [{ pointer: pointerTo(second), rule: 'name_collision' }];
}

/** Checks that the elements of a batch are objects that are safe to store, and whose names differ in more than case. */
export class ContentRules {
  private readonly text: ArrayText;
  private readonly unstorable = new Map<number, InputError[]>();
  /** Few batches have two such names at all, and only in those must each record be looked at. */
  private readonly mayCollide: boolean;

  constructor({ text, unstorable }: Reading) {
    this.text = text;
    this.mayCollide = findCollision(text.names) !== undefined;
    for (const { index, pointer, rule } of unstorable) {
      const errors = this.unstorable.get(index) ?? [];
      errors.push({ pointer: pointer.slice(`/${index}`.length), rule });
      this.unstorable.set(index, errors);
    }
  }

  /** The errors of one element, with pointers into it. */
  check(index: number): InputError[] | undefined {
    if (!this.text.isObject(index)) return [{ pointer: '', rule: 'not_an_object' }];
    return this.unstorable.get(index) ?? (this.mayCollide ? findCollision(this.namesOf(index)) : undefined);
  }

  private namesOf(index: number): string[] {
    const { text } = this;
    const first = text.firstMember(index);
    return Array.from(
      { length: text.endMember(index) - first },
      (_, at) => text.names[text.nameOf(first + at)] as string,
    );
  }
}
