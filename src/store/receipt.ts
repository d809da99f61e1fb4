import { isObject } from '../internal/options.js';
import { processWide } from '../internal/process-wide.js';
import { UsageError } from '../internal/usage-error.js';

// A receipt must stay the host's own plain object, which its code may return through any wrapper, so a set marks it.
const receipts = processWide('receipts', () => new WeakSet<object>());

/**
 * Marks the value that your target returns as meant for the client. It is stored with the key or the job, and every replay
 * gives it again. Any other return value is dropped, so that a query's result cannot reach the client by accident.
 */
export function receipt<Value extends object>(value: Value): Value {
  if (!isObject(value) || 'toJSON' in value) throw new UsageError('receipt: expected a plain object');
  receipts.add(value);
  return value;
}

export const isReceipt = (value: unknown): value is object => receipts.has(value as object);
