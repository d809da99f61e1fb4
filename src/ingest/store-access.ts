import type { Deadline } from '../internal/deadline.js';
import { lingering } from '../store/lingering.js';
import type { Store } from '../store/store.js';
import { connectionsOf } from './limits/connections.js';
import { type RetryOptions, withRetry } from './retry.js';

/** Who uses a store, and for how long at most. */
export interface Access {
  readonly store: Store;
  readonly retry: Required<RetryOptions>;
  readonly principal: string | undefined;
  readonly deadline: Deadline;
}

/** Runs one operation of the store in the principal's turn, and again after a transient failure. */
export function useStore<T>(access: Access, operation: (attempt: number) => Promise<T>): Promise<T> {
  const { store, retry, principal, deadline } = access;
  return withRetry(retry, deadline, async (attempt) => {
    const turn = await connectionsOf(store).enter(principal, deadline);
    try {
      return await operation(attempt);
    } finally {
      const busy = lingering.get(deadline);
      if (busy) void busy.then(turn.leave);
      else turn.leave();
    }
  });
}
