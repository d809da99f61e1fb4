// What a key stores about its batch's ids, so that a replay can give them again. A replay brings the same text, so ids
// that are a member of the records, or their indexes, are read from that text, and the key only stores a note of where
// they are. Ids that a function computed are stored, one to a line. A note begins with a tab, which no id holds.
// Users' databases hold both forms, so they must stay readable.
import type { ArrayText } from '../../json/array-text.js';
import { quoteString } from '../../json/quote.js';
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

/** A note, or the ids of all the records that were sent, one to a line. */
export type StoredIds = IdNote | string;

export const splitIds = (idLines: string): string[] => (idLines ? idLines.split('\n') : []);

export function storedIdsOf({ sent, computedIds }: Batch, recordId: RecordId = 'id'): StoredIds {
  return computedIds?.join('\n') ?? { count: sent.count, member: recordId as string | false };
}

/** Gives the key's `response`. */
export function printIds(ids: StoredIds): string {
  if (typeof ids === 'string') return ids;
  return `${NOTE}{"count":${ids.count},"member":${ids.member !== false && quoteString(ids.member)}}`;
}

export const parseIds = (response: string): StoredIds =>
  response.startsWith(NOTE) ? JSON.parse(response.slice(NOTE.length)) : response;

/** How many records the key's batch had, skipped ones included. */
export function recordCountOf(ids: StoredIds, rejected: readonly Rejection[]): number {
  // A batch of one rejected record stores an empty text, just as an empty batch does.
  return typeof ids === 'string' ? Math.max(splitIds(ids).length, rejected.length) : ids.count;
}

/** The ids of the stored records, one to a line, and each after `label`. `readSent` gives the text that the key was stored for. */
export function idLinesOf(
  ids: StoredIds,
  rejected: readonly Rejection[],
  label: string,
  readSent: () => ArrayText,
): string {
  const gone = rejected.length > 0 ? new Set(rejected.map(({ index }) => index)) : undefined;
  const join = (list: readonly (string | number)[]): string => (list.length > 0 ? label + list.join(`\n${label}`) : '');
  if (typeof ids === 'string') {
    if (!gone && !label) return ids;
    return join(splitIds(ids).filter((_, index) => !gone?.has(index)));
  }
  const indexes: number[] = [];
  for (let index = 0; index < ids.count; index++) if (!gone?.has(index)) indexes.push(index);
  return ids.member === false ? join(indexes) : new MemberIds(readSent(), ids.member).lines(indexes, label);
}
