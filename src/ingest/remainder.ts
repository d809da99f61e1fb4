import { joinElements, splitElements } from '../json/elements.js';
import { isJsonObject, type JsonObject, type JsonValue } from '../json/exact-number.js';
import { readJsonArray } from '../json/parse.js';
import type { InputError } from '../problems/problem.js';
import type { Batch } from '../records/batch.js';
import type { Rejection } from '../records/types.js';
import { splitPointer } from './pointers.js';

/** The records of a batch that have not been rejected. */
export interface Remainder {
  /** The same records as JSON text, in which each number stands as it was written. */
  readonly bytes: Uint8Array;
  readonly json: string;
  readonly rejected: readonly Rejection[];
  /** No code of the host has had them yet. */
  readonly records: JsonObject[];
  /** The place of each in the request. */
  readonly indexes: readonly number[];
  /** Call it when a target gets the records, which it may change. */
  forgetRecords(): void;
  /** Leaves out the records that the errors point to in the request. Gives `undefined` if they point to none. */
  without(errors: readonly InputError[]): Remainder | undefined;
}

export type CheckedBatch = Pick<Batch, 'bytes' | 'rejected'> & Partial<Pick<Batch, 'records' | 'json'>>;

const utf8 = new TextDecoder();

/** A batch as it has passed the check. */
export class WholeBatch implements Remainder {
  readonly bytes: Uint8Array;
  readonly rejected: readonly Rejection[];
  private text: string | undefined;
  private unused: JsonObject[] | undefined;

  constructor({ bytes, rejected, records, json }: CheckedBatch) {
    this.bytes = bytes;
    this.rejected = rejected;
    this.text = json;
    this.unused = records;
  }

  get json(): string {
    this.text ??= utf8.decode(this.bytes);
    return this.text;
  }

  get records(): JsonObject[] {
    this.unused ??= readJsonArray(this.bytes, Infinity, this.json).elements as JsonObject[];
    return this.unused;
  }

  get indexes(): number[] {
    const gone = new Set(this.rejected.map(({ index }) => index));
    return [...new Array(this.records.length + gone.size).keys()].filter((index) => !gone.has(index));
  }

  forgetRecords(): void {
    this.unused = undefined;
  }

  without(errors: readonly InputError[]): Remainder | undefined {
    const { records, indexes } = this;
    const texts = splitElements(this.bytes);
    const entries = records.map((record, at) => ({
      index: indexes[at] as number,
      text: texts[at] as Uint8Array,
      record,
      isFlat: Object.values(record).every((value) => !Array.isArray(value) && !isJsonObject(value)),
    }));
    return new ThinnedBatch(entries, this.rejected).without(errors);
  }
}

interface Entry {
  readonly index: number;
  readonly text: Uint8Array;
  /** Never handed out. */
  readonly record: JsonObject;
  readonly isFlat: boolean;
}

/** A target may refuse one record in each call, so nothing is parsed again, and the text is joined only on demand. */
class ThinnedBatch implements Remainder {
  private joined: Uint8Array | undefined;
  private text: string | undefined;
  private unused: JsonObject[] | undefined;

  constructor(
    private readonly entries: readonly Entry[],
    readonly rejected: readonly Rejection[],
  ) {}

  get bytes(): Uint8Array {
    this.joined ??= joinElements(this.entries.map(({ text }) => text));
    return this.joined;
  }

  get json(): string {
    this.text ??= utf8.decode(this.bytes);
    return this.text;
  }

  get records(): JsonObject[] {
    this.unused ??= this.entries.map(({ record, isFlat }) => (isFlat ? { ...record } : (copyOf(record) as JsonObject)));
    return this.unused;
  }

  get indexes(): number[] {
    return this.entries.map(({ index }) => index);
  }

  forgetRecords(): void {
    this.unused = undefined;
  }

  without(errors: readonly InputError[]): Remainder | undefined {
    const firstErrors = new Map(errors.toReversed().map((error) => [splitPointer(error.pointer)?.[0], error]));
    const [kept, rejected] = [[] as Entry[], [...this.rejected]];
    for (const entry of this.entries) {
      const error = firstErrors.get(entry.index);
      if (error) rejected.push({ index: entry.index, pointer: error.pointer, rule: error.rule });
      else kept.push(entry);
    }
    if (kept.length === this.entries.length) return undefined;
    rejected.sort((a, b) => a.index - b.index);
    return new ThinnedBatch(kept, rejected);
  }
}

function copyOf(value: JsonValue): JsonValue {
  if (Array.isArray(value)) return value.map(copyOf);
  if (!isJsonObject(value)) return value;
  const copy = { ...value };
  for (const name of Object.keys(copy)) copy[name] = copyOf(copy[name] as JsonValue);
  return copy;
}
