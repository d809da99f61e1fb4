import { setTimeout as sleep } from 'node:timers/promises';
import { wakeUps } from '../ingest/events.js';
import { report, toProblem } from '../ingest/report.js';
import { backoffMs } from '../internal/backoff.js';
import { checkOptions } from '../internal/options.js';
import { Dispatcher } from './dispatcher.js';
import type { JobApi } from './options.js';
import { resolveJobOptions, stopRules, type WorkerOptions, workerRules } from './options.js';
import { Runner } from './runner.js';

export interface Worker {
  /** Takes no more work, waits out the grace period, then aborts what still runs and hands it back. */
  stop(options?: { readonly graceMs?: number }): Promise<void>;
}

const LONGEST_PAUSE_MS = 3_000;

/** Runs this API's jobs until it is stopped. Any number of workers may run, in any number of processes. */
export function startWorker(api: JobApi, options: WorkerOptions = {}): Worker {
  const resolved = resolveJobOptions('startWorker', api, options, workerRules);
  const { settings } = api;
  const runner = new Runner(settings, resolved);
  const stopping = new AbortController();
  const onError = (error: unknown): void => {
    if (!runner.isStopping) report(settings, toProblem(error), { correlationId: '' });
  };
  const dispatcher = new Dispatcher(runner, resolved.concurrency, { onError });
  const onWakeUp = (name: unknown): void => {
    if (name === settings.name) dispatcher.wake();
  };

  async function keepPolling(): Promise<void> {
    const { pollIntervalMs } = resolved;
    for (let failures = 0; !runner.isStopping; ) {
      try {
        await dispatcher.poll();
        failures = 0;
      } catch (error) {
        onError(error);
        failures++;
      }
      const pauseMs = Math.max(pollIntervalMs, failures && backoffMs(failures, pollIntervalMs, LONGEST_PAUSE_MS));
      await sleep(pauseMs, undefined, { signal: stopping.signal }).catch(() => {});
    }
  }

  wakeUps.subscribe(onWakeUp);
  const polling = keepPolling();

  return {
    async stop(stopOptions = {}) {
      checkOptions('stop', stopOptions, stopRules);
      wakeUps.unsubscribe(onWakeUp);
      dispatcher.stop();
      stopping.abort();
      const grace = setTimeout(() => runner.abort(), stopOptions.graceMs ?? resolved.graceMs);
      await Promise.all([dispatcher.idle(), polling]);
      clearTimeout(grace);
    },
  };
}
