// Finds the records that no server takes, whatever its schema and id rules. A record is given as the UTF-8 of its JSON text.
import { Byte } from '../../json/byte.js';
import { readStorable } from '../../json/parse.js';
import { EtlProblem, type InputError } from '../../problems/problem.js';

const SYNTAX: InputError = { pointer: '', rule: 'syntax' };

/** A record that the file loader has already found to be without fault and small enough, so that it is sent as it is. */
export class CheckedRecord {
  constructor(readonly bytes: Uint8Array) {}
}

/** Joins records into a JSON array. */
export function batchOf(records: readonly Uint8Array[]): Uint8Array<ArrayBuffer> {
  const size = records.reduce((sum, record) => sum + record.length + ','.length, '['.length);
  const batch = new Uint8Array(Math.max(size, '[]'.length));
  let at = 0;
  for (const record of records) {
    batch[at] = Byte.Comma;
    batch.set(record, at + 1);
    at += record.length + ','.length;
  }
  batch[0] = Byte.OpenArray;
  batch[batch.length - 1] = Byte.CloseArray;
  return batch;
}

/** Gives each fault by its record's offset in `records`, with the pointer that it would have in a batch of its own. */
export function findFaults(records: readonly Uint8Array[]): Map<number, InputError> {
  const faults = new Map<number, InputError>();
  if (!faultIn(records)) return faults;
  for (const [offset, record] of records.entries()) {
    const fault = faultIn([record]);
    if (fault) faults.set(offset, fault);
  }
  return faults;
}

/** The first fault of any of the records. */
export function faultIn(records: readonly Uint8Array[]): InputError | undefined {
  const lengths = records.map(({ length }) => length);
  return faultInBatch(batchOf(records), lengths);
}

/** The first fault of a batch that was joined from records of these lengths. */
export function faultInBatch(batch: Uint8Array, lengths: readonly number[]): InputError | undefined {
  try {
    const text = readStorable(batch);
    if (text.count !== lengths.length) return SYNTAX;
    for (let position = 0; position < text.count; position++) {
      // Two broken records can add up to valid JSON, but then its elements end in other places.
      if (text.elementEnd(position) - text.elementStart(position) !== lengths[position]) return SYNTAX;
      if (!text.isObject(position)) return { pointer: '', rule: 'not_an_object' };
    }
    return undefined;
  } catch (error) {
    if (!(error instanceof EtlProblem)) throw error;
    return error.errors[0] ?? SYNTAX;
  }
}
