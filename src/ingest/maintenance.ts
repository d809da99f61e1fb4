import { Deadline } from '../internal/deadline.js';
import { anInteger, checkOptions } from '../internal/options.js';
import { isJobId } from '../store/job-status.js';
import type { QueueStats } from '../store/store.js';
import { wakeUps } from './events.js';
import { callSafely, report, toProblem } from './report.js';
import { withRetry } from './retry.js';
import type { Settings } from './settings.js';

/** Small enough that no transaction holds its row locks for long. */
const SWEEP_SIZE = 500;
const A_CENTURY_MS = 100 * 365 * 86_400_000;

/** What the owner of an API does to its keys and jobs. */
export interface Maintenance {
  /** Removes keys and finished jobs past an age, and counts them. A pruned key can write again. */
  prune(options: { readonly olderThanMs: number }): Promise<{ keys: number; jobs: number }>;
  /** Makes a FAILED job PENDING again. Gives `false` if there is no such job. */
  requeueJob(jobId: string): Promise<boolean>;
  /** Makes every FAILED job PENDING again, and counts them. */
  requeueFailedJobs(): Promise<number>;
  queueStats(): Promise<QueueStats>;
}

export function createMaintenance(settings: Settings): Maintenance {
  const { name: api, store, timeoutMs, retry } = settings;
  const run = <T>(operation: (deadline: Deadline) => Promise<T>): Promise<T> =>
    Deadline.within(timeoutMs, (deadline) => withRetry(retry, deadline, () => operation(deadline)));

  /** Repeats `step` until it comes back short. The cutoff stays put, so that new entries cannot keep it going. */
  async function sweep(
    ageMs: number,
    step: (olderThanMs: number, deadline: Deadline) => Promise<number>,
  ): Promise<void> {
    let startedAt: number | undefined;
    const next = (deadline: Deadline): Promise<number> => {
      const elapsedMs = startedAt === undefined ? 0 : Math.max(0, Date.now() - startedAt - 1);
      return step(ageMs + elapsedMs, deadline).finally(() => {
        startedAt ??= Date.now();
      });
    };
    while ((await run(next)) >= SWEEP_SIZE);
  }

  return {
    async prune(options) {
      checkOptions('prune', options, { olderThanMs: anInteger(0, A_CENTURY_MS) }, ['olderThanMs']);
      const total = { keys: 0, jobs: 0 };
      await sweep(options.olderThanMs, async (olderThanMs, deadline) => {
        const { keys, jobs } = await store.prune({ api, olderThanMs, limit: SWEEP_SIZE }, deadline);
        total.keys += keys;
        total.jobs += jobs;
        return Math.max(keys, jobs);
      });
      return total;
    },
    async requeueJob(id) {
      const jobId = checkJobId('requeueJob', id);
      const count = await run((deadline) => store.requeueJobs({ api, jobId, olderThanMs: 0, limit: 1 }, deadline));
      if (count > 0) announceDue(settings, jobId, '');
      return count > 0;
    },
    async requeueFailedJobs() {
      let total = 0;
      await sweep(0, async (olderThanMs, deadline) => {
        const count = await store.requeueJobs({ api, olderThanMs, limit: SWEEP_SIZE }, deadline);
        total += count;
        return count;
      });
      wakeUps.publish(api);
      return total;
    },
    queueStats: () => run((deadline) => store.queueStats(api, deadline)),
  };
}

export function checkJobId(caller: string, id: unknown): string {
  if (typeof id !== 'string' || !isJobId(id)) throw new TypeError(`${caller}: the job id must be a UUID`);
  return id.toLowerCase();
}

/** Tells this process's workers, and the owner's own queue, that a job is waiting. */
export function announceDue(settings: Settings, jobId: string, correlationId: string): void {
  wakeUps.publish(settings.name);
  callSafely(
    () => settings.onJobDue?.(jobId),
    (error) => report(settings, toProblem(error), { correlationId, jobId }),
  );
}
