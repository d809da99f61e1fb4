// An entry is one record of a load, with the bytes that are sent for it. A record that no server would take is found
// here, before it is sent, because a single one with bad syntax would make the server refuse its whole batch.
import { Byte } from '../../json/byte.js';
import { readStorable } from '../../json/parse.js';
import { EtlProblem, type InputError } from '../../problems/problem.js';
import { digestOf } from './keys.js';

export interface Entry<Item = unknown> {
  /** The record as its source gave it. */
  readonly record: Item;
  /** The record's JSON text in UTF-8, or a placeholder if it has a `fault`. */
  bytes: Uint8Array;
  /** Roughly how many bytes of memory the record takes. A placeholder does not free them. */
  readonly memory: number;
  /** Why the record cannot be sent. */
  fault?: InputError;
}

export const TOO_LARGE: InputError = { pointer: '', rule: 'record_too_large' };
const SYNTAX: InputError = { pointer: '', rule: 'syntax' };

const encoder = new TextEncoder();

/** This is sent in place of a record that cannot be. The server rejects it, and later records keep their indexes. */
export const PLACEHOLDER = encoder.encode('null');

export function setFault<Item>(entry: Entry<Item>, fault: InputError): Entry<Item> {
  entry.fault = fault;
  entry.bytes = PLACEHOLDER;
  return entry;
}

/**
 * Marks a record that the server has found too large. A later run cannot see that by itself, so the placeholder is a
 * hash of the record: the batch then replays only if the record is still the same.
 */
export function setTooLargeForServer(entry: Entry): void {
  entry.fault = TOO_LARGE;
  entry.bytes = encoder.encode(`"${digestOf(entry.bytes).slice(0, 16)}"`);
}

/** Sets the fault of each entry that is not a JSON object, or that holds a value that cannot be stored. */
export function checkEntries(entries: readonly Entry[]): void {
  const unchecked = entries.filter(({ fault }) => !fault);
  // Nearly always all of them are valid, which one reading shows.
  if (!firstFaultOf(unchecked)) return;
  for (const entry of unchecked) {
    const fault = firstFaultOf([entry]);
    if (fault) setFault(entry, fault);
  }
}

type Texts = readonly { readonly bytes: Uint8Array }[];

/** The size of the JSON array that `joinBatch` makes of one or more records. */
export function batchSizeOf(records: Texts): number {
  return records.reduce((sum, { bytes }) => sum + bytes.length + ','.length, '['.length);
}

/** Joins records into a JSON array. */
export function joinBatch(records: Texts): Uint8Array<ArrayBuffer> {
  const batch = new Uint8Array(Math.max(batchSizeOf(records), '[]'.length));
  let at = 0;
  for (const { bytes } of records) {
    batch[at] = Byte.Comma;
    batch.set(bytes, at + 1);
    at += bytes.length + ','.length;
  }
  batch[0] = Byte.OpenArray;
  batch[batch.length - 1] = Byte.CloseArray;
  return batch;
}

export function firstFaultOf(records: Texts): InputError | undefined {
  const lengths = records.map(({ bytes }) => bytes.length);
  return firstFaultInBatch(joinBatch(records), lengths);
}

/** Finds the first fault in a JSON array that was joined from records of these lengths. */
export function firstFaultInBatch(batch: Uint8Array, lengths: readonly number[]): InputError | undefined {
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
