import { setTimeout as sleep } from 'node:timers/promises';
import { checkJobId } from '../ingest/maintenance.js';
import { Dispatcher } from './dispatcher.js';
import { isolation } from './isolation.js';
import type { JobApi } from './options.js';
import { type DrainOptions, drainRules, type JobOptions, jobRules, resolveJobOptions } from './options.js';
import { Runner } from './runner.js';

const LOCKED_PAUSE_MS = 100;

export type RunJobResult = 'succeeded' | 'failed' | 'retrying' | 'skipped';

export interface DrainResult {
  succeeded: number;
  failed: number;
  /** Attempts that met a transient failure. Their jobs are PENDING again. */
  retrying: number;
}

/**
 * Makes one attempt at a PENDING job, for a queue of your own. Gives `skipped` for a job that is finished, unknown
 * or running elsewhere, so calling it twice is harmless.
 */
export async function runJob(api: JobApi, id: string, options: JobOptions = {}): Promise<RunJobResult> {
  const resolved = resolveJobOptions('runJob', api, options, jobRules);
  const jobId = checkJobId('runJob', id);
  const runner = new Runner(api.settings, resolved);

  async function attempt(alone: boolean): Promise<RunJobResult | undefined> {
    isolation.want(runner, alone);
    while (!isolation.tryEnter(alone)) await isolation.changed(1000);
    isolation.want(runner, false);
    try {
      const claim = await runner.claim(alone, jobId);
      const outcome = claim && (await runner.run(claim));
      return outcome === 'lost' || outcome === 'handed_back' ? 'skipped' : outcome;
    } finally {
      isolation.leave();
    }
  }

  // Not to be had as an ordinary job, it may be one that a dead process left behind.
  return (await attempt(false)) ?? ((await runner.poll()).suspectDue ? await attempt(true) : undefined) ?? 'skipped';
}

/** Runs jobs until none is due, for a cron or a serverless function. Rejects if the store cannot be reached. */
export async function drainJobs(api: JobApi, options: DrainOptions = {}): Promise<DrainResult> {
  const resolved = resolveJobOptions('drainJobs', api, options, drainRules);
  const result: DrainResult = { succeeded: 0, failed: 0, retrying: 0 };
  const errors: unknown[] = [];
  let attempts = 0;
  const dispatcher = new Dispatcher(new Runner(api.settings, resolved), resolved.concurrency, {
    onOutcome(outcome, jobCount) {
      attempts++;
      if (outcome in result) result[outcome as keyof DrainResult] += jobCount;
    },
    onError: (error) => errors.push(error),
  });

  try {
    while (errors.length === 0 && ((await dispatcher.poll()) || dispatcher.isBusy)) {
      const before = attempts;
      const pause = new AbortController();
      await Promise.race([dispatcher.idle(), sleep(resolved.pollIntervalMs, undefined, { signal: pause.signal })]);
      pause.abort();
      // What is due but could not be claimed is locked by someone else, so asking again at once would only spin.
      if (attempts === before) await sleep(LOCKED_PAUSE_MS);
    }
  } finally {
    dispatcher.stop();
    await dispatcher.idle();
  }
  if (errors.length > 0) throw errors[0];
  return result;
}
