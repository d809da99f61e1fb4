// What passes between a worker and a `JobStore`. The worker decides, and the store makes it atomic.
import type { Deadline } from '../internal/deadline.js';
import type { Work } from './key-store.js';

/** What an event may say of a job. */
export interface JobSummary {
  readonly id: string;
  readonly attemptCount: number;
  readonly recordCount: number;
  readonly correlationId: string;
}

interface QueueRequest {
  readonly api: string;
  /** Whether a job may start only when it is the first in its principal's line. */
  readonly isOrdered: boolean;
}

export interface PollRequest extends QueueRequest {
  /** The crash with this number makes a job FAILED, with `exhaustedCode`. An earlier one makes it due again. */
  readonly maxCrashes: number;
  readonly exhaustedCode: string;
}

export interface QueueState {
  /** Whether a claim is worth a try. It may be `true` until a claim has found nothing. */
  readonly due: boolean;
  /** A job that has crashed before and may start now. */
  readonly crashedJobId: string | undefined;
  /** The jobs that this call took from dead or overdue workers. */
  readonly recovered: readonly (JobSummary & { readonly status: 'PENDING' | 'FAILED' })[];
}

export interface ClaimRequest extends QueueRequest {
  /** Take this job or none, even if its backoff has not passed. */
  readonly jobId?: string | undefined;
  /** Take no job of these owners, which have their whole share of the caller's connections. */
  readonly exceptOwners?: readonly string[] | undefined;
  /** No other job runs in the caller's process. A job that has crashed is taken only then, and only by its id. */
  readonly isAlone: boolean;
  /** How long the claim holds while its worker lives. */
  readonly timeoutMs: number;
  /**
   * Lets the store add the principal's next jobs, up to these totals, for as long as they are small, have the same
   * context and were never claimed before.
   */
  readonly group?: { readonly maxJobs: number; readonly maxRecords: number } | undefined;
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

/** `failure` is text that the store keeps for the job's owner. */
export type Verdict =
  | { readonly kind: 'fail'; readonly failureCode: string; readonly failure: string }
  | { readonly kind: 'retry'; readonly delayMs: number; readonly failure: string }
  /** Due again at once, with the attempt not counted. */
  | { readonly kind: 'hand_back' };

export interface Completion {
  /** For a group, the result of each job, in place of the work's. It is complete once the work has run. */
  readonly results?: readonly (string | undefined)[];
  /** Asked after the work: whether the worker would run a `successor`. */
  wantsNext?(): boolean;
}

/** Jobs that are RUNNING for one worker, oldest first. Either `complete` resolves, or `release` must be called. */
export interface Claim<Tx> {
  readonly jobs: readonly ClaimedJob[];
  /**
   * Commits the work and its result together with SUCCEEDED.
   * Gives `false`, and commits nothing, if a job was lost; the rest of a group is then released.
   * After work that threw an `EtlProblem` it may be called again, and nothing of that work remains.
   */
  complete(work: Work<Tx>, deadline: Deadline, completion?: Completion): Promise<boolean>;
  /**
   * To save a claim, `complete` may start the principal's next job, unless a principal that had no jobs is waiting.
   * The worker must then complete or release this too.
   */
  readonly successor?: Claim<Tx> | undefined;
  /** Gives `false` if the claim was lost. May be called again after a failure. */
  release(verdict: Verdict, deadline: Deadline): Promise<boolean>;
}
