// The check of a whole file before its first batch is sent, and the words for a record that fails it.
import { describeFault } from '../client/faults.js';
import { checkEntries, type Entry, firstFaultOf, setFault, TOO_LARGE } from '../client/load/entries.js';
import type { InputError } from '../problems/problem.js';
import { idAdvice } from './advice.js';
import { BadFile, NOT_UTF8 } from './bad-file.js';
import { syntaxErrorIn, textOf } from './json/record-text.js';
import type { RawRecord, Splitter } from './splitter.js';

/** Counts the records of a file, chunk by chunk, and throws a `BadFile` at the first thing that is wrong. */
export class FileCheck {
  count = 0;
  /** The first record, as long as no other has been seen. */
  onlyRecord: RawRecord | undefined;

  constructor(
    private readonly splitter: Splitter,
    private readonly maxRecordBytes: number,
    /** If so, bad records pass, and only a layout that hides where records end fails the check. */
    private readonly isSkipping: boolean,
    /** What the message about a bad record tells the user to do. */
    private readonly remedy: string,
  ) {}

  /** Checks the records that end in this chunk. Without a chunk, the file has ended. */
  add(chunk?: Buffer): void {
    const valid = chunk ? this.splitter.skipValid(chunk, this.maxRecordBytes) : 0;
    const records = valid > 0 ? [] : this.splitter.split(chunk);
    const count = this.count + valid + records.length;
    this.onlyRecord = count === 1 ? (this.onlyRecord ?? records[0]) : undefined;
    if (!this.isSkipping) this.checkRecords(records);
    this.count = count;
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
      throw new BadFile(`${place}: ${causeOf(record, fault)}. ${this.remedy}`);
    }
  }
}

/** A record that has no text gets empty bytes, which then fail `checkEntries`. */
export function entryOf(record: RawRecord, maxRecordBytes: number): Entry<RawRecord> {
  const bytes = record.isCompact && !record.fault ? record.bytes : Buffer.from(textOf(record) ?? '');
  const entry = { record, bytes, memory: bytes.length || (record.row ?? record.bytes).length };
  return bytes.length > maxRecordBytes ? setFault(entry, TOO_LARGE) : entry;
}

export const placeOf = ({ line }: { readonly line: number }, index: number): string => `line ${line} (index ${index})`;

/** Says what is wrong with a record, given the error that `checkEntries` or the server found in it. */
export function causeOf(record: RawRecord, error: Partial<InputError>): string {
  const text = textOf(record);
  if (text === undefined) return record.fault ?? `the record ${NOT_UTF8}`;
  const fault = describeFault(error);
  if (error.rule === 'syntax') return [fault, syntaxErrorIn(text)].filter(Boolean).join(': ');
  if (error.rule === 'record_too_large') return `${fault}: see --batch-bytes and the server's limit`;
  return idAdvice(record, error) ?? fault;
}
