import type { Deadline } from '../internal/deadline.js';
import type { Claim, ClaimRequest, JobSummary, NewJob, PollRequest, QueueState } from './job-queue.js';
import type { JobStatus } from './job-status.js';
import type { KeyOutcome, Sweep, Swept } from './key-store.js';
import type { LoadStore } from './load-store.js';

export type { NewJob };

export interface Job extends JobSummary {
  readonly status: JobStatus;
  readonly crashCount: number;
  readonly failureCode: string | undefined;
  readonly skipsInvalid: boolean;
  /** It is erased, with the payload and the context, when the job succeeds or is cancelled. */
  readonly principal: string | undefined;
  /** This is the `failure` of the last verdict that had one. It is erased together with the principal. */
  readonly failure: string | undefined;
  /** Like all times in a store, it is in microseconds since the epoch. */
  readonly createdAt: number;
  readonly updatedAt: number;
}

/** A scope is either the jobs of one principal, named by their `owner`, or all the jobs of an API. */
export type JobScope = { readonly owner: string } | { readonly api: string };

/** Names one job. A job outside the scope must not be found. */
export type JobRef = JobScope & { readonly id: string };

export type JobQuery = JobScope & {
  readonly status: JobStatus | undefined;
  readonly before: Pick<Job, 'createdAt' | 'id'> | undefined;
  readonly limit: number;
};

/** Asks for one step through an API's FAILED jobs, in the order of their submission. */
export interface RequeueRequest {
  readonly api: string;
  /** If it is set, look at this job alone. */
  readonly jobId?: string | undefined;
  /** Start after this job, which was the last of the step before. */
  readonly after?: Pick<Job, 'createdAt' | 'id'> | undefined;
  readonly limit: number;
  /**
   * Also requeue a job that is overtaken. It is overtaken if a later job of its principal is RUNNING or has SUCCEEDED, even
   * if that job has since been pruned.
   */
  readonly evenIfOvertaken: boolean;
}

/** This is a FAILED job that a step has looked at. */
export interface RequeueOutcome extends Pick<Job, 'createdAt' | 'id' | 'correlationId'> {
  /** If it is `true`, the job is still FAILED. Otherwise it is PENDING now. */
  readonly isOvertaken: boolean;
}

export interface QueueStats {
  readonly pending: number;
  readonly running: number;
  readonly failed: number;
  /** The oldest PENDING job was submitted this long ago. It is 0 if there is none. */
  readonly oldestPendingMs: number;
}

/**
 * Keeps jobs beside the keys of a `KeyStore`, and follows the same rules for deadlines and errors. A principal's line is
 * its RUNNING jobs, and then its PENDING ones in the order in which they were submitted.
 */
export interface JobStore<Tx = unknown> {
  /** Set it if stores that share a `pool` can have separate jobs, so that `startWorker` can tell them apart. */
  readonly schema?: string | undefined;

  /** An API can take loads only if its store has this. */
  readonly loads?: LoadStore<Tx> | undefined;

  /** Stores a PENDING job at most once under its key. */
  submitJob(job: NewJob<Tx>, deadline: Deadline): Promise<KeyOutcome>;
  findJob(job: JobRef, deadline: Deadline): Promise<Job | undefined>;
  /** Returns the job's result, which `findJob` leaves out because it may be large. */
  findResult(job: JobRef, deadline: Deadline): Promise<string | undefined>;
  /** Returns the first job in the line of this job's principal. It is due if it is PENDING with no backoff left. */
  findFirstInLine(job: JobRef, deadline: Deadline): Promise<{ job: Job; isDue: boolean } | undefined>;
  /** Returns jobs newest first, by `createdAt` and then by `id`. */
  listJobs(query: JobQuery, deadline: Deadline): Promise<Job[]>;
  /**
   * Cancels a PENDING or RUNNING job, and returns the job as it is afterwards. With `updatedAt`, it does so only if the job
   * has not changed since that time.
   */
  cancelJob(
    job: JobRef & { readonly updatedAt?: number | undefined },
    deadline: Deadline,
  ): Promise<{ job: Job; changed: boolean } | undefined>;

  /** Takes jobs back from dead and overdue workers, counts their crashes, and tells whether there is work. */
  pollJobs(request: PollRequest, deadline: Deadline): Promise<QueueState>;
  /** Makes a due job RUNNING for this worker alone. It takes the oldest job of the principal that has waited longest. */
  claimJobs(request: ClaimRequest, deadline: Deadline): Promise<Claim<Tx> | undefined>;
  /**
   * Takes or renews the recovery lease for `ms` from now, or returns `false` while another holder has it. A store has one
   * such lease, and only its holder runs the jobs that have crashed.
   */
  leaseRecovery(lease: { readonly holder: string; readonly ms: number }, deadline: Deadline): Promise<boolean>;
  /**
   * Makes FAILED jobs PENDING again, each at its old place in line, and returns them oldest first. If this races with
   * the claim of a later job, one must win: either that job starts and overtakes, or the requeued job runs first.
   */
  requeueJobs(request: RequeueRequest, deadline: Deadline): Promise<RequeueOutcome[]>;

  /** Removes SUCCEEDED and CANCELLED jobs with their keys, and with `failed` also the FAILED ones. */
  pruneJobs(sweep: Sweep & { readonly failed?: boolean | undefined }, deadline: Deadline): Promise<Swept>;
  queueStats(api: string, deadline: Deadline): Promise<QueueStats>;
}
