import { checkOptions } from '../internal/options.js';
import { isJobId } from '../store/job-status.js';
import type { QueueStats } from '../store/job-store.js';
import { wakeUps } from './events.js';
import { callSafely, report, toProblem } from './report.js';
import { jobStoreOf, type Settings } from './settings.js';
import { anAge, asOwner, sweep } from './sweep.js';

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
  const { name: api, store } = settings;
  return {
    async prune(options) {
      checkOptions('prune', options, { olderThanMs: anAge }, ['olderThanMs']);
      const { jobs } = store;
      return {
        keys: await sweep(settings, options.olderThanMs, (step, deadline) => store.pruneKeys(step, deadline)),
        jobs: jobs ? await sweep(settings, options.olderThanMs, (step, deadline) => jobs.pruneJobs(step, deadline)) : 0,
      };
    },
    async requeueJob(id) {
      const jobs = jobStoreOf(settings, 'requeueJob');
      const jobId = checkJobId('requeueJob', id);
      const step = { api, jobId, olderThanMs: 0, limit: 1 };
      const { count } = await asOwner(settings, (deadline) => jobs.requeueJobs(step, deadline));
      if (count > 0) announceDue(settings, jobId, '');
      return count > 0;
    },
    async requeueFailedJobs() {
      const jobs = jobStoreOf(settings, 'requeueFailedJobs');
      const total = await sweep(settings, 0, (step, deadline) => jobs.requeueJobs(step, deadline));
      wakeUps.publish(api);
      return total;
    },
    async queueStats() {
      const jobs = jobStoreOf(settings, 'queueStats');
      return asOwner(settings, (deadline) => jobs.queueStats(api, deadline));
    },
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
