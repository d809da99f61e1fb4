import { randomUUID } from 'node:crypto';
import { TransientError } from '../internal/transient-error.js';
import type { KeyOutcome } from '../store/key-store.js';
import { type Access, useStore } from './store-access.js';

export const newMark = (): string => randomUUID().slice(-12);

/** Runs a keyed operation of the store until it has an outcome that can be told to the caller. */
export function settleKey(access: Access, operation: (attempt: number) => Promise<KeyOutcome>): Promise<KeyOutcome> {
  return useStore(access, async (attempt) => {
    const outcome = await operation(attempt);
    // After a lost connection, the rival is most likely this request's own dying transaction.
    if (outcome === 'in_progress' && attempt > 1) throw new TransientError('The key is still held');
    return outcome;
  });
}
