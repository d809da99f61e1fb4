// The worker's rules: how much one claim may run, and what becomes of a job that fails or crashes. The worker passes these
// decisions to the store, so that every store behaves the same.

import { backoffMs } from '../internal/backoff.js';
import { ATTEMPTS_EXHAUSTED } from '../problems/catalog.js';
import type { EtlProblem } from '../problems/problem.js';
import type { ClaimedJob, Verdict } from '../store/job-queue.js';
import { printFailure } from './admin/job-view.js';
import type { JobOptions } from './options.js';

export const CRASH_POLICY = { maxCrashes: 3, exhaustedCode: ATTEMPTS_EXHAUSTED } as const;

/** The most records that jobs which share a transaction may have in all. */
export const MAX_GROUP_RECORDS = 2_000;

const LONGEST_BACKOFF_MS = 300_000;

/** A new claim for each quick job would add a quarter to its cost. So a claim goes on, but not so long that others suffer. */
export const mayClaimGoOn = (groupsRun: number, elapsedMs: number): boolean => groupsRun < 32 && elapsedMs < 100;

/** A job is tried again after a transient failure until its retry budget is spent. Any other failure is final. */
export function verdictFor(job: ClaimedJob, problem: EtlProblem, options: Required<JobOptions>): Verdict {
  const failure = printFailure(problem);
  const budgetLeftMs = options.retryBudgetMs - job.failingForMs;
  if (problem.definition.retry !== 'backoff' || budgetLeftMs <= 0) {
    return { kind: 'fail', failureCode: problem.errorCode, failure };
  }
  const delayMs = Math.min(backoffMs(job.failures + 1, options.retryDelayMs, LONGEST_BACKOFF_MS), budgetLeftMs);
  return { kind: 'retry', delayMs: Math.ceil(Math.max(delayMs, (problem.retryAfter ?? 0) * 1000)), failure };
}
