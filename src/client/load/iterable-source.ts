import { stringify } from '../../json/stringify.js';
import { type Entry, PLACEHOLDER, setFault, TOO_LARGE } from './entries.js';
import type { EntrySource } from './pending.js';

const encoder = new TextEncoder();

/** Makes entries of the records that were given to `client.load`, one at a time. */
export class IterableSource<Item> implements EntrySource<Item> {
  readonly isChecked = false;
  private readonly iterator: Iterator<Item> | AsyncIterator<Item>;
  /** The unused end of the buffer that records are encoded into. A buffer for each record would be slow. */
  private buffer = new Uint8Array(0);

  constructor(records: Iterable<Item> | AsyncIterable<Item>) {
    this.iterator = Symbol.asyncIterator in records ? records[Symbol.asyncIterator]() : records[Symbol.iterator]();
  }

  async next(maxRecordBytes: number): Promise<Entry<Item>[] | undefined> {
    const { done, value } = await this.iterator.next();
    return done ? undefined : [this.entryOf(value, maxRecordBytes)];
  }

  async close(): Promise<void> {
    await this.iterator.return?.();
  }

  private entryOf(record: Item, maxRecordBytes: number): Entry<Item> {
    if (ArrayBuffer.isView(record)) throw new TypeError('load: the iterable must give records, and not bytes');
    let text: string;
    try {
      text = typeof record === 'string' ? record : stringify(record);
    } catch (error) {
      if (!(error instanceof TypeError)) throw error;
      return { record, bytes: PLACEHOLDER, memory: 0, fault: { pointer: '', rule: 'not_json' } };
    }
    // Each UTF-16 unit of a string takes at most three bytes in UTF-8.
    const mostBytes = Math.min(3 * text.length, maxRecordBytes);
    if (this.buffer.length < mostBytes) this.buffer = new Uint8Array(maxRecordBytes);
    const { read, written } = encoder.encodeInto(text, this.buffer);
    const entry = { record, bytes: this.buffer.subarray(0, written), memory: Math.max(written, text.length) };
    if (read < text.length) return setFault(entry, TOO_LARGE);
    this.buffer = this.buffer.subarray(written);
    return text.isWellFormed() ? entry : setFault(entry, { pointer: '', rule: 'not_utf8' });
  }
}
