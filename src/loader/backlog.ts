import type { FileRecord } from './records.js';

export interface Limits {
  readonly records: number;
  readonly bytes: number;
}

/** The next records that are not known to be stored. A batch is always some number of them from the front. */
export class Backlog {
  private readonly records: FileRecord[] = [];
  private bytes = 0;

  constructor(
    private readonly chunks: AsyncIterator<{ records: FileRecord[] }>,
    /** How far to read ahead. */
    readonly reach: Limits,
  ) {}

  /** Reads ahead, and tells whether any record is left. */
  async fill(): Promise<boolean> {
    while (this.records.length < this.reach.records && this.bytes < this.reach.bytes) {
      const { done, value } = await this.chunks.next();
      if (done) break;
      for (const record of value.records) {
        this.records.push(record);
        this.bytes += record.bytes;
      }
    }
    return this.records.length > 0;
  }

  at(offset: number): FileRecord {
    return this.records[offset] as FileRecord;
  }

  /** The length of the longest batch within both limits, but at least 1. */
  fit(limits: Limits): number {
    let length = 0;
    let bytes = '['.length;
    for (const record of this.records) {
      bytes += record.bytes + ','.length;
      if (length === limits.records || bytes > limits.bytes) break;
      length++;
    }
    return Math.max(length, 1);
  }

  text(length: number): string {
    const texts = this.records.slice(0, length).map((record) => record.text);
    return `[${texts.join(',')}]`;
  }

  drop(length: number): void {
    for (const record of this.records.splice(0, length)) this.bytes -= record.bytes;
  }
}
