// The check of a whole file before its first batch is sent, and the words for a record that fails it.
import { describeFault } from '../client/faults.js';
import {
  checkEntries,
  type Entry,
  firstFaultInBatch,
  firstFaultOf,
  setFault,
  TOO_LARGE,
} from '../client/load/entries.js';
import { Byte } from '../json/byte.js';
import type { InputError } from '../problems/problem.js';
import { BadFile } from './bad-file.js';
import { syntaxErrorIn, textOf } from './record-text.js';
import { type RawRecord, Splitter } from './splitter.js';

/** Counts the records of a file, chunk by chunk, and throws a `BadFile` at the first thing that is wrong. */
export class FileCheck {
  count = 0;
  private readonly splitter = new Splitter();
  /** `countValidLines` reuses this buffer, since a new one for each chunk takes longer than the copying itself. */
  private scratch = Buffer.alloc(0);

  constructor(
    private readonly maxRecordBytes: number,
    /** If so, bad records pass, and only a layout that hides where records end fails the check. */
    private readonly isSkipping: boolean,
  ) {}

  /** Checks the records that end in this chunk. Without a chunk, the file has ended. */
  add(chunk?: Buffer): void {
    const validLines = chunk ? this.splitter.skipLines(chunk, (start, rest) => this.countValidLines(start, rest)) : 0;
    const records = validLines > 0 ? [] : this.splitter.split(chunk);
    if (!this.isSkipping) this.checkRecords(records);
    this.count += validLines + records.length;
  }

  /**
   * Returns the number of lines in the two parts of a text if each line is one valid record, and otherwise 0. With
   * commas in place of the line breaks, such lines are a JSON array, so one reading checks them all.
   */
  private countValidLines(start: Buffer, rest: Buffer): number {
    const size = start.length + rest.length + '[]'.length;
    if (this.scratch.length < size) this.scratch = Buffer.allocUnsafe(2 * size);
    const batch = this.scratch.subarray(0, size);
    batch[0] = Byte.OpenArray;
    batch.set(start, 1);
    batch.set(rest, 1 + start.length);
    batch[size - 1] = Byte.Newline;

    const lengths: number[] = [];
    for (let lineStart = 1; lineStart < size; ) {
      const lineEnd = batch.indexOf(Byte.Newline, lineStart);
      if (lineEnd - lineStart > this.maxRecordBytes) return 0;
      lengths.push(lineEnd - lineStart);
      batch[lineEnd] = Byte.Comma;
      lineStart = lineEnd + 1;
    }
    batch[size - 1] = Byte.CloseArray;
    return firstFaultInBatch(batch, lengths) ? 0 : lengths.length;
  }

  private checkRecords(records: readonly RawRecord[]): void {
    // Records that are valid as they stand are also valid as they are sent, which saves rewriting indented ones here.
    const fit = records.every(({ bytes, fault }) => !fault && bytes.length <= this.maxRecordBytes);
    if (fit && !firstFaultOf(records)) return;

    const entries = records.map((record) => entryOf(record, this.maxRecordBytes));
    checkEntries(entries);
    for (const [offset, { record, fault }] of entries.entries()) {
      if (!fault) continue;
      const place = placeOf(record, this.count + offset);
      throw new BadFile(`${place}: ${causeOf(record, fault)}. Mend it, or set it aside with --rejects.`);
    }
  }
}

/** A record that has no text gets empty bytes, which then fail `checkEntries`. */
export function entryOf(record: RawRecord, maxRecordBytes: number): Entry<RawRecord> {
  const bytes = record.isCompact && !record.fault ? record.bytes : Buffer.from(textOf(record) ?? '');
  const entry = { record, bytes, memory: bytes.length || record.bytes.length };
  return bytes.length > maxRecordBytes ? setFault(entry, TOO_LARGE) : entry;
}

export const placeOf = (record: RawRecord, index: number): string => `line ${record.line} (index ${index})`;

/** Says what is wrong with a record, given the error that `checkEntries` or the server found in it. */
export function causeOf(record: RawRecord, error: Partial<InputError>): string {
  const text = textOf(record);
  if (text === undefined) return record.fault ?? 'the record is not UTF-8. Save the file as UTF-8';
  const detail = error.rule === 'syntax' ? syntaxErrorIn(text) : undefined;
  const advice = error.rule === 'record_too_large' ? "see --batch-bytes and the server's limit" : undefined;
  return [describeFault(error), detail ?? advice].filter(Boolean).join(': ');
}
