import { jobStoreOf, type Settings } from '../ingest/settings.js';
import { aDuration, anInteger, checkOptions, type OptionRule, withDefaults } from '../internal/options.js';

/** What a worker needs of the result of `createEtlApi`. */
export interface JobApi {
  readonly settings: Settings;
}

export interface JobOptions {
  /** The limit for one attempt. A frozen worker loses its job after it. Default 5 minutes. */
  readonly jobTimeoutMs?: number;
  /** How long after its first transient failure a job is still tried again. Default 1 hour. */
  readonly retryBudgetMs?: number;
  /** The longest wait after the first transient failure; it doubles up to 5 minutes. Default 1 second. */
  readonly retryDelayMs?: number;
}

export interface DrainOptions extends JobOptions {
  /** Transactions at once. Default 4. */
  readonly concurrency?: number;
}

export interface WorkerOptions extends DrainOptions {
  /** How often an idle worker looks for jobs from other processes. Default 500. */
  readonly pollIntervalMs?: number;
  /** How long `stop()` lets running jobs finish. Default 5,000. */
  readonly graceMs?: number;
}

export const jobRules = {
  jobTimeoutMs: aDuration,
  retryBudgetMs: anInteger(0, 30 * 86_400_000),
  retryDelayMs: aDuration,
};
export const drainRules = { ...jobRules, concurrency: anInteger(1, 1000) };
export const stopRules = { graceMs: anInteger(0, 86_400_000) };
export const workerRules = { ...drainRules, ...stopRules, pollIntervalMs: anInteger(10, 3_600_000) };

const defaults: Required<WorkerOptions> = {
  jobTimeoutMs: 300_000,
  retryBudgetMs: 3_600_000,
  retryDelayMs: 1_000,
  concurrency: 4,
  pollIntervalMs: 500,
  graceMs: 5_000,
};

export function resolveJobOptions(
  caller: string,
  api: JobApi,
  options: WorkerOptions,
  rules: Record<string, OptionRule>,
): Required<WorkerOptions> {
  if (!api?.settings) throw new TypeError(`${caller}: the first argument must come from createEtlApi`);
  jobStoreOf(api.settings, caller);
  checkOptions(caller, options, rules);
  return withDefaults(defaults, options);
}
