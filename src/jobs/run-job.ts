import { setTimeout as sleep } from 'node:timers/promises';
import { announceDue } from '../ingest/announce-due.js';
import { jobStoreOf, type Settings } from '../ingest/settings.js';
import { asHost } from '../ingest/use-store.js';
import { backoffMs } from '../internal/backoff.js';
import { isActive } from '../store/job-status.js';
import type { Job } from '../store/job-store.js';
import { checkJobId } from './admin/maintenance.js';
import { type JobApi, type JobOptions, jobRules, resolveJobOptions } from './options.js';
import { type Outcome, type RunHooks, Runner } from './runner.js';

export type RunJobResult = 'succeeded' | 'failed' | 'retrying' | 'skipped';

/** How long a call waits for a job that is running elsewhere. By then, the lease of a dead process has ended. */
const PATIENCE_MS = 5_000;

/**
 * Makes one attempt at a PENDING job, for a queue of your own, after running the jobs that must come before it.
 * Gives `retrying` while the job is still PENDING, and `skipped` for one that is finished, unknown or running in a
 * process that lives, so calling it twice is harmless.
 */
export async function runJob(api: JobApi, id: string, options: JobOptions = {}): Promise<RunJobResult> {
  const resolved = resolveJobOptions('runJob', api, options, jobRules);
  const { settings } = api;
  const jobId = checkJobId('runJob', id);
  const runner = new Runner(settings, resolved);

  const outcome = (await attempt(runner, jobId, false)) ?? (await workUpTo(settings, runner, jobId));
  if (outcome === 'retrying') return outcome;
  // The queue may have delivered the next job while this one held it up.
  if (outcome !== 'skipped' && settings.onJobDue && settings.jobOrder === 'principal') {
    // The outcome stands even if this fails. The scheduled drain then finds the job.
    const next = await firstInLine(settings, jobId).catch(() => undefined);
    if (next?.isDue) announceDue(settings, next.job.id, next.job.correlationId);
  }
  return outcome === 'succeeded' || outcome === 'failed' ? outcome : 'skipped';
}

/** For a job that was not to be had at once: it may be behind others, or a dead process may have left it or them. */
async function workUpTo(settings: Settings, runner: Runner, jobId: string): Promise<Outcome | 'skipped'> {
  const { name: api, jobOrder } = settings;
  const jobs = jobStoreOf(settings, 'runJob');
  await runner.poll();
  for (let waits = 0, waitingSince = performance.now(), isLate = false; ; ) {
    const own = await asHost(settings, (deadline) => jobs.findJob({ api, id: jobId }, deadline));
    if (!own || !isActive(own.status)) return own?.status === 'CANCELLED' ? 'lost' : 'skipped';

    const isPending = own.status === 'PENDING';
    const first = isPending && jobOrder === 'principal' ? await firstInLine(settings, jobId) : undefined;
    const { job, isDue } = first && first.job.id !== jobId ? first : { job: own, isDue: isPending };
    if (job.status === 'PENDING' && !isDue) return 'retrying';

    const room = new AbortController();
    const hooks = { onRoom: () => room.abort() };
    const outcome = isDue ? await attempt(runner, job.id, job.crashCount > 0, hooks) : undefined;
    if (outcome && (job === own || outcome === 'retrying')) return outcome;
    if (!outcome && isLate) return isPending ? 'retrying' : 'skipped';
    if (outcome) waitingSince = performance.now();
    else await sleep(backoffMs(++waits, 10, 1_000), undefined, { signal: room.signal }).catch(() => {});
    isLate = performance.now() - waitingSince > PATIENCE_MS;
    if (isLate) await runner.poll();
  }
}

function attempt(runner: Runner, jobId: string, isAlone: boolean, hooks?: RunHooks): Promise<Outcome | undefined> {
  return runner.isolate(isAlone, () => runner.run({ jobId, isAlone }, hooks));
}

function firstInLine(settings: Settings, id: string): Promise<{ job: Job; isDue: boolean } | undefined> {
  const jobs = jobStoreOf(settings, 'runJob');
  return asHost(settings, (deadline) => jobs.findFirstInLine({ api: settings.name, id }, deadline));
}
