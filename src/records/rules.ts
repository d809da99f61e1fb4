import { isJsonNumber, isJsonObject, type JsonObject } from '../json/exact-number.js';
import type { JsonArray } from '../json/parse.js';
import { type InputError, pointerTo } from '../problems/problem.js';
import type { RecordId } from './types.js';

// An id becomes a response line, so it must not be able to forge or hide one.
const VALID_ID = /^(?!\p{White_Space})[^\p{Cc}\p{Cf}\p{Zl}\p{Zp}\p{Cs}]{1,256}(?<!\p{White_Space})$/u;

/** The id of the record at `index`, unless it breaks the rules. */
export function idOf(record: JsonObject, index: number, recordId: RecordId | undefined): string | undefined {
  if (recordId === false) return String(index);
  const id = recordId === undefined ? record.id : ownId(record, recordId);
  return typeof id === 'string' && VALID_ID.test(id) ? id : undefined;
}

export function idError(recordId: RecordId = 'id'): InputError {
  return { pointer: typeof recordId === 'string' ? pointerTo(recordId) : '', rule: 'invalid_id' };
}

/** The id of an owner who has said where to find it, and whose ids may be numbers. */
function ownId(record: JsonObject, recordId: Exclude<RecordId, false>): unknown {
  try {
    const id = typeof recordId === 'string' ? record[recordId] : recordId(record);
    return typeof id === 'bigint' || (isJsonNumber(id) && !Number.isNaN(Number(id))) ? String(id) : id;
  } catch (error) {
    // The function sees records before the schema does, so one that lacks a member is bad input.
    if (error instanceof TypeError) return undefined;
    throw error;
  }
}

/** Checks that the elements of a batch are objects that are safe to store, and whose names differ in more than case. */
export class ContentRules {
  private readonly elements: readonly unknown[];
  private readonly unstorable: InputError[][] | undefined;
  /** The names of the last record that passed. Most records repeat them and need no second look. */
  private passed: readonly string[] = [];

  constructor({ elements, unstorable }: JsonArray) {
    this.elements = elements;
    for (const { index, pointer, rule } of unstorable) {
      this.unstorable ??= [];
      this.unstorable[index] ??= [];
      this.unstorable[index].push({ pointer: pointer.slice(`/${index}`.length), rule });
    }
  }

  /** The errors of one element, with pointers into it. */
  check(index: number): InputError[] | undefined {
    const record = this.elements[index];
    if (!isJsonObject(record)) return [{ pointer: '', rule: 'not_an_object' }];
    return this.unstorable?.[index] ?? (this.hasPassedNames(record) ? undefined : this.checkNames(record));
  }

  private checkNames(record: JsonObject): InputError[] | undefined {
    const names = Object.keys(record);
    const seen = new Set<string>();
    for (const name of names) {
      const folded = name.toUpperCase();
      if (seen.has(folded)) return [{ pointer: pointerTo(name), rule: 'name_collision' }];
      seen.add(folded);
    }
    this.passed = names;
    return undefined;
  }

  /** Whether the record's names are the known ones in order, with at most a few left out. */
  private hasPassedNames(record: JsonObject): boolean {
    const { passed } = this;
    // Without this bound, each small record after a wide one would be compared with all of its names.
    let skipsLeft = 64;
    let at = 0;
    for (const name in record) {
      while (passed[at++] !== name) if (at >= passed.length || skipsLeft-- === 0) return false;
    }
    return true;
  }
}
