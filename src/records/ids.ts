// The ids of records. Where they are a plain member, they are checked and copied in the batch's bytes.
import type { ArrayText } from '../json/array-text.js';
import { Byte } from '../json/byte.js';
import { isJsonNumber, type JsonObject } from '../json/exact-number.js';
import { Kind } from '../json/kind.js';
import { type InputError, pointerTo } from '../problems/problem.js';
import type { RecordId } from './types.js';

const MAX_ID_LENGTH = 256;
const LONGEST_DOUBLE = '-0.0000012345678901234567'.length;
const DELETE = 0x7f;

// An id becomes a response line, so it must not be able to forge or hide one.
const VALID_ID = /^(?!\p{White_Space})[^\p{Cc}\p{Cf}\p{Zl}\p{Zp}\p{Cs}]{1,256}(?<!\p{White_Space})$/u;

const ID_FORM = 'of 1 to 256 characters, with no control character and no white space at its ends';

export function idError(recordId: RecordId | undefined): InputError {
  const pointer = typeof recordId === 'function' ? '' : pointerTo(String(recordId ?? 'id'));
  const detail = `needs an id: ${recordId === undefined ? 'a string' : 'a number, or a string'} ${ID_FORM}`;
  return { pointer, rule: 'invalid_id', detail };
}

/** Gives the id that the host's function finds for a record, or `undefined` if that is no valid id. */
export function computeId(record: JsonObject, recordId: (record: JsonObject) => unknown): string | undefined {
  let id: unknown;
  try {
    id = recordId(record);
  } catch (error) {
    // The function sees records before the schema does, so a TypeError means that the record lacks a member.
    if (!(error instanceof TypeError)) throw error;
  }
  if (typeof id === 'bigint' || (isJsonNumber(id) && !Number.isNaN(Number(id)))) id = String(id);
  return typeof id === 'string' && VALID_ID.test(id) ? id : undefined;
}

/** The ids that one member of each record holds. */
export class MemberIds {
  private readonly name: number;

  constructor(
    private readonly text: ArrayText,
    member: string,
  ) {
    this.name = text.names.indexOf(member);
  }

  isValid(index: number, mayBeNumber: boolean): boolean {
    const { text } = this;
    const member = text.findMember(index, this.name);
    if (member < 0) return false;
    // A string with no flag is ASCII without escapes.
    if (text.flagsOf(member) === Kind.String)
      return this.isValidAscii(text.startOf(member) + 1, text.endOf(member) - 1);
    const kind = text.kindOf(member);
    const mayBeId = kind === Kind.String || kind === Kind.EscapedString || (kind === Kind.Number && mayBeNumber);
    return mayBeId && VALID_ID.test(String(text.valueAt(index, member)));
  }

  /**
   * The ids of the records at these indexes, one to a line, and each after a `label` in ASCII. A stored key's answer is made by
   * this too, so what it gives for a text must never change.
   */
  lines(indexes: readonly number[], label: string): string {
    const { text } = this;
    const { source } = text;
    const members = indexes.map((index) => text.findMember(index, this.name));
    const lines = Buffer.allocUnsafe(members.reduce((sum, member) => sum + label.length + this.roomFor(member), 0));
    let length = 0;
    for (let row = 0; row < members.length; row++) {
      const member = members[row] as number;
      for (let at = 0; at < label.length; at++) lines[length++] = label.charCodeAt(at);
      if (text.kindOf(member) === Kind.String) {
        const end = text.endOf(member) - 1;
        for (let at = text.startOf(member) + 1; at < end; at++) lines[length++] = source[at] as number;
      } else length += lines.write(String(text.valueAt(indexes[row] as number, member)), length);
      lines[length++] = Byte.Newline;
    }
    return lines.toString('utf8', 0, Math.max(length - 1, 0));
  }

  /** The most bytes that an id and its line end take. Only a number may print longer than it was written, as `1e20` does. */
  private roomFor(member: number): number {
    const { text } = this;
    return text.endOf(member) - text.startOf(member) + (text.kindOf(member) === Kind.Number ? LONGEST_DOUBLE : 0);
  }

  /** Applies `VALID_ID` to ASCII text, in which the reader has already refused every control character but DELETE. */
  private isValidAscii(start: number, end: number): boolean {
    const { source } = this.text;
    if (end === start || end - start > MAX_ID_LENGTH) return false;
    for (let at = start; at < end; at++) if (source[at] === DELETE) return false;
    return source[start] !== Byte.Space && source[end - 1] !== Byte.Space;
  }
}
