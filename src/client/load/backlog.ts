import { stringify } from '../../json/stringify.js';
import type { InputError } from '../../problems/problem.js';
import { findFaults } from './check.js';
import { digestOf } from './keys.js';

export interface Limits {
  readonly records: number;
  readonly bytes: number;
}

export interface Entry {
  /** As the caller gave it. */
  readonly record: unknown;
  text: string;
  bytes: number;
  /** About the memory that it takes, which stays when a placeholder replaces its text. */
  weight: number;
  /** Why it cannot be sent. */
  fault?: InputError;
}

export const TOO_LARGE: InputError = { pointer: '', rule: 'record_too_large' };

/** Takes the place of a record that cannot be sent. Every server rejects it, so the indexes stay those of the input. */
const PLACEHOLDER = 'null';

/** Records that are too large stay in memory until they are rejected, so a batch ends early if it has many. */
const MAX_WEIGHT_IN_BATCHES = 8;

const encoder = new TextEncoder();

/** The next records that are not known to be stored. A batch is always some number of them from the front. */
export class Backlog {
  /** That of the first entry, among all records of the load. */
  index = 0;
  private readonly entries: Entry[] = [];
  private readonly iterator: Iterator<unknown> | AsyncIterator<unknown>;
  /** Has room for the largest record, which is measured by encoding it. */
  private readonly scratch: Uint8Array;
  private reading = Promise.resolve();
  private isEnded = false;

  constructor(records: Iterable<unknown> | AsyncIterable<unknown>, maxBatchBytes: number) {
    this.iterator = Symbol.asyncIterator in records ? records[Symbol.asyncIterator]() : records[Symbol.iterator]();
    this.scratch = new Uint8Array(maxBatchBytes - '[]'.length);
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
      bytes += entry.bytes + ','.length;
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
      bytes += entry.bytes + ','.length;
      weight += entry.weight;
    }
    const sendable = fresh.filter(({ fault }) => !fault);
    const faults = findFaults(sendable.map(({ text }) => text));
    for (const [offset, fault] of faults) refuse(sendable[offset] as Entry, fault);
    for (const entry of fresh) this.entries.push(entry);
  }

  private entryOf(record: unknown): Entry {
    if (ArrayBuffer.isView(record)) throw new TypeError('load: the iterable must give records, and not bytes');
    const entry: Entry = { record, text: '', bytes: 0, weight: 0 };
    try {
      entry.text = typeof record === 'string' ? record : stringify(record);
    } catch (error) {
      if (!(error instanceof TypeError)) throw error;
      return refuse(entry, { pointer: '', rule: 'not_json' });
    }
    const { read, written } = encoder.encodeInto(entry.text, this.scratch);
    entry.bytes = written;
    entry.weight = Math.max(written, entry.text.length);
    return read < entry.text.length ? refuse(entry, TOO_LARGE) : entry;
  }
}

function refuse(entry: Entry, fault: InputError, text = PLACEHOLDER): Entry {
  return Object.assign(entry, { text, bytes: text.length, fault });
}

/** Only the server finds such a record, so its placeholder tells a later run which one it was. */
export function refuseAsTooLarge(entry: Entry): void {
  refuse(entry, TOO_LARGE, `"${digestOf(entry.text).slice(0, 16)}"`);
}

/** As a batch, with its brackets and commas. */
export const bytesOf = (entries: readonly Entry[]): number =>
  entries.reduce((sum, { bytes }) => sum + bytes + ','.length, '['.length);
