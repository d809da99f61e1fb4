// A job that was running when its process died may be what killed it. So it runs again with no other job in its process
// (isolation.ts), where it can take no innocent job with it. That holds up the process's other jobs, so only the one worker
// that has the store's recovery lease does it.

import { randomUUID } from 'node:crypto';
import { isolation } from './isolation.js';
import type { Runner } from './runner.js';

const RECOVERY_LEASE_MS = 5_000;
const RENEW_EVERY_MS = 1_000;

/** An idle process can run such a job without holding anything up. So a busy one lets two polls pass before it asks. */
const HEAD_START_MS = 1_000;

export async function runCrashedJobs(runner: Runner): Promise<void> {
  const holder = randomUUID();
  const lease = (ms: number): Promise<boolean> =>
    runner.ask((jobs, deadline) => jobs.leaseRecovery({ holder, ms }, deadline));
  const next = async (): Promise<string | undefined> => (await runner.poll()).crashedJobId;

  if (isolation.isBusy) await runner.shutdown.pause(HEAD_START_MS);
  if (runner.shutdown.hasBegun || !(await lease(RECOVERY_LEASE_MS))) return;
  // A failed renewal is ignored. At worst, a second process then also holds up its other jobs.
  let renewing: Promise<unknown> | undefined;
  const renewal = setInterval(() => {
    renewing ??= lease(RECOVERY_LEASE_MS)
      .catch(() => {})
      .finally(() => {
        renewing = undefined;
      });
  }, RENEW_EVERY_MS);
  try {
    // The previous holder of the lease may have run them all.
    if (!(await next())) return;
    await runner.withLock({ isAlone: true }, async (leave) => {
      // After a load the lock is gone, so the jobs that are left wait for the next poll.
      let isAlone = true;
      const onLoad = (): void => {
        isAlone = false;
        leave();
      };
      let jobId = await next();
      while (jobId && (await runner.run({ jobId, isAlone }, { onLoad })) && isAlone) jobId = await next();
    });
  } finally {
    clearInterval(renewal);
    await renewing;
    await lease(0);
  }
}
