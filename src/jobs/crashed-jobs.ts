import { randomUUID } from 'node:crypto';
import { isolation } from './isolation.js';
import type { Runner } from './runner.js';

const LEASE_MS = 5_000;
const RENEW_EVERY_MS = 1_000;

/** A process without jobs can start at once, so a busy one gives it the time of two polls to ask first. */
const HEAD_START_MS = 1_000;

/**
 * Runs the jobs that have crashed, each with no other in this process. That holds up the process's other jobs, so only
 * the worker that gets the store's lease does it.
 */
export async function runCrashedJobs(runner: Runner): Promise<void> {
  const holder = randomUUID();
  const lease = (ms: number): Promise<boolean> =>
    runner.ask((jobs, deadline) => jobs.leaseRecovery({ holder, ms }, deadline));
  const next = async (): Promise<string | undefined> => (await runner.poll()).crashedJobId;

  if (isolation.isBusy) await runner.shutdown.pause(HEAD_START_MS);
  if (runner.shutdown.hasBegun || !(await lease(LEASE_MS))) return;
  // A renewal that fails costs no more than that a second process may wait too.
  let renewing: Promise<unknown> | undefined;
  const renewal = setInterval(() => {
    renewing ??= lease(LEASE_MS)
      .catch(() => {})
      .finally(() => {
        renewing = undefined;
      });
  }, RENEW_EVERY_MS);
  try {
    // The holder before may have run them all.
    if (!(await next())) return;
    await runner.isolate(true, async () => {
      let jobId = await next();
      while (jobId && (await runner.run({ jobId, isAlone: true }))) jobId = await next();
    });
  } finally {
    clearInterval(renewal);
    await renewing;
    await lease(0);
  }
}
