import { type EtlProblem, type InputError, MAX_INPUT_ERRORS } from '../../problems/problem.js';
import { detailOf, sqlStateOf } from '../../store/error-facts.js';
import type { JobView } from '../../store/job-status.js';
import type { Job } from '../../store/job-store.js';

export const DEFAULT_PAGE_SIZE = 50;

/** Why an attempt failed. It holds no value of a record and no error message. */
export interface JobFailure {
  readonly errorCode: string;
  /** The pointer into the submitted batch, and the rule, of the first 20 refused values. */
  readonly errors: readonly InputError[];
  readonly sqlState?: string;
  readonly constraint?: string;
}

/** A job as the owner of its API sees it. */
export interface JobDetails extends JobView {
  /** Erased when the job succeeds or is cancelled. */
  readonly principal: string | undefined;
  /** That of the request that submitted the job. */
  readonly correlationId: string;
  readonly recordCount: number;
  /** Why it is FAILED, or while it is active, why its last attempt failed. */
  readonly failure: JobFailure | undefined;
}

/** All that a job's caller may see. */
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

/** Gives what `toISOString` does, which is so slow that it would be the largest cost of a page of jobs. */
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

/** This is a stored format. */
export function printFailure(problem: EtlProblem): string {
  const errors = problem.errors.slice(0, MAX_INPUT_ERRORS);
  const facts = {
    errors,
    sqlState: sqlStateOf(problem),
    constraint: detailOf(problem, 'constraint', 'constraint_name'),
  };
  return JSON.stringify({ errorCode: problem.errorCode, ...facts } satisfies JobFailure);
}

function failureOf({ status, failureCode, failure }: Job): JobFailure | undefined {
  const last: JobFailure | undefined = failure === undefined ? undefined : JSON.parse(failure);
  // Crashes leave no details, and neither did 0.1.0, so what is stored may be about an earlier attempt.
  const isOutdated = status === 'FAILED' && last?.errorCode !== failureCode;
  return isOutdated ? { errorCode: failureCode as string, errors: [] } : last;
}
