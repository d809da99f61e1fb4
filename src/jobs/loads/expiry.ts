// Keeps the parts of loads from piling up. The store enforces the limits as parts arrive, and the workers remove the parts
// of clients that never came back.
import { loadStoreOf, type Settings } from '../../ingest/settings.js';
import type { Deadline } from '../../internal/deadline.js';
import type { Swept } from '../../store/key-store.js';
import type { LoadLimits } from '../../store/load-store.js';

const MAX_IDLE_MS = 86_400_000;

export const limitsOf = (settings: Settings): LoadLimits => ({
  maxBytes: settings.maxLoadBytes,
  maxIdleMs: MAX_IDLE_MS,
});

/** Runs one step under a time limit of its own, or gives `undefined` if no further step is wanted. */
type RunStep = (step: (deadline: Deadline) => Promise<Swept>) => Promise<Swept> | undefined;

/** Removes the loads that were never submitted. A load may be large, so each has a transaction of its own. */
export async function expireLoads(settings: Settings, runStep: RunStep): Promise<void> {
  if (!settings.loads) return;
  const sweep = { api: settings.name, olderThanMs: MAX_IDLE_MS, limit: 1 };
  const step = (deadline: Deadline): Promise<Swept> => loadStoreOf(settings).expireLoads(sweep, deadline);
  while ((await runStep(step))?.count);
}
