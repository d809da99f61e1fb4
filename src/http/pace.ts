import { performance } from 'node:perf_hooks';
import { setTimeout as sleep } from 'node:timers/promises';

const SAMPLE_MS = 1_000;
const SATURATED = 0.8;
const DELAY_MS = 250;

let sample = { at: 0, usage: performance.eventLoopUtilization(), isSaturated: false };

/**
 * Holds a 503 back while the process is short of CPU time. Clients that ignore `Retry-After` would
 * otherwise come back so fast that refusing them took all of it.
 */
export async function paceRefusal(): Promise<void> {
  const now = performance.now();
  if (now - sample.at > SAMPLE_MS) {
    const usage = performance.eventLoopUtilization();
    const isSaturated = performance.eventLoopUtilization(usage, sample.usage).utilization > SATURATED;
    sample = { at: now, usage, isSaturated };
  }
  if (sample.isSaturated) await sleep(DELAY_MS);
}
