// What the splitters of JSON and CSV have in common. A splitter cuts a file into records, chunk by chunk.
import { highestLimits } from '../json/parse.js';

/** One record of a file. */
export interface RawRecord {
  /** The line on which it starts, from 1. */
  readonly line: number;
  /** Its JSON text, which may not be valid. In a JSON file, that is the record as it stands there. */
  readonly bytes: Buffer;
  /** Whether it is an object without spare white space or needless escapes, so that `textOf` would change nothing. */
  readonly isCompact: boolean;
  /** Why its line or row is not one record. */
  readonly fault: string | undefined;
  /** In a CSV file, the row as it stands there, with its line end. */
  readonly row?: Buffer;
}

export interface Splitter {
  /** What a file of rejects must have before its first record, to be read as this file is. */
  readonly heading?: Buffer | undefined;
  /** Returns the records that end in this chunk. Without a chunk, the file has ended. */
  split(chunk?: Buffer): RawRecord[];
  /**
   * A quicker way than `split`, for a check that needs only the number of records. It returns that number if it is sure
   * that all are valid. If it returns 0, it has changed nothing, and the chunk must go to `split`.
   */
  skipValid(chunk: Buffer, maxRecordBytes: number): number;
}

/** The bytes from the start of a record whose end has not been read. They are read again with the next chunk. */
export class Leftover {
  private parts: Buffer[] = [];
  private size = 0;
  /** A long record is read again only when twice as much of it is there, which keeps the cost linear. */
  private dueAt = 0;

  /** Whether no server could take the record, so that there is no use in looking for its end. */
  get isTooLong(): boolean {
    return this.size > highestLimits.maxPayloadBytes;
  }

  /** Whether the record should be read again now. If not, `add` the chunk. */
  isDueWith(chunk: Buffer): boolean {
    return this.size + chunk.length >= this.dueAt;
  }

  add(chunk: Buffer): void {
    this.parts.push(chunk);
    this.size += chunk.length;
  }

  joinedWith(chunk?: Buffer): Buffer {
    return Buffer.concat(chunk ? [...this.parts, chunk] : this.parts);
  }

  replace(rest: Buffer): void {
    this.parts = [rest];
    this.size = rest.length;
    this.dueAt = Math.min(2 * rest.length, highestLimits.maxPayloadBytes);
  }
}
