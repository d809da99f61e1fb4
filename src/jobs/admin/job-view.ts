// Makes a stored job into what a client sees of it (`viewOf`) and what the host sees (`detailsOf`).

import { type EtlProblem, type InputError, MAX_INPUT_ERRORS } from '../../problems/problem.js';
import { detailOf, sqlStateOf } from '../../store/error-facts.js';
import type { JobView } from '../../store/job-status.js';
import type { Job } from '../../store/job-store.js';

export const DEFAULT_PAGE_SIZE = 50;

/** Says why an attempt failed. It holds no value of a record and no error message. */
export interface JobFailure {
  readonly errorCode: string;
  /** These are the first 20 refused values, each with a pointer into the submitted batch, a rule and a detail. */
  readonly errors: readonly InputError[];
  /** For `etl_snapshot_too_many_missing`, this is how many rows the snapshot would have removed. */
  readonly missing?: number;
  readonly sqlState?: string;
  readonly constraint?: string;
}

/** This is a job as `api.getJob` and `api.listJobs` return it. It has more than a client may see. */
export interface JobDetails extends JobView {
  /** It is erased when the job succeeds or is cancelled. */
  readonly principal: string | undefined;
  /** This is the correlation id of the request that submitted the job. */
  readonly correlationId: string;
  readonly recordCount: number;
  /** Says why the job is FAILED or, while it is PENDING or RUNNING, why its last attempt failed. */
  readonly failure: JobFailure | undefined;
}

export function viewOf({ id, status, attemptCount, createdAt, updatedAt, failureCode }: Job): JobView {
  return {
    jobRecordId: id,
    jobStatus: status,
    attemptCount,
    createdAt: printTime(createdAt),
    updatedAt: printTime(updatedAt),
    ...(status === 'FAILED' && { failureCode }),
  };
}

const digits = (value: number, length = 2): string => String(value).padStart(length, '0');

/** Returns the same as `toISOString`, which is so slow that it would be the largest cost of a page of jobs. */
function printTime(microseconds: number): string {
  const time = new Date(microseconds / 1000);
  const day = `${time.getUTCFullYear()}-${digits(time.getUTCMonth() + 1)}-${digits(time.getUTCDate())}`;
  const clock = `${digits(time.getUTCHours())}:${digits(time.getUTCMinutes())}:${digits(time.getUTCSeconds())}`;
  return `${day}T${clock}.${digits(time.getUTCMilliseconds(), 3)}Z`;
}

export function detailsOf(job: Job): JobDetails {
  const { principal, correlationId, recordCount } = job;
  return { ...viewOf(job), principal, correlationId, recordCount, failure: failureOf(job) };
}

/** This text is stored with the job, so later releases must be able to read it. */
export function printFailure(problem: EtlProblem): string {
  const errors = problem.errors.slice(0, MAX_INPUT_ERRORS);
  const missing = problem.errorCode === 'etl_snapshot_too_many_missing' ? Number(problem.extensions.missing) : NaN;
  const facts = {
    errors,
    missing: Number.isSafeInteger(missing) ? missing : undefined,
    sqlState: sqlStateOf(problem),
    constraint: detailOf(problem, 'constraint', 'constraint_name'),
  };
  return JSON.stringify({ errorCode: problem.errorCode, ...facts } satisfies JobFailure);
}

export function failureOf({ status, failureCode, failure }: Job): JobFailure | undefined {
  const last: JobFailure | undefined = failure === undefined ? undefined : JSON.parse(failure);
  // A crash stores no details, and neither did version 1 of the schema. So the details may be missing, or be those of an
  // earlier attempt.
  const isOutdated = status === 'FAILED' && last?.errorCode !== failureCode;
  return isOutdated ? { errorCode: failureCode as string, errors: [] } : last;
}
