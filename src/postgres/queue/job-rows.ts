// The columns that are read of a job, as text, and what is made of them.
import type { ClaimedJob, JobSummary } from '../../store/job-queue.js';
import type { JobStatus } from '../../store/job-status.js';
import type { Job } from '../../store/job-store.js';
import type { TextRow } from '../driver/driver.js';
import { microseconds } from '../times.js';

export const SUMMARY = 'id::text AS job_id, attempts::text, record_count::text, correlation_id';

/** The others add to it with `Object.assign`, since V8 makes a spread with further members many times slower. */
export function toSummary([id, attempts, recordCount, correlationId]: TextRow): JobSummary {
  return {
    id: id as string,
    attemptCount: Number(attempts),
    recordCount: Number(recordCount),
    correlationId: correlationId as string,
  };
}

export const JOB = `${SUMMARY}, status, crashes::text, failure_code, skips_invalid::text, principal, failure,
  ${microseconds('created_at')}::text AS created, ${microseconds('updated_at')}::text AS updated`;

export function toJob(row: TextRow): Job {
  const [status, crashes, failureCode, skipsInvalid, principal, failure, createdAt, updatedAt] = row.slice(4);
  return Object.assign(toSummary(row), {
    status: status as JobStatus,
    crashCount: Number(crashes),
    failureCode: failureCode ?? undefined,
    skipsInvalid: skipsInvalid === 'true',
    principal: principal ?? undefined,
    // A server of 0.1.0 does not erase it when it cancels a job.
    failure: principal === null ? undefined : (failure ?? undefined),
    createdAt: Number(createdAt),
    updatedAt: Number(updatedAt),
  });
}

/** Ends with the time of the claim, if another job waits behind this one. */
export const CLAIMED_JOB = `${SUMMARY}, principal, context, skips_invalid::text, result, failures::text,
  (1000 * extract(epoch FROM now() - failing_since))::text AS failing_for, small_payload,
  CASE WHEN has_next THEN ${microseconds('now()')}::text END AS claimed_at`;

export function toClaimedJob(row: TextRow): ClaimedJob {
  const [principal, context, skipsInvalid, result, failures, failingForMs, payload] = row.slice(4);
  // A spread would be several times slower.
  return Object.assign(toSummary(row), {
    principal: principal as string,
    context: context ?? undefined,
    payload: payload ?? '',
    skipsInvalid: skipsInvalid === 'true',
    result: result ?? undefined,
    failures: Number(failures),
    failingForMs: Number(failingForMs),
  });
}

/** An array of ids, hashes or statuses, which need no quotes. */
export const arrayOf = (words: readonly string[]): string => `{${words.join()}}`;

/** Stands in for the id of a position that only has a time. */
export const NO_ID = '00000000-0000-0000-0000-000000000000';
