// The text that is stored as the result of a key or a job. Users' databases hold it, so its format must stay readable.
// Line 1 is the target's receipt, line 2 the rejected records, and line 3 the type notes of a job that has yet to run.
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

export function printResult({ receipt, rejected }: Result): string | undefined {
  return rejected.length === 0 ? receipt : `${receipt ?? ''}\n${JSON.stringify(rejected)}`;
}

/** Prints the result that a job keeps until it runs, which has no receipt yet. */
export function printPendingResult(
  rejected: readonly Rejection[],
  typeNotes: TypeNotes | undefined,
): string | undefined {
  if (!typeNotes) return printResult({ receipt: undefined, rejected });
  return `\n${JSON.stringify(rejected)}\n${JSON.stringify(typeNotes)}`;
}

export function parseTypeNotes(text = ''): TypeNotes | undefined {
  const line = text.split('\n')[2];
  return line ? JSON.parse(line) : undefined;
}

export function parseResult(text = ''): Result {
  const [receipt, rejected] = text.split('\n');
  return { receipt: receipt || undefined, rejected: rejected ? JSON.parse(rejected) : [] };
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
