import { Deadline } from '../internal/deadline.js';
import { anInteger, type OptionRule } from '../internal/options.js';
import type { Sweep, Swept } from '../store/key-store.js';
import type { Settings } from './settings.js';
import { useStore } from './store-access.js';

/** Small enough that no transaction holds its row locks for long. */
const STEP_SIZE = 500;
const LARGEST_STEP = 64_000;

export const anAge: OptionRule = anInteger(0, 100 * 365 * 86_400_000);

export type Owner = Pick<Settings, 'name' | 'store' | 'retry' | 'timeoutMs'>;

/** Runs an operation for the owner of an API, who is no principal. */
export function asOwner<T>(
  { store, retry, timeoutMs }: Owner,
  operation: (deadline: Deadline) => Promise<T>,
): Promise<T> {
  return Deadline.within(timeoutMs, (deadline) =>
    useStore({ store, retry, principal: undefined, deadline }, () => operation(deadline)),
  );
}

/** Repeats `step` until it comes back short, and gives the total. */
export async function sweep(
  owner: Owner,
  ageMs: number,
  step: (sweep: Sweep, deadline: Deadline) => Promise<Swept>,
): Promise<number> {
  let startedAt: number | undefined;
  let from: number | undefined;
  for (let total = 0, limit = STEP_SIZE; ; ) {
    const { count, reached } = await asOwner(owner, (deadline) => {
      // The cutoff stays put, so that new entries cannot keep it going.
      const elapsedMs = startedAt === undefined ? 0 : Math.max(0, Date.now() - startedAt - 1);
      return step({ api: owner.name, olderThanMs: ageMs + elapsedMs, limit, from }, deadline);
    });
    startedAt ??= Date.now();
    total += count;
    if (count < limit) return total;
    // Among entries of one instant, as an import makes them, each step reads past those before. So take fewer steps.
    limit = reached !== undefined && reached === from ? Math.min(2 * limit, LARGEST_STEP) : STEP_SIZE;
    from = reached;
  }
}
