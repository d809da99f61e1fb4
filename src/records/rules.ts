import { isJsonNumber, isJsonObject, type JsonObject } from '../json/exact-number.js';
import { type InputError, pointerTo } from '../problems/problem.js';

// An id becomes a response line, so it must not be able to forge or hide one.
const VALID_ID = /^(?!\p{White_Space})[^\p{Cc}\p{Cf}\p{Zl}\p{Zp}\p{Cs}]{1,256}(?<!\p{White_Space})$/u;

export function isValidId(id: unknown): id is string {
  return typeof id === 'string' && VALID_ID.test(id);
}

/** The id of an owner who has said where to find it, and whose ids may be numbers. */
export function ownId(id: unknown): unknown {
  return typeof id === 'bigint' || (isJsonNumber(id) && !Number.isNaN(Number(id))) ? String(id) : id;
}

/** Checks that records are objects whose names differ in more than case. Use one for each batch. */
export class ShapeRule {
  /** The names of the last record that passed. Most records repeat them and need no second look. */
  private passed: readonly string[] = [];

  check(record: unknown, index: number): InputError | undefined {
    if (!isJsonObject(record)) return { pointer: pointerTo(index), rule: 'not_an_object' };
    if (this.hasPassedNames(record)) return undefined;

    const names = Object.keys(record);
    const seen = new Set<string>();
    for (const name of names) {
      const folded = name.toUpperCase();
      if (seen.has(folded)) return { pointer: pointerTo(index, name), rule: 'name_collision' };
      seen.add(folded);
    }
    this.passed = names;
    return undefined;
  }

  /** Whether the record's names are the known ones in order, perhaps with some left out. */
  private hasPassedNames(record: JsonObject): boolean {
    const { passed } = this;
    let at = 0;
    for (const name in record) {
      while (at < passed.length && passed[at] !== name) at++;
      if (at++ >= passed.length) return false;
    }
    return true;
  }
}
