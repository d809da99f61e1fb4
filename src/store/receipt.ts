import { isObject } from '../internal/options.js';
import { processWide } from '../internal/process-wide.js';
import { UsageError } from '../internal/usage-error.js';

const receipts = processWide('receipts', () => new WeakSet<object>());

/** Marks a target's return value as meant for the caller. It commits with the key or the job, and is replayed. */
export function receipt<Value extends object>(value: Value): Value {
  if (!isObject(value) || 'toJSON' in value) throw new UsageError('receipt: expected a plain object');
  receipts.add(value);
  return value;
}

export const isReceipt = (value: unknown): value is object => receipts.has(value as object);
