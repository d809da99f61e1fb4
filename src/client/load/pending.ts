import { defaultLimits } from '../../json/parse.js';
import { batchSizeOf, checkEntries, type Entry, joinBatch } from './entries.js';

export interface BatchLimits {
  readonly records: number;
  readonly bytes: number;
}

/** Where the records of a load come from: an iterable, or a file. */
export interface EntrySource<Item> {
  /** Whether every record has passed `checkEntries` already, so that it need not be read again. */
  readonly isChecked: boolean;
  /** Returns any number of further entries, or `undefined` at the end. One of over `maxRecordBytes` has a fault. */
  next(maxRecordBytes: number): Promise<readonly Entry<Item>[] | undefined>;
  close(): Promise<unknown>;
}

/**
 * A record that is too large adds only a placeholder to its batch, but stays in memory until the server has rejected
 * that. So a batch also ends when its records take this many times its byte limit in memory.
 */
const MAX_MEMORY_IN_BATCHES = 8;

/** The queue of records that have been read, and that the server has not confirmed yet. Batches come from its front. */
export class PendingRecords<Item = unknown> {
  /** The index of the first entry among all records of the load. */
  firstIndex = 0;
  readonly entries: Entry<Item>[] = [];
  private reading = Promise.resolve();
  private hasEnded = false;

  constructor(
    private readonly source: EntrySource<Item>,
    readonly maxBatchBytes: number = defaultLimits.maxPayloadBytes,
    /** The number of records in the source, if that is known beforehand. */
    readonly total?: number,
  ) {}

  at(offset: number): Entry<Item> {
    return this.entries[offset] as Entry<Item>;
  }

  /**
   * Reads until there is a full batch that starts at `index`, or until the source ends. Calls run one after
   * another, and once the source has failed each of them rejects.
   */
  fill(limits: BatchLimits, index = this.firstIndex): Promise<void> {
    this.reading = this.reading.then(() => this.read(limits, index));
    return this.reading;
  }

  /** Returns how many records a batch that starts at `index` can have within both limits, but at least 1. */
  countWithin(limits: BatchLimits, index = this.firstIndex): number {
    let count = 0;
    let bytes = '['.length;
    for (const entry of this.from(index)) {
      bytes += entry.bytes.length + ','.length;
      if (count === limits.records || bytes > limits.bytes) break;
      count++;
    }
    return Math.max(count, 1);
  }

  /** Returns the entries that start at `index`, which counts from the start of the load. */
  from(index: number): Entry<Item>[] {
    return this.entries.slice(Math.max(index - this.firstIndex, 0));
  }

  /** Makes the body of the batch that starts at `index`. */
  join(index: number, count: number): Uint8Array<ArrayBuffer> {
    return joinBatch(this.from(index).slice(0, count));
  }

  front(count: number): Entry<Item>[] {
    return this.entries.slice(0, count);
  }

  take(count: number): Entry<Item>[] {
    this.firstIndex += count;
    return this.entries.splice(0, count);
  }

  /** Lets the source clean up. That is not awaited, because the source may itself be waiting for its next record. */
  close(): void {
    if (!this.hasEnded) this.source.close().catch(() => {});
    this.hasEnded = true;
  }

  private async read(limits: BatchLimits, index: number): Promise<void> {
    const present = this.from(index);
    const added: Entry<Item>[] = [];
    let bytes = batchSizeOf(present);
    let memory = present.reduce((sum, entry) => sum + entry.memory, 0);
    const hasRoom = (): boolean => bytes < limits.bytes && memory < MAX_MEMORY_IN_BATCHES * limits.bytes;
    while (!this.hasEnded && present.length + added.length < limits.records && hasRoom()) {
      const next = await this.source.next(this.maxBatchBytes - '[]'.length);
      if (!next) this.hasEnded = true;
      for (const entry of next ?? []) {
        added.push(entry);
        bytes += entry.bytes.length + ','.length;
        memory += entry.memory;
      }
    }
    if (!this.source.isChecked) checkEntries(added);
    for (const entry of added) this.entries.push(entry);
  }
}
