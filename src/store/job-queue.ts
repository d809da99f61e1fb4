// What passes between a worker and a `JobStore`. The worker makes the decisions, and the store carries them out atomically.
import type { Deadline } from '../internal/deadline.js';
import type { NewKey, Work } from './key-store.js';

export interface NewJob<Tx> {
  readonly id: string;
  readonly key: NewKey;
  /** This is a hash of the API's name and the principal. It identifies the principal's jobs even after `principal` is erased. */
  readonly owner: string;
  readonly principal: string;
  /** This is the principal's context as JSON text. */
  readonly context: string | undefined;
  /** These are the records, as a JSON array in UTF-8. */
  readonly payload: Uint8Array;
  readonly recordCount: number;
  readonly correlationId: string;
  readonly skipsInvalid: boolean;
  /** This is what is known of the result at submission. The work's result replaces it when the job succeeds. */
  readonly result: string | undefined;
  /** Run this in the transaction that stores the job. If it throws, store neither the job nor the key. */
  readonly check?: Work<Tx> | undefined;
}

/** These are the facts about a job that its events carry. They include no principal and no payload. */
export interface JobSummary {
  readonly id: string;
  readonly attemptCount: number;
  readonly recordCount: number;
  readonly correlationId: string;
}

interface QueueRequest {
  /** This is the name of the API whose jobs are meant. */
  readonly api: string;
  /** If it is `true`, a job may start only when it is the first in its principal's line. */
  readonly isOrdered: boolean;
}

export interface PollRequest extends QueueRequest {
  /** A job that has crashed this many times becomes FAILED. After an earlier crash it is due again at once. */
  readonly maxCrashes: number;
  /** This is the failure code of a job that has crashed `maxCrashes` times. */
  readonly exhaustedCode: string;
}

export interface QueueState {
  /** Says whether a claim is worth a try. It may be `true` without a job to run, until a claim has found nothing. */
  readonly due: boolean;
  /** This is a job that has crashed before and may start now. */
  readonly crashedJobId: string | undefined;
  /** These are the jobs that this poll has taken back from dead or overdue workers. */
  readonly recovered: readonly (JobSummary & { readonly status: 'PENDING' | 'FAILED' })[];
  /** A store may note here where the waiting jobs begin. The worker passes it to its claims until the next poll. */
  readonly bookmark?: string | undefined;
}

export interface ClaimRequest extends QueueRequest {
  /** If it is set, take this job or none, and take it even if its backoff has not passed. */
  readonly jobId?: string | undefined;
  /** Take no job whose `owner` is one of these. Their principals already have their full share of the connections. */
  readonly exceptOwners?: readonly string[] | undefined;
  /** Take no load, unless `jobId` names it. The worker already runs as many as it may. */
  readonly exceptLoads?: boolean | undefined;
  /** Says that no other job runs in the worker's process. Take a job that has crashed only then, and only by its id. */
  readonly isAlone: boolean;
  /** This is the `bookmark` of the worker's latest poll. It may only help to find a job sooner, and never hide one. */
  readonly bookmark?: string | undefined;
  /** The claim holds for this long, provided that its worker lives. */
  readonly timeoutMs: number;
  /**
   * Allows the store to put several of the principal's next jobs into one claim, up to these totals. Those jobs must be
   * small, have the same context, and never have been claimed before. A store may ignore this.
   */
  readonly group?: { readonly maxJobs: number; readonly maxRecords: number } | undefined;
}

export interface ClaimedJob extends JobSummary {
  readonly principal: string;
  readonly context: string | undefined;
  readonly payload: string;
  readonly skipsInvalid: boolean;
  /** This is the `result` with which the job was submitted. */
  readonly result: string | undefined;
  /** The job has had this many transient failures. */
  readonly failures: number;
  /** This is the time since the first transient failure, or 0 without one. */
  readonly failingForMs: number;
}

/**
 * Says what becomes of jobs that have not succeeded. `fail` makes them FAILED, and `retry` makes them PENDING after a delay.
 * In both cases the store keeps the text `failure`. `hand_back` makes them due again at once, and takes back the attempt.
 */
export type Verdict =
  | { readonly kind: 'fail'; readonly failureCode: string; readonly failure: string }
  | { readonly kind: 'retry'; readonly delayMs: number; readonly failure: string }
  | { readonly kind: 'hand_back' };

export interface Completion {
  /** For several jobs, this has the result of each, in place of the work's result. Read it only after the work has run. */
  readonly results?: readonly (string | undefined)[];
  /** Says whether the worker would run a `successor`. Call it after the work has run. */
  wantsNext?(): boolean;
}

/** This is a worker's hold on RUNNING jobs. Unless `complete` has resolved, the worker ends it with `release`. */
export interface Claim<Tx> {
  /** These jobs share one transaction. The oldest comes first. */
  readonly jobs: readonly ClaimedJob[];
  /**
   * Runs the work, and commits it together with its result and the status SUCCEEDED. If a job was cancelled or taken over,
   * it commits nothing and returns `false`, and the worker then releases the other jobs, if there are any.
   * If the work throws an `EtlProblem`, the worker may call this again, and nothing of that work may remain.
   */
  complete(work: Work<Tx>, deadline: Deadline, completion?: Completion): Promise<boolean>;
  /**
   * `complete` may start the principal's next jobs in the same commit and put their claim here, which is cheaper than a
   * call of `claimJobs`. It may do so only if the worker wants that, and not while a principal that had no jobs is waiting.
   * A store need not support this.
   */
  readonly successor?: Claim<Tx> | undefined;
  /** Carries out the verdict, or returns `false` if the claim has no job left. It may be called again after a failure. */
  release(verdict: Verdict, deadline: Deadline): Promise<boolean>;
}
