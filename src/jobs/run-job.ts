// `runJob` serves hosts that have a queue of their own. Such a queue may deliver a principal's jobs in any order, several
// at once, or twice. So a call that cannot claim its job at once runs the jobs ahead of it, or waits for whoever does.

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

interface NextJob {
  readonly job: Job;
  readonly isDue: boolean;
}

/**
 * Makes one attempt at a PENDING job, for a queue of your own. It first runs the jobs that must come before that one.
 * It returns `retrying` if the job is still PENDING, and you should then deliver it again later. It returns `skipped` for
 * a job that is finished, unknown or running in a live process, so calling it twice is harmless.
 */
export async function runJob(api: JobApi, id: string, options: JobOptions = {}): Promise<RunJobResult> {
  const resolved = resolveJobOptions('runJob', api, options, jobRules);
  const { settings } = api;
  const jobId = checkJobId('runJob', id);
  const runner = new Runner(settings, resolved);

  const outcome = (await attempt(runner, jobId, false)) ?? (await runLineUpTo(settings, runner, jobId));
  if (outcome === 'retrying' || outcome === 'skipped') return outcome;
  // The host's queue may have delivered the next job while this one held it up, so tell it of that job again.
  if (settings.onJobDue) {
    // The outcome stands even if this fails. The host's scheduled `drainJobs` then finds the next job.
    const next = await firstInLine(settings, jobId).catch(() => undefined);
    if (next?.isDue) announceDue(settings, next.job.id, next.job.correlationId);
  }
  return outcome === 'succeeded' || outcome === 'failed' ? outcome : 'skipped';
}

/** Handles a job that could not be claimed at once: it is behind others, has crashed before, or is not PENDING. */
async function runLineUpTo(settings: Settings, runner: Runner, jobId: string): Promise<Outcome | 'skipped'> {
  const jobs = jobStoreOf(settings, 'runJob');
  let waitCount = 0;
  let waitingSince = performance.now();
  let isLastTry = false;

  await runner.poll();
  for (;;) {
    const own = await asHost(settings, (deadline) => jobs.findJob({ api: settings.name, id: jobId }, deadline));
    if (!own || !isActive(own.status)) return own?.status === 'CANCELLED' ? 'lost' : 'skipped';
    const { job, isDue } = await nextToRun(settings, own);
    const isInBackoff = job.status === 'PENDING' && !isDue;
    if (isInBackoff) return 'retrying';

    const room = new AbortController();
    const hooks = { onRoom: () => room.abort() };
    const outcome = isDue ? await attempt(runner, job.id, job.crashCount > 0, hooks) : undefined;
    if (outcome) {
      if (job === own || outcome === 'retrying') return outcome;
      waitingSince = performance.now();
    } else {
      // Someone else is running the line, or the principal has no connection to spare.
      if (isLastTry) return own.status === 'PENDING' ? 'retrying' : 'skipped';
      await sleep(backoffMs(++waitCount, 10, 1_000), undefined, { signal: room.signal }).catch(() => {});
    }
    isLastTry = performance.now() - waitingSince > PATIENCE_MS;
    // If the process that we have waited for is dead, this takes its job back.
    if (isLastTry) await runner.poll();
  }
}

/** Returns the job that holds up `own`, or else `own` itself, whose backoff does not count. */
async function nextToRun(settings: Settings, own: Job): Promise<NextJob> {
  const isPending = own.status === 'PENDING';
  const first = isPending ? await firstInLine(settings, own.id) : undefined;
  return first && first.job.id !== own.id ? first : { job: own, isDue: isPending };
}

function attempt(runner: Runner, jobId: string, isAlone: boolean, hooks?: RunHooks): Promise<Outcome | undefined> {
  return runner.withLock({ isAlone }, (leave) => runner.run({ jobId, isAlone }, { ...hooks, onLoad: leave }));
}

/** Returns `undefined` also where jobs have no order, since none then waits for another. */
async function firstInLine(settings: Settings, id: string): Promise<NextJob | undefined> {
  if (settings.jobOrder !== 'principal') return undefined;
  const jobs = jobStoreOf(settings, 'runJob');
  return asHost(settings, (deadline) => jobs.findFirstInLine({ api: settings.name, id }, deadline));
}
