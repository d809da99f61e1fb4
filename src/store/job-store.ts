import type { Deadline } from '../internal/deadline.js';
import type { JobStatus } from './job-status.js';
import type { KeyOutcome, NewKey, Sweep, Swept, Work } from './key-store.js';

export interface NewJob<Tx> {
  readonly id: string;
  readonly key: NewKey;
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

export interface Job {
  readonly id: string;
  readonly status: JobStatus;
  readonly attemptCount: number;
  readonly failureCode: string | undefined;
  readonly skipsInvalid: boolean;
  /** Microseconds since the epoch, as are all times in a store. */
  readonly createdAt: number;
  readonly updatedAt: number;
}

export interface JobRef {
  readonly owner: string;
  readonly id: string;
}

export interface JobQuery {
  readonly owner: string;
  readonly status: JobStatus | undefined;
  readonly before: Pick<Job, 'createdAt' | 'id'> | undefined;
  readonly limit: number;
}

/** What an event may say of a job. */
export interface JobSummary {
  readonly id: string;
  readonly attemptCount: number;
  readonly recordCount: number;
  readonly correlationId: string;
}

export interface QueueState {
  /** Whether a job is due that has never crashed. */
  readonly due: boolean;
  /** Whether a job is due that was running when its process died. */
  readonly suspectDue: boolean;
  /** The jobs that this call took from dead or overdue workers. */
  readonly recovered: readonly (JobSummary & { readonly status: 'PENDING' | 'FAILED' })[];
}

export interface ClaimRequest {
  readonly api: string;
  /** Take this job or none, even if its backoff has not passed. */
  readonly jobId?: string | undefined;
  /** Take a job that has crashed before, instead of one that has not. */
  readonly suspect: boolean;
  /** How long the claim holds while its worker lives. */
  readonly timeoutMs: number;
}

export interface ClaimedJob extends JobSummary {
  readonly principal: string;
  readonly context: string | undefined;
  readonly payload: string;
  readonly skipsInvalid: boolean;
  /** As it was submitted. */
  readonly result: string | undefined;
  /** Transient failures so far, and the time since the first of them. */
  readonly failures: number;
  readonly failingForMs: number;
}

export type Verdict =
  | { readonly kind: 'fail'; readonly failureCode: string }
  | { readonly kind: 'retry'; readonly delayMs: number }
  /** Due again at once, with the attempt not counted. */
  | { readonly kind: 'hand_back' };

/** Jobs that are RUNNING for one worker. Either `complete` resolves, or `release` must be called. */
export interface Claim<Tx> {
  readonly jobs: readonly ClaimedJob[];
  /**
   * Commits the work and its result together with SUCCEEDED. Gives `false`, and commits nothing, if the claim was lost.
   * After work that threw an `EtlProblem`, it may be called again.
   */
  complete(work: Work<Tx>, deadline: Deadline): Promise<boolean>;
  /** Gives `false` if the claim was lost. May be called again after a failure. */
  release(verdict: Verdict, deadline: Deadline): Promise<boolean>;
}

export interface QueueStats {
  readonly pending: number;
  readonly running: number;
  readonly failed: number;
  /** How long ago the oldest PENDING job was submitted; 0 without one. */
  readonly oldestPendingMs: number;
}

/** A job ends FAILED when its process has died this many times. */
export const MAX_CRASHES = 3;

/** Keeps jobs beside the keys of a `KeyStore`, on the same terms. */
export interface JobStore<Tx = unknown> {
  /** Stores a PENDING job at most once under its key. */
  submitJob(job: NewJob<Tx>, deadline: Deadline): Promise<KeyOutcome>;
  findJob(job: JobRef, deadline: Deadline): Promise<Job | undefined>;
  findResult(job: JobRef, deadline: Deadline): Promise<string | undefined>;
  /** Newest first, by `createdAt` and then `id`. */
  listJobs(query: JobQuery, deadline: Deadline): Promise<Job[]>;
  /** Cancels an active job, if given only while it still has that `updatedAt`. Gives the job as it is afterwards. */
  cancelJob(
    job: JobRef & { readonly updatedAt?: number | undefined },
    deadline: Deadline,
  ): Promise<{ job: Job; changed: boolean } | undefined>;

  /** Takes jobs back from dead and overdue workers, and tells whether there is work. */
  pollJobs(api: string, deadline: Deadline): Promise<QueueState>;
  /** Makes the oldest due job RUNNING for the caller alone. */
  claimJobs(request: ClaimRequest, deadline: Deadline): Promise<Claim<Tx> | undefined>;
  /** Makes FAILED jobs PENDING again. */
  requeueJobs(sweep: Sweep & { readonly jobId?: string | undefined }, deadline: Deadline): Promise<Swept>;

  /** Removes finished jobs with their keys. */
  pruneJobs(sweep: Sweep, deadline: Deadline): Promise<Swept>;
  queueStats(api: string, deadline: Deadline): Promise<QueueStats>;
}
