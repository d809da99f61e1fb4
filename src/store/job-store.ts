import type { Deadline } from '../internal/deadline.js';
import type { Claim, ClaimRequest, JobSummary, PollRequest, QueueState } from './job-queue.js';
import type { JobStatus } from './job-status.js';
import type { KeyOutcome, NewKey, Sweep, Swept, Work } from './key-store.js';

export interface NewJob<Tx> {
  readonly id: string;
  readonly key: NewKey;
  /** A hash of the API's name and the principal. */
  readonly owner: string;
  readonly principal: string;
  /** JSON text. */
  readonly context: string | undefined;
  /** JSON text in UTF-8. */
  readonly payload: Uint8Array;
  readonly recordCount: number;
  readonly correlationId: string;
  readonly skipsInvalid: boolean;
  /** What is known of the result at intake. The work's own result replaces it. */
  readonly result: string | undefined;
  /** If it throws, neither the job nor the key is stored. */
  readonly check?: Work<Tx> | undefined;
}

export interface Job extends JobSummary {
  readonly status: JobStatus;
  readonly crashCount: number;
  readonly failureCode: string | undefined;
  readonly skipsInvalid: boolean;
  /** Erased with the payload and the context when the job succeeds or is cancelled. */
  readonly principal: string | undefined;
  /** That of the last verdict that had one. Erased likewise. */
  readonly failure: string | undefined;
  /** Microseconds since the epoch, as are all times in a store. */
  readonly createdAt: number;
  readonly updatedAt: number;
}

/** The jobs of one principal, or all those of an API. */
export type JobScope = { readonly owner: string } | { readonly api: string };

export type JobRef = JobScope & { readonly id: string };

export type JobQuery = JobScope & {
  readonly status: JobStatus | undefined;
  readonly before: Pick<Job, 'createdAt' | 'id'> | undefined;
  readonly limit: number;
};

/** One step through an API's FAILED jobs, in the order of their submission. */
export interface RequeueRequest {
  readonly api: string;
  /** Look at this job alone. */
  readonly jobId?: string | undefined;
  /** The last job of the step before. */
  readonly after?: Pick<Job, 'createdAt' | 'id'> | undefined;
  readonly limit: number;
  /** Also requeue a job although a later one of its principal is RUNNING or has SUCCEEDED, be that one pruned or not. */
  readonly evenIfOvertaken: boolean;
}

/** A FAILED job that a step has looked at. */
export interface RequeueOutcome extends Pick<Job, 'createdAt' | 'id' | 'correlationId'> {
  /** If so it is still FAILED, and otherwise it is PENDING. */
  readonly isOvertaken: boolean;
}

export interface QueueStats {
  readonly pending: number;
  readonly running: number;
  readonly failed: number;
  /** How long ago the oldest PENDING job was submitted; 0 without one. */
  readonly oldestPendingMs: number;
}

/**
 * Keeps jobs beside the keys of a `KeyStore`, on the same terms. A principal's line is its RUNNING jobs, and then its
 * PENDING ones in the order in which they were submitted.
 */
export interface JobStore<Tx = unknown> {
  /** Tells apart stores that share a `pool` but not their jobs. */
  readonly schema?: string | undefined;

  /** Stores a PENDING job at most once under its key. */
  submitJob(job: NewJob<Tx>, deadline: Deadline): Promise<KeyOutcome>;
  findJob(job: JobRef, deadline: Deadline): Promise<Job | undefined>;
  findResult(job: JobRef, deadline: Deadline): Promise<string | undefined>;
  /** The first job in the line of this job's principal, and whether it is PENDING with no backoff left. */
  findFirstInLine(job: JobRef, deadline: Deadline): Promise<{ job: Job; isDue: boolean } | undefined>;
  /** Newest first, by `createdAt` and then `id`. */
  listJobs(query: JobQuery, deadline: Deadline): Promise<Job[]>;
  /** Cancels an active job, if given only while it still has that `updatedAt`. Gives the job as it is afterwards. */
  cancelJob(
    job: JobRef & { readonly updatedAt?: number | undefined },
    deadline: Deadline,
  ): Promise<{ job: Job; changed: boolean } | undefined>;

  /** Takes jobs back from dead and overdue workers, counts their crashes, and tells whether there is work. */
  pollJobs(request: PollRequest, deadline: Deadline): Promise<QueueState>;
  /** Makes a due job RUNNING for the caller alone: the oldest of the principal that has waited longest for a turn. */
  claimJobs(request: ClaimRequest, deadline: Deadline): Promise<Claim<Tx> | undefined>;
  /**
   * Takes or renews, for `ms` from now, the store's one lease on running jobs that have crashed. Gives `false` while
   * another holder has it.
   */
  leaseRecovery(lease: { readonly holder: string; readonly ms: number }, deadline: Deadline): Promise<boolean>;
  /**
   * Makes FAILED jobs PENDING again, each at its old place in line, and gives them oldest first. Against a claim of a
   * later job, either that job starts and this one is overtaken, or this one is requeued and runs first.
   */
  requeueJobs(request: RequeueRequest, deadline: Deadline): Promise<RequeueOutcome[]>;

  /** Removes SUCCEEDED and CANCELLED jobs with their keys, and with `failed` also the FAILED ones. */
  pruneJobs(sweep: Sweep & { readonly failed?: boolean | undefined }, deadline: Deadline): Promise<Swept>;
  queueStats(api: string, deadline: Deadline): Promise<QueueStats>;
}
