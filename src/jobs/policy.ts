// How long a turn lasts, and what becomes of a job that fails or crashes. A store only carries it out.

import { backoffMs } from '../internal/backoff.js';
import { ATTEMPTS_EXHAUSTED } from '../problems/catalog.js';
import type { EtlProblem } from '../problems/problem.js';
import type { ClaimedJob, Verdict } from '../store/job-queue.js';
import { printFailure } from './admin/job-view.js';
import type { JobOptions } from './options.js';

export const CRASH_POLICY = { maxCrashes: 3, exhaustedCode: ATTEMPTS_EXHAUSTED } as const;

const LONGEST_BACKOFF_MS = 300_000;

/** A claim costs as much as a quick job, so several of those may share a turn. */
export const mayTurnGoOn = (jobsRun: number, elapsedMs: number): boolean => jobsRun < 32 && elapsedMs < 100;

export function judge(job: ClaimedJob, problem: EtlProblem, options: Required<JobOptions>): Verdict {
  const failure = printFailure(problem);
  const budgetLeftMs = options.retryBudgetMs - job.failingForMs;
  if (problem.definition.retry !== 'backoff' || budgetLeftMs <= 0) {
    return { kind: 'fail', failureCode: problem.errorCode, failure };
  }
  const delayMs = Math.min(backoffMs(job.failures + 1, options.retryDelayMs, LONGEST_BACKOFF_MS), budgetLeftMs);
  return { kind: 'retry', delayMs: Math.ceil(Math.max(delayMs, (problem.retryAfter ?? 0) * 1000)), failure };
}
