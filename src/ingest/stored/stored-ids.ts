// What a key stores about its batch's ids, so that a replay can give them again. A replay brings the same text, so ids
// that are a member of the records, or their indexes, are read from that text, and the key only stores a note of where
// they are. Ids that a function computed are stored, one to a line. A note begins with a tab, which no id holds.
// Users' databases hold both forms, so they must stay readable.
import type { ArrayText } from '../../json/array-text.js';
import type { Batch } from '../../records/batch.js';
import { MemberIds } from '../../records/ids.js';
import type { RecordId, Rejection } from '../../records/types.js';

const NOTE = '\t';

interface IdNote {
  /** How many records were sent. */
  readonly count: number;
  /** The member that holds the id, or `false` where a record's index stands for its id. */
  readonly member: string | false;
}

export const splitIds = (idLines: string): string[] => (idLines ? idLines.split('\n') : []);

const noteIn = (response: string): IdNote | undefined =>
  response.startsWith(NOTE) ? JSON.parse(response.slice(NOTE.length)) : undefined;

/** Prints what a key stores about its batch's ids. */
export function printResponse({ sent, computedIds }: Batch, recordId: RecordId = 'id'): string {
  if (computedIds) return computedIds.join('\n');
  return NOTE + JSON.stringify({ count: sent.count, member: recordId as string | false } satisfies IdNote);
}

/** How many records the key's batch had, skipped ones included. */
export function recordCountOf(response: string, rejected: readonly Rejection[]): number {
  // A batch of one rejected record stores an empty text, just as an empty batch does.
  return noteIn(response)?.count ?? Math.max(splitIds(response).length, rejected.length);
}

/** The ids of the stored records, one to a line. `readSent` gives the text that the key was stored for. */
export function idLinesOf(response: string, rejected: readonly Rejection[], readSent: () => ArrayText): string {
  const note = noteIn(response);
  if (!note && rejected.length === 0) return response;
  const gone = new Set(rejected.map(({ index }) => index));
  if (!note) {
    const kept = splitIds(response).filter((_, index) => !gone.has(index));
    return kept.join('\n');
  }
  const indexes: number[] = [];
  for (let index = 0; index < note.count; index++) if (!gone.has(index)) indexes.push(index);
  return note.member === false ? indexes.join('\n') : new MemberIds(readSent(), note.member).lines(indexes);
}
