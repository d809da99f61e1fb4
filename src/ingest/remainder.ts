import { joinElements, splitElements } from '../json/elements.js';
import { isJsonObject, type JsonObject, type JsonValue } from '../json/exact-number.js';
import { readJsonArray } from '../json/parse.js';
import type { InputError } from '../problems/problem.js';
import type { Batch } from '../records/batch.js';
import type { Rejection } from '../records/types.js';
import { splitPointer } from './pointers.js';

export type CheckedBatch = Pick<Batch, 'bytes' | 'rejected'> & Partial<Pick<Batch, 'records' | 'json'>>;

const utf8 = new TextDecoder();

/** The records of a batch that have not been rejected. */
export abstract class Remainder {
  /** The same records as JSON text, in which each number stands as it was written. */
  abstract readonly bytes: Uint8Array;
  /** The place of each in the request. */
  abstract readonly indexes: readonly number[];
  protected count: number | undefined;

  constructor(
    readonly rejected: readonly Rejection[],
    private text?: string,
    private unused?: JsonObject[],
  ) {}

  get json(): string {
    this.text ??= utf8.decode(this.bytes);
    return this.text;
  }

  /** No code of the host has had them yet. */
  get records(): JsonObject[] {
    this.unused ??= this.makeRecords();
    return this.unused;
  }

  /** For a target, which may change them. */
  takeRecords(): JsonObject[] {
    const { records } = this;
    this.count = records.length;
    this.unused = undefined;
    return records;
  }

  /** Leaves out the records that the errors point to in the request. Gives `undefined` if they point to none. */
  abstract without(errors: readonly InputError[]): Remainder | undefined;

  protected abstract makeRecords(): JsonObject[];
}

/** A batch as it has passed the check. */
export class WholeBatch extends Remainder {
  readonly bytes: Uint8Array;

  constructor({ bytes, rejected, records, json }: CheckedBatch) {
    super(rejected, json, records);
    this.bytes = bytes;
  }

  get indexes(): number[] {
    const gone = new Set(this.rejected.map(({ index }) => index));
    const total = (this.count ?? this.records.length) + gone.size;
    return [...new Array(total).keys()].filter((index) => !gone.has(index));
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

  protected makeRecords(): JsonObject[] {
    return readJsonArray(this.bytes, Infinity, this.json).elements as JsonObject[];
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
class ThinnedBatch extends Remainder {
  private joined: Uint8Array | undefined;

  constructor(
    private readonly entries: readonly Entry[],
    rejected: readonly Rejection[],
  ) {
    super(rejected);
  }

  get bytes(): Uint8Array {
    this.joined ??= joinElements(this.entries.map(({ text }) => text));
    return this.joined;
  }

  get indexes(): number[] {
    return this.entries.map(({ index }) => index);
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

  protected makeRecords(): JsonObject[] {
    return this.entries.map(({ record, isFlat }) => (isFlat ? { ...record } : (copyOf(record) as JsonObject)));
  }
}

function copyOf(value: JsonValue): JsonValue {
  if (Array.isArray(value)) return value.map(copyOf);
  if (!isJsonObject(value)) return value;
  const copy = { ...value };
  for (const name of Object.keys(copy)) copy[name] = copyOf(copy[name] as JsonValue);
  return copy;
}
