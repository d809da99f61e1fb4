// Every use of a store but a worker's goes through here, to wait for a connection and to retry transient failures.
import { Deadline } from '../internal/deadline.js';
import type { Slot } from '../internal/limiter.js';
import { TransientError } from '../internal/transient-error.js';
import type { KeyOutcome } from '../store/key-store.js';
import { connectionsOf } from './limits/connections.js';
import { Attempts } from './retry.js';
import type { Settings } from './settings.js';

/** The settings that say how a store is used. `runOnce` has them too, though it has no API. */
export type StoreSettings = Pick<Settings, 'name' | 'store' | 'retry' | 'timeoutMs'>;

/**
 * Runs one operation of the store within the principal's share of the connections, and again after a transient failure.
 */
export async function useStore<T>(
  { store, retry }: StoreSettings,
  principal: string | undefined,
  deadline: Deadline,
  operation: (attempt: number) => Promise<T>,
): Promise<T> {
  const attempts = new Attempts(retry, deadline);
  for (;;) {
    let slot: Slot | undefined;
    let failure: unknown;
    try {
      const taken = connectionsOf(store).take(principal, deadline);
      slot = taken instanceof Promise ? await taken : taken;
      return await operation(attempts.current);
    } catch (error) {
      failure = error;
    } finally {
      if (slot && deadline.cleanUp) void deadline.cleanUp.then(slot.release);
      else slot?.release();
    }
    await attempts.next(failure);
  }
}

/** Runs an operation that the host has asked for. It belongs to no principal, and has a time limit of its own. */
export function asHost<T>(settings: StoreSettings, operation: (deadline: Deadline) => Promise<T>): Promise<T> {
  return Deadline.within(settings.timeoutMs, (deadline) =>
    useStore(settings, undefined, deadline, () => operation(deadline)),
  );
}

/**
 * Does what `useStore` does for an operation that takes a key, and also tries again if a later attempt finds the key held.
 * The holder is then most likely the earlier attempt's transaction, which is still ending after a lost connection.
 */
export function useKeyStore(
  settings: StoreSettings,
  principal: string | undefined,
  deadline: Deadline,
  operation: (attempt: number) => Promise<KeyOutcome>,
): Promise<KeyOutcome> {
  return useStore(settings, principal, deadline, (attempt) =>
    attempt === 1 ? operation(attempt) : operation(attempt).then(retryIfStillHeld),
  );
}

function retryIfStillHeld(outcome: KeyOutcome): KeyOutcome {
  if (outcome === 'in_progress') throw new TransientError('The key is still held');
  return outcome;
}
