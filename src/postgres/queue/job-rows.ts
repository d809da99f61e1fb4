// Each constant here is a list of columns for a SELECT, and the function below it makes an object from such a row.
// All columns are cast to text, so that the type parsers of the host's pool or ORM cannot change them.
import type { ClaimedJob, JobSummary } from '../../store/job-queue.js';
import type { JobStatus } from '../../store/job-status.js';
import type { Job } from '../../store/job-store.js';
import type { TextRow } from '../driver/driver.js';
import { microseconds } from '../times.js';

export const SUMMARY = 'id::text AS job_id, attempts::text, record_count::text, correlation_id';

/** Its callers add to the result with `Object.assign`, since V8 runs a spread with further members many times slower. */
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
    failure: failure ?? undefined,
    createdAt: Number(createdAt),
    updatedAt: Number(updatedAt),
  });
}

/** A job as `start_jobs` gives it. Its times are in ISO 8601, and are only ever sent back to PostgreSQL. */
export interface StartedJob {
  readonly job: ClaimedJob;
  /** This is its position in its group. */
  readonly place: number;
  /** This is its `owner`, in hex. */
  readonly line: string;
  readonly createdAt: string;
  /** Only the last job of a claim's first group has this, and only if another job of its principal waits behind it. */
  readonly startedAt: string | undefined;
}

/** The facts come as one JSON array, which costs PostgreSQL less than a column for each. A large payload is left empty. */
export function toStartedJob([facts, payload]: TextRow): StartedJob {
  const all = JSON.parse(facts as string);
  const [id, attemptCount, recordCount, correlationId, principal, context, skipsInvalid, result, ...rest] = all;
  const [failures, failingForMs, place, line, createdAt, startedAt] = rest;
  const job = {
    id,
    attemptCount,
    recordCount,
    correlationId,
    principal,
    context: context ?? undefined,
    payload: payload ?? '',
    skipsInvalid,
    result: result ?? undefined,
    failures,
    failingForMs: failingForMs ?? 0,
  };
  return { job, place, line, createdAt, startedAt: startedAt ?? undefined };
}

/** Prints a PostgreSQL array of ids, hashes or statuses, none of which needs quotes. */
export const arrayOf = (words: readonly string[]): string => `{${words.join()}}`;

export const idsOf = (jobs: readonly JobSummary[]): string => arrayOf(jobs.map((job) => job.id));

/** Paging compares a time and an id. This is the id for the first page, which has no job to start from. */
export const NO_ID = '00000000-0000-0000-0000-000000000000';
