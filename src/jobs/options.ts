import { jobStoreOf, type Settings } from '../ingest/settings.js';
import { aDuration, anInteger, checkOptions, type OptionRule, withDefaults } from '../internal/options.js';

const MAX_GROUP_JOBS = 128;

/** This is the part of an API from `createEtlApi` that a worker needs. */
export interface JobApi {
  readonly settings: Settings;
}

export interface JobOptions {
  /** One attempt at a job may take this long. A frozen worker loses its job after that. A load has this long for each part. The default is 5 minutes. */
  readonly jobTimeoutMs?: number;
  /** A job is tried again for this long after its first transient failure. The default is 1 hour. */
  readonly retryBudgetMs?: number;
  /**
   * A job waits at most this long after its first transient failure. The wait doubles with each further failure, up to
   * 5 minutes. The default is 1 second.
   */
  readonly retryDelayMs?: number;
}

export interface DrainOptions extends JobOptions {
  /** At most this many transactions run jobs at once, and as many again may run loads. The default is 4. */
  readonly concurrency?: number;
  /**
   * Up to this many consecutive small jobs of one principal and one context share a transaction. The default is 128 for a
   * `tableTarget` that only appends and has no `around`, and 1 for any other target.
   */
  readonly jobsPerTransaction?: number;
}

export interface WorkerOptions extends DrainOptions {
  /** The worker looks this often for jobs that other processes have submitted. The default is 500 ms. */
  readonly pollIntervalMs?: number;
  /** `stop()` gives running jobs this long to finish. The default is 5 seconds. */
  readonly graceMs?: number;
}

export const jobRules = {
  jobTimeoutMs: aDuration,
  retryBudgetMs: anInteger(0, 30 * 86_400_000),
  retryDelayMs: aDuration,
};
export const drainRules = {
  ...jobRules,
  concurrency: anInteger(1, 1000),
  jobsPerTransaction: anInteger(1, MAX_GROUP_JOBS),
};
export const stopRules = { graceMs: anInteger(0, 86_400_000) };
export const workerRules = { ...drainRules, ...stopRules, pollIntervalMs: anInteger(10, 3_600_000) };

const defaults = {
  jobTimeoutMs: 300_000,
  retryBudgetMs: 3_600_000,
  retryDelayMs: 1_000,
  concurrency: 4,
  pollIntervalMs: 500,
  graceMs: 5_000,
};

export function resolveJobOptions(
  functionName: string,
  api: JobApi,
  options: WorkerOptions,
  rules: Record<string, OptionRule>,
): Required<WorkerOptions> {
  if (!api?.settings) throw new TypeError(`${functionName}: the first argument must come from createEtlApi`);
  jobStoreOf(api.settings, functionName);
  checkOptions(functionName, options, rules);
  return withDefaults({ ...defaults, jobsPerTransaction: api.settings.writer.openGroup ? MAX_GROUP_JOBS : 1 }, options);
}
