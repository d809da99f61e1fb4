import type { Deadline } from '../internal/deadline.js';
import type { JobStatus } from './job-status.js';
import type { InlineInsert } from './target.js';

/** Runs inside a transaction. Its deadline ends early if the transaction is lost. */
export type Work<Tx> = (tx: Tx, deadline: Deadline) => unknown;

/** What the ledger remembers of a key. Hashes are SHA-256 in hex. */
export interface StoredKey {
  readonly digest: string;
  readonly response: string;
}

export interface NewKey extends StoredKey {
  readonly api: string;
  readonly hash: string;
}

/** `committed` by this call, `in_progress` in another, or what an earlier call stored under the key. */
export type WriteOutcome = 'committed' | 'in_progress' | StoredKey;

export interface Write<Tx> {
  readonly key: NewKey | undefined;
  readonly work: Work<Tx>;
  /** The same write as `work`, for a store that has a faster way. */
  readonly inline?: { insert: InlineInsert; json: Uint8Array; principal: string | undefined } | undefined;
}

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
  /** If it throws, neither the job nor the key is stored. */
  readonly check?: Work<Tx> | undefined;
}

export interface Job {
  readonly id: string;
  readonly status: JobStatus;
  readonly attemptCount: number;
  readonly failureCode: string | undefined;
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
  /** A store that does this insert itself may claim several jobs, and leave out their payloads. */
  readonly inline?: InlineInsert | undefined;
}

export interface ClaimedJob extends JobSummary {
  readonly principal: string;
  readonly context: string | undefined;
  readonly payload: string;
  /** Transient failures so far, and the time since the first of them. */
  readonly failures: number;
  readonly failingForMs: number;
}

export type Verdict =
  | { readonly kind: 'fail'; readonly failureCode: string }
  | { readonly kind: 'retry'; readonly delayMs: number }
  /** Due again at once, with the attempt not counted. The job is never again claimed in a group. */
  | { readonly kind: 'hand_back' };

/** Jobs that are RUNNING for one worker. Either `complete` resolves, or `release` must be called. */
export interface Claim<Tx> {
  readonly jobs: readonly ClaimedJob[];
  /** Commits the work together with SUCCEEDED. Gives `false`, and commits nothing, if the claim was lost. */
  complete(work: Work<Tx>, deadline: Deadline): Promise<boolean>;
  /** Gives `false` if the claim was lost. May be called again after a failure. */
  release(verdict: Verdict, deadline: Deadline): Promise<boolean>;
}

/** At most `limit` entries of one API that have been finished for `olderThanMs`. */
export interface Sweep {
  readonly api: string;
  readonly olderThanMs: number;
  readonly limit: number;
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

/**
 * Keeps keys and jobs in the same transactions as the rows. Each operation is atomic, settles when its deadline ends
 * at the latest, and reports its own failures as `TransientError`, `TargetFailureError` or `CommitInDoubtError`.
 */
export interface Store<Tx = unknown> {
  /** Runs the work at most once under its key, and commits both or neither. Never waits for a rival. */
  write(write: Write<Tx>, deadline: Deadline): Promise<WriteOutcome>;
  findKey(hash: string, deadline: Deadline): Promise<StoredKey | undefined>;

  /** Stores a PENDING job at most once under its key. */
  submitJob(job: NewJob<Tx>, deadline: Deadline): Promise<WriteOutcome>;
  findJob(job: JobRef, deadline: Deadline): Promise<Job | undefined>;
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
  /** Makes FAILED jobs PENDING again, and counts them. */
  requeueJobs(sweep: Sweep & { readonly jobId?: string | undefined }, deadline: Deadline): Promise<number>;

  /** Removes up to `limit` keys of /process, and up to `limit` finished jobs with their keys. */
  prune(sweep: Sweep, deadline: Deadline): Promise<{ keys: number; jobs: number }>;
  queueStats(api: string, deadline: Deadline): Promise<QueueStats>;
}
