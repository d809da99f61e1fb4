import type { Deadline } from '../internal/deadline.js';
import { anInteger, type OptionRule } from '../internal/options.js';
import type { Sweep, Swept } from '../store/key-store.js';
import { asHost, type StoreSettings } from './use-store.js';

/** A step is one transaction, and this few rows keep it from holding its locks for long. */
const STEP_SIZE = 500;
const LARGEST_STEP = 64_000;

export const anAge: OptionRule = anInteger(0, 100 * 365 * 86_400_000);

/**
 * Repeats `step`, which removes or changes the oldest entries, until it finds fewer than it may take. Gives their
 * total.
 */
export async function sweep(
  settings: StoreSettings,
  ageMs: number,
  step: (sweep: Sweep, deadline: Deadline) => Promise<Swept>,
): Promise<number> {
  let startedAt: number | undefined;
  let from: number | undefined;
  for (let total = 0, limit = STEP_SIZE; ; ) {
    const { count, reached } = await asHost(settings, (deadline) => {
      // The age grows as time passes, so the cutoff stays fixed and new entries cannot keep the sweep going.
      const elapsedMs = startedAt === undefined ? 0 : Math.max(0, Date.now() - startedAt - 1);
      return step({ api: settings.name, olderThanMs: ageMs + elapsedMs, limit, from }, deadline);
    });
    startedAt ??= Date.now();
    total += count;
    if (count < limit) return total;
    // If many entries have the same time, each step scans those of the steps before, so take fewer and larger steps.
    limit = reached !== undefined && reached === from ? Math.min(2 * limit, LARGEST_STEP) : STEP_SIZE;
    from = reached;
  }
}
