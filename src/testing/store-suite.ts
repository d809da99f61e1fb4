import { claimChecks } from './claim-checks.js';
import { crashChecks } from './crash-checks.js';
import { jobChecks } from './job-checks.js';
import { keyChecks } from './key-checks.js';
import { loadChecks } from './load-checks.js';
import { orderChecks } from './order-checks.js';
import { requeueChecks } from './requeue-checks.js';
import type { StoreCheck } from './store-probe.js';

/** These checks hold the rules that every store must follow. You can run them in any test runner. */
export const storeSuite: readonly StoreCheck[] = [
  ...keyChecks,
  ...[...jobChecks, ...claimChecks, ...orderChecks, ...requeueChecks, ...crashChecks, ...loadChecks].map((check) => ({
    ...check,
    needsJobs: true,
  })),
];
