// The text that is stored as the result of a key or a job. Users' databases hold it, so its format must stay readable.
// Line 1 is the target's receipt, line 2 the rejected records, line 3 the type notes of a job that has yet to run, and line 4
// the details of the rejected records. Empty lines at the end are left out, and older releases wrote no line 4.
import { UsageError } from '../../internal/usage-error.js';
import type { JsonValue } from '../../json/exact-number.js';
import { parseJsonValue } from '../../json/parse.js';
import { stringifyElement } from '../../json/stringify.js';
import type { TypeNotes } from '../../records/type-notes.js';
import type { Rejection } from '../../records/types.js';

const MAX_RECEIPT_BYTES = 1_048_576;

/** What became of a batch. */
export interface Result {
  /** The target's receipt, as JSON text on one line. */
  readonly receipt: string | undefined;
  readonly rejected: readonly Rejection[];
}

/** Line 4 has one of these for each rejected record: its detail, or else the place in that line where the same text stands. */
type StoredDetail = string | number | null;

export function printResult({ receipt, rejected }: Result, typeNotes?: TypeNotes): string | undefined {
  if (rejected.length === 0 && !typeNotes) return receipt;
  const places = new Map<string, number>();
  const details = rejected.map(({ detail }, at): StoredDetail => {
    if (detail === undefined) return null;
    if (places.has(detail)) return places.get(detail) as number;
    places.set(detail, at);
    return detail;
  });
  const brief = rejected.map(({ index, pointer, rule }) => ({ index, pointer, rule }));
  const lines = [brief, typeNotes, places.size > 0 ? details : undefined].map((line) => JSON.stringify(line));
  return [receipt, ...lines].join('\n').trimEnd();
}

export function parseTypeNotes(text = ''): TypeNotes | undefined {
  const line = text.split('\n')[2];
  return line ? JSON.parse(line) : undefined;
}

export function parseResult(text = ''): Result {
  if (!text.includes('\n')) return { receipt: text || undefined, rejected: [] };
  const [receipt, brief, , detailLine] = text.split('\n');
  const rejected: Rejection[] = brief ? JSON.parse(brief) : [];
  const details: StoredDetail[] = detailLine ? JSON.parse(detailLine) : [];
  for (const [at, stored] of details.entries()) {
    if (stored === null) continue;
    Object.assign(rejected[at] as Rejection, { detail: typeof stored === 'number' ? details[stored] : stored });
  }
  return { receipt: receipt || undefined, rejected };
}

/** Throws for what cannot be stored, so that the work fails before its commit. */
export function printReceipt(value: unknown): string {
  let json: string;
  try {
    // A response nests the receipt one level deeper, and must still be within the client's depth limit.
    json = stringifyElement([value]).slice(1, -1);
  } catch (cause) {
    throw new UsageError('A receipt or result must be JSON', { cause });
  }
  if (Buffer.byteLength(json) > MAX_RECEIPT_BYTES) {
    throw new UsageError(`A receipt or result may have at most ${MAX_RECEIPT_BYTES} bytes as JSON`);
  }
  return json;
}

/** Reads a stored receipt or context, if there is one. */
export function parseValue(json: string | undefined): JsonValue | undefined {
  return json === undefined ? undefined : parseJsonValue(json);
}
