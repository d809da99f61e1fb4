import { AsyncResource } from 'node:async_hooks';
import { wakeUps } from '../ingest/events.js';
import { report, toProblem } from '../ingest/report.js';
import { backoffMs } from '../internal/backoff.js';
import { checkOptions } from '../internal/options.js';
import { Dispatcher } from './dispatcher.js';
import { registerWorker } from './live-workers.js';
import { type JobApi, resolveJobOptions, stopRules, type WorkerOptions, workerRules } from './options.js';
import { Runner } from './runner.js';

export interface Worker {
  /**
   * Takes no more jobs, and gives the running ones the grace period to finish. It then aborts those that still run, and
   * makes them PENDING again without using up an attempt.
   */
  stop(options?: { readonly graceMs?: number }): Promise<void>;
}

const LONGEST_PAUSE_MS = 3_000;
const EXPIRY_INTERVAL_MS = 10_000;

/**
 * Runs this API's jobs, in the async context of this call, until it is stopped. Any number of workers may run, in any
 * number of processes.
 */
export function startWorker(api: JobApi, options: WorkerOptions = {}): Worker {
  const resolved = resolveJobOptions('startWorker', api, options, workerRules);
  const { settings } = api;
  const unregister = registerWorker(settings);
  const runner = new Runner(settings, resolved);
  const { shutdown } = runner;
  const onError = (error: unknown): void => {
    if (!shutdown.hasBegun) report(settings, toProblem(error), { correlationId: '' });
  };
  const dispatcher = new Dispatcher(runner, resolved.concurrency, onError);
  // A wake-up arrives in the async context of some request. No job may inherit that request's tenant or trace.
  const onWakeUp = AsyncResource.bind((name: unknown): void => {
    if (name === settings.name) dispatcher.wake();
  });

  async function keepPolling(): Promise<void> {
    const { pollIntervalMs } = resolved;
    for (let failures = 0; !shutdown.hasBegun; ) {
      try {
        await dispatcher.poll();
        failures = 0;
      } catch (error) {
        onError(error);
        failures++;
      }
      const backoff = failures > 0 ? backoffMs(failures, pollIntervalMs, LONGEST_PAUSE_MS) : 0;
      await shutdown.pause(Math.max(pollIntervalMs, backoff));
    }
  }

  async function keepExpiringLoads(): Promise<void> {
    while (settings.loads && !shutdown.hasBegun) {
      await runner.expireLoads().catch(onError);
      await shutdown.pause(EXPIRY_INTERVAL_MS);
    }
  }

  wakeUps.subscribe(onWakeUp);
  const loops = [keepPolling(), keepExpiringLoads()];

  return {
    async stop(stopOptions = {}) {
      checkOptions('stop', stopOptions, stopRules);
      wakeUps.unsubscribe(onWakeUp);
      unregister();
      shutdown.begin();
      const grace = setTimeout(() => shutdown.abort(), stopOptions.graceMs ?? resolved.graceMs);
      await Promise.all([dispatcher.idle(), ...loops]);
      clearTimeout(grace);
    },
  };
}
