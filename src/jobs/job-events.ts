// Tells the host about jobs, through the channel `etl-contract:job` and `onError`.

import { type JobEvent, jobEvents } from '../ingest/events.js';
import { report } from '../ingest/report.js';
import type { Settings } from '../ingest/settings.js';
import { UsageError } from '../internal/usage-error.js';
import { EtlProblem } from '../problems/problem.js';
import type { JobSummary, QueueState } from '../store/job-queue.js';
import { CRASH_POLICY } from './policy.js';

export function publishOutcome(
  { name: api }: Settings,
  job: JobSummary,
  { outcome, errorCode, durationMs }: Pick<JobEvent, 'outcome' | 'errorCode' | 'durationMs'>,
): void {
  if (!jobEvents.hasSubscribers) return;
  const { id: jobId, attemptCount, recordCount, correlationId } = job;
  const facts = { jobId, outcome, errorCode, attemptCount, durationMs, recordCount, correlationId };
  jobEvents.publish({ api, ...facts } satisfies JobEvent);
}

export function reportFailure(settings: Settings, job: JobSummary & { principal?: string }, problem: EtlProblem): void {
  report(settings, problem, { correlationId: job.correlationId, jobId: job.id, principal: job.principal });
}

/** Publishes a job that a poll has taken back from a dead worker. If that was its last try, `onError` is told too. */
export function publishCrash(settings: Settings, job: QueueState['recovered'][number]): void {
  if (job.status === 'PENDING') {
    publishOutcome(settings, job, { outcome: 'crashed', errorCode: undefined, durationMs: 0 });
    return;
  }
  publishOutcome(settings, job, { outcome: 'failed', errorCode: CRASH_POLICY.exhaustedCode, durationMs: 0 });
  const cause = new UsageError('The job is FAILED because its process died or froze on every try');
  reportFailure(settings, job, new EtlProblem('etl_internal_error', { cause }));
}
