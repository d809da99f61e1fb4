import { Dispatcher } from './dispatcher.js';
import { type DrainOptions, drainRules, type JobApi, resolveJobOptions } from './options.js';
import { Runner } from './runner.js';

const LOCKED_PAUSE_MS = 100;

export interface DrainResult {
  /** This many jobs have become SUCCEEDED. */
  succeeded: number;
  /** This many jobs have become FAILED. */
  failed: number;
  /** This many attempts met a transient failure. Their jobs are PENDING again. */
  retrying: number;
}

/** Runs jobs until none is due. Use it in a cron job or a serverless function. It rejects if the store cannot be reached. */
export async function drainJobs(api: JobApi, options: DrainOptions = {}): Promise<DrainResult> {
  const resolved = resolveJobOptions('drainJobs', api, options, drainRules);
  const result: DrainResult = { succeeded: 0, failed: 0, retrying: 0 };
  const errors: unknown[] = [];
  let attempts = 0;
  const runner = new Runner(api.settings, resolved, (outcome, jobCount) => {
    attempts++;
    if (outcome in result) result[outcome as keyof DrainResult] += jobCount;
  });
  const { shutdown } = runner;
  const dispatcher = new Dispatcher(runner, resolved.concurrency, (error) => errors.push(error));

  try {
    while (errors.length === 0 && ((await dispatcher.poll()) || dispatcher.isBusy)) {
      const before = attempts;
      await shutdown.wait((deadline) => deadline.race(dispatcher.idle()), resolved.pollIntervalMs);
      // A job that is due but could not be claimed is locked by someone else, so asking again at once would only spin.
      if (attempts === before) await shutdown.pause(LOCKED_PAUSE_MS);
    }
    if (errors.length === 0) await runner.expireLoads();
  } finally {
    shutdown.begin();
    await dispatcher.idle();
  }
  if (errors.length > 0) throw errors[0];
  return result;
}
