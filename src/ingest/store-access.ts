import type { Deadline } from '../internal/deadline.js';
import { FairQueue } from '../internal/fair-queue.js';
import { processWide } from '../internal/process-wide.js';
import type { Store } from '../store/store.js';
import { type RetryOptions, withRetry } from './retry.js';

/** Who uses a store, and for how long at most. */
export interface Access {
  readonly store: Store;
  readonly retry: Required<RetryOptions>;
  readonly principal: string | undefined;
  readonly deadline: Deadline;
}

const queues = processWide('connection-queues', () => new WeakMap<object, FairQueue>());

/** The turns at a store's connections, which all of its APIs and workers share. */
export function connectionsOf(store: Store): FairQueue {
  const shared = store.pool ?? store;
  let queue = queues.get(shared);
  if (!queue) {
    queue = new FairQueue(store.pool?.size ?? Infinity);
    queues.set(shared, queue);
  }
  return queue;
}

/** Runs one operation of the store in the principal's turn, and again after a transient failure. */
export function useStore<T>(access: Access, operation: (attempt: number) => Promise<T>): Promise<T> {
  const { store, retry, principal, deadline } = access;
  return withRetry(retry, deadline, async (attempt) => {
    const turn = await connectionsOf(store).enter(principal, deadline);
    try {
      return await operation(attempt);
    } finally {
      turn.leave();
    }
  });
}
