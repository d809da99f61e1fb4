import { stringify } from '../../json/stringify.js';
import type { InputError } from '../../problems/problem.js';
import { CheckedRecord, findFaults } from './check.js';
import { digestOf } from './keys.js';

export interface Limits {
  readonly records: number;
  readonly bytes: number;
}

export interface Entry {
  /** As the caller gave it. */
  readonly record: unknown;
  /** What is sent for it: its JSON text or a placeholder, in UTF-8. */
  bytes: Uint8Array;
  /** About the memory that it takes, which stays when a placeholder replaces its text. */
  weight: number;
  /** Why it cannot be sent. */
  fault?: InputError;
}

const encoder = new TextEncoder();

export const TOO_LARGE: InputError = { pointer: '', rule: 'record_too_large' };

/** Takes the place of a record that cannot be sent. Every server rejects it, so the indexes stay those of the input. */
const PLACEHOLDER = encoder.encode('null');

/** Records that are too large stay in memory until they are rejected, so a batch ends early if it has many. */
const MAX_WEIGHT_IN_BATCHES = 8;

/** The next records that are not known to be stored. A batch is always some number of them from the front. */
export class Backlog {
  /** That of the first entry, among all records of the load. */
  index = 0;
  private readonly entries: Entry[] = [];
  private readonly iterator: Iterator<unknown> | AsyncIterator<unknown>;
  private readonly maxRecordBytes: number;
  /** The unused end of a buffer that records are encoded into, since a buffer for each record would be slow. */
  private room = new Uint8Array(0);
  private reading = Promise.resolve();
  private isEnded = false;

  constructor(records: Iterable<unknown> | AsyncIterable<unknown>, maxBatchBytes: number) {
    this.iterator = Symbol.asyncIterator in records ? records[Symbol.asyncIterator]() : records[Symbol.iterator]();
    this.maxRecordBytes = maxBatchBytes - '[]'.length;
  }

  get length(): number {
    return this.entries.length;
  }

  at(offset: number): Entry {
    return this.entries[offset] as Entry;
  }

  /** Reads until there is a full batch behind the first `offset` entries, or the records end. */
  fill(limits: Limits, offset = 0): Promise<void> {
    const from = this.index + offset;
    this.reading = this.reading.then(() => this.read(limits, from));
    return this.reading;
  }

  /** The length of the longest batch within both limits, but at least 1. */
  fit(limits: Limits): number {
    let length = 0;
    let bytes = '['.length;
    for (const entry of this.entries) {
      bytes += entry.bytes.length + ','.length;
      if (length === limits.records || bytes > limits.bytes) break;
      length++;
    }
    return Math.max(length, 1);
  }

  front(length: number): Entry[] {
    return this.entries.slice(0, length);
  }

  take(length: number): Entry[] {
    this.index += length;
    return this.entries.splice(0, length);
  }

  /** Lets the source of the records clean up. It is not waited for, since it may be waiting for a record itself. */
  close(): void {
    if (!this.isEnded) (async () => this.iterator.return?.())().catch(() => {});
    this.isEnded = true;
  }

  private async read(limits: Limits, from: number): Promise<void> {
    const held = this.entries.slice(Math.max(from - this.index, 0));
    const fresh: Entry[] = [];
    let bytes = bytesOf(held);
    let weight = held.reduce((sum, entry) => sum + entry.weight, 0);
    const hasRoom = (): boolean => bytes < limits.bytes && weight < MAX_WEIGHT_IN_BATCHES * limits.bytes;
    while (!this.isEnded && held.length + fresh.length < limits.records && hasRoom()) {
      const { done, value } = await this.iterator.next();
      if (done) this.isEnded = true;
      if (this.isEnded) break;
      const entry = this.entryOf(value);
      fresh.push(entry);
      bytes += entry.bytes.length + ','.length;
      weight += entry.weight;
    }
    const unchecked = fresh.filter(({ record, fault }) => !fault && !(record instanceof CheckedRecord));
    const faults = findFaults(unchecked.map((entry) => entry.bytes));
    for (const [offset, fault] of faults) refuse(unchecked[offset] as Entry, fault);
    for (const entry of fresh) this.entries.push(entry);
  }

  private entryOf(record: unknown): Entry {
    if (record instanceof CheckedRecord) return { record, bytes: record.bytes, weight: record.bytes.length };
    if (ArrayBuffer.isView(record)) throw new TypeError('load: the iterable must give records, and not bytes');
    let text: string;
    try {
      text = typeof record === 'string' ? record : stringify(record);
    } catch (error) {
      if (!(error instanceof TypeError)) throw error;
      return refuse({ record, bytes: PLACEHOLDER, weight: 0 }, { pointer: '', rule: 'not_json' });
    }
    // A character of a string takes at most three bytes.
    const mostBytes = Math.min(3 * text.length, this.maxRecordBytes);
    if (this.room.length < mostBytes) this.room = new Uint8Array(this.maxRecordBytes);
    const { read, written } = encoder.encodeInto(text, this.room);
    const entry = { record, bytes: this.room.subarray(0, written), weight: Math.max(written, text.length) };
    if (read < text.length) return refuse(entry, TOO_LARGE);
    this.room = this.room.subarray(written);
    return text.isWellFormed() ? entry : refuse(entry, { pointer: '', rule: 'not_utf8' });
  }
}

function refuse(entry: Entry, fault: InputError, bytes = PLACEHOLDER): Entry {
  return Object.assign(entry, { bytes, fault });
}

/** Only the server finds such a record, so its placeholder tells a later run which one it was. */
export function refuseAsTooLarge(entry: Entry): void {
  refuse(entry, TOO_LARGE, encoder.encode(`"${digestOf(entry.bytes).slice(0, 16)}"`));
}

/** As a batch, with its brackets and commas. */
export const bytesOf = (entries: readonly Entry[]): number =>
  entries.reduce((sum, { bytes }) => sum + bytes.length + ','.length, '['.length);
