import { announceDue } from '../../ingest/announce-due.js';
import { wakeUps } from '../../ingest/events.js';
import { report } from '../../ingest/report.js';
import { jobStoreOf, type Settings } from '../../ingest/settings.js';
import { anAge, sweep } from '../../ingest/sweep.js';
import { asHost } from '../../ingest/use-store.js';
import { aBoolean, checkOptions } from '../../internal/options.js';
import { UsageError } from '../../internal/usage-error.js';
import { EtlProblem } from '../../problems/problem.js';
import { isJobId } from '../../store/job-status.js';
import type { QueueStats, RequeueOutcome } from '../../store/job-store.js';
import { expireLoads } from '../loads/expiry.js';

export interface PruneOptions {
  /** Removes the keys that were committed, and the jobs that finished, at least this long ago. */
  readonly olderThanMs: number;
  /** Also removes FAILED jobs, whose records were accepted and never stored. */
  readonly failed?: boolean | undefined;
}

export interface RequeueOptions {
  /** Also requeues a job that a later one of its principal has overtaken. It can then overwrite what that one wrote. */
  readonly overtaken?: boolean | undefined;
}

/** With these methods you look after an API's keys and jobs. */
export interface Maintenance {
  /**
   * Removes old keys and old SUCCEEDED and CANCELLED jobs, and returns how many. A request with a pruned key writes again,
   * so keep keys for longer than any client may retry.
   */
  prune(options: PruneOptions): Promise<{ keys: number; jobs: number }>;
  /**
   * Makes a FAILED job PENDING again. It returns `false` if there is no such FAILED job. It also returns `false`, and
   * tells `onError` why, if a later job of the same principal has overtaken it.
   */
  requeueJob(jobId: string, options?: RequeueOptions): Promise<boolean>;
  /** Does what `requeueJob` does for every FAILED job, and returns how many are PENDING again. */
  requeueFailedJobs(options?: RequeueOptions): Promise<number>;
  /** Counts the API's unfinished and FAILED jobs, and says how long the oldest has waited. */
  queueStats(): Promise<QueueStats>;
}

/** A step is kept small because a store may take a lock for each principal in it. */
const REQUEUE_STEP_SIZE = 200;

const OVERTAKEN =
  'The job stays FAILED because a later job of its principal has overtaken it, and running it now could overwrite ' +
  'newer values with older ones. To run it anyway, requeue it with { overtaken: true }.';

export function createMaintenance(settings: Settings): Maintenance {
  const { name: api, store } = settings;
  return {
    async prune(options) {
      checkOptions('prune', options, { olderThanMs: anAge, failed: aBoolean }, ['olderThanMs']);
      const { olderThanMs, failed } = options;
      const { jobs } = store;
      const keys = await sweep(settings, olderThanMs, (step, deadline) => store.pruneKeys(step, deadline));
      if (!jobs) return { keys, jobs: 0 };
      await expireLoads(settings, (step) => asHost(settings, step));
      return {
        keys,
        jobs: await sweep(settings, olderThanMs, (step, deadline) => jobs.pruneJobs({ ...step, failed }, deadline)),
      };
    },
    async requeueJob(id, options = {}) {
      const jobId = checkJobId('requeueJob', id);
      const isRequeued = (await requeue('requeueJob', settings, options, jobId)) > 0;
      if (isRequeued) announceDue(settings, jobId, '');
      return isRequeued;
    },
    async requeueFailedJobs(options = {}) {
      const count = await requeue('requeueFailedJobs', settings, options);
      wakeUps.publish(api);
      return count;
    },
    async queueStats() {
      const jobs = jobStoreOf(settings, 'queueStats');
      return asHost(settings, (deadline) => jobs.queueStats(api, deadline));
    },
  };
}

/** Requeues the named job, or else all FAILED jobs, and returns how many. Each overtaken job is reported to `onError`. */
async function requeue(method: string, settings: Settings, options: RequeueOptions, jobId?: string): Promise<number> {
  const jobs = jobStoreOf(settings, method);
  checkOptions(method, options, { overtaken: aBoolean });
  const evenIfOvertaken = options.overtaken === true || !canOrderMatter(settings);
  let count = 0;
  let step: RequeueOutcome[] = [];
  do {
    const request = { api: settings.name, jobId, after: step.at(-1), limit: REQUEUE_STEP_SIZE, evenIfOvertaken };
    step = await asHost(settings, (deadline) => jobs.requeueJobs(request, deadline));
    const overtaken = step.filter((job) => job.isOvertaken);
    for (const { id, correlationId } of overtaken) {
      const problem = new EtlProblem('etl_internal_error', { cause: new UsageError(OVERTAKEN) });
      report(settings, problem, { correlationId, jobId: id });
    }
    count += step.length - overtaken.length;
  } while (step.length === REQUEUE_STEP_SIZE);
  return count;
}

/** A late snapshot would remove newer rows, and a late batch would bring back rows that a snapshot has removed. */
const canOrderMatter = ({ jobOrder, loads, writer }: Settings): boolean =>
  (jobOrder === 'principal' && writer.mayOverwriteNewer) || (loads && writer.snapshot !== undefined);

export function checkJobId(method: string, id: unknown): string {
  if (typeof id !== 'string' || !isJobId(id)) throw new TypeError(`${method}: the job id must be a UUID`);
  return id.toLowerCase();
}
