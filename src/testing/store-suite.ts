import { jobChecks } from './job-checks.js';
import { keyChecks } from './key-checks.js';
import type { StoreCheck } from './store-probe.js';

/** What every store must do, as checks for any test runner. */
export const storeSuite: readonly StoreCheck[] = [
  ...keyChecks,
  ...jobChecks.map((check) => ({ ...check, needsJobs: true })),
];
