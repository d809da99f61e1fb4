// A job stores its records as JSON, in which a Date is a string and a bigint a number. Notes beside that text say which
// values had another type, so that a target gets the same from a job as from a request. The notes are a stored format.
import { ExactNumber } from '../json/exact-number.js';
import type { OutputObject, OutputValue } from './values.js';

const restorers: Record<string, (value: unknown) => OutputValue> = {
  Date: (value: unknown) => new Date(value as string),
  bigint: (value: unknown) => BigInt(String(value)),
  number: (value: unknown) => Number(value),
};

/**
 * A type's name, or for an object or array the notes of those of its members that have any. The note of an `ExactNumber` is
 * its literal, because one such as `1.10` would be read back as a double.
 */
type Note = string | { [step: string]: Note };

/** One for each record, and `null` where JSON says it all. */
export type TypeNotes = readonly (Note | null)[];

export function noteTypes(records: readonly OutputObject[]): TypeNotes | undefined {
  const notes = records.map(noteOf);
  return notes.some((note) => note !== null) ? notes : undefined;
}

function noteOf(value: OutputValue): Note | null {
  if (typeof value === 'bigint') return 'bigint';
  // Such a double is printed as a long integer, which would be read back as an ExactNumber.
  if (typeof value === 'number') return Math.abs(value) > Number.MAX_SAFE_INTEGER ? 'number' : null;
  if (typeof value !== 'object' || value === null) return null;
  if (value instanceof Date) return 'Date';
  if (value instanceof ExactNumber) return value.literal;
  let notes: Record<string, Note> | null = null;
  for (const step of Object.keys(value)) {
    const note = noteOf((value as OutputObject)[step] as OutputValue);
    if (note === null) continue;
    notes ??= {};
    notes[step] = note;
  }
  return notes;
}

/** Changes records that were parsed from a job's text, in place. */
export function restoreTypes(records: OutputObject[], notes: TypeNotes): void {
  for (const [position, note] of notes.entries()) if (note) restore(records[position] as OutputObject, note);
}

function restore(value: OutputValue, note: Note): OutputValue {
  if (typeof note === 'string') return restorers[note]?.(value) ?? new ExactNumber(note);
  const container = value as OutputObject;
  for (const step of Object.keys(note)) container[step] = restore(container[step] as OutputValue, note[step] as Note);
  return container;
}
