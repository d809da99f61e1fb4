import { UsageError } from '../../internal/usage-error.js';
import type { JsonValue } from '../../json/exact-number.js';
import { parseJsonValue } from '../../json/parse.js';
import { stringifyElement } from '../../json/stringify.js';
import type { TypeNotes } from '../../records/type-notes.js';
import type { Rejection } from '../../records/types.js';

const MAX_RECEIPT_BYTES = 1_048_576;

/** What became of a batch. */
export interface Result {
  /** JSON text on one line. */
  readonly receipt: string | undefined;
  readonly rejected: readonly Rejection[];
}

/** This is a stored format: the receipt or nothing, and a second line only where records were rejected. */
export function printResult({ receipt, rejected }: Result): string | undefined {
  return rejected.length === 0 ? receipt : `${receipt ?? ''}\n${JSON.stringify(rejected)}`;
}

/** What a job keeps until it runs: a result without a receipt, and a third line where its records have type notes. */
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

/** Throws for what cannot be stored, so that it fails the work before the commit. */
export function printReceipt(value: unknown): string {
  let json: string;
  try {
    // An answer has it one level deeper, where a client must still be able to read it.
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
