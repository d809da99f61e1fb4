import { hashOwner } from '../idempotency/digest.js';
import { Delivery } from '../ingest/delivery.js';
import { type JobEvent, jobEvents } from '../ingest/events.js';
import { report, toProblem } from '../ingest/report.js';
import { parseResult } from '../ingest/result.js';
import { withRetry } from '../ingest/retry.js';
import { jobStoreOf, type Settings } from '../ingest/settings.js';
import { connectionsOf } from '../ingest/store-access.js';
import { backoffMs } from '../internal/backoff.js';
import { Deadline } from '../internal/deadline.js';
import type { Turn } from '../internal/fair-queue.js';
import { TransientError } from '../internal/transient-error.js';
import { UsageError } from '../internal/usage-error.js';
import { ATTEMPTS_EXHAUSTED } from '../problems/catalog.js';
import { EtlProblem } from '../problems/problem.js';
import type { Claim, ClaimedJob, JobStore, JobSummary, QueueState, Verdict } from '../store/job-store.js';
import type { JobOptions } from './options.js';

export type Outcome = Exclude<JobEvent['outcome'], 'crashed'>;

const LONGEST_BACKOFF_MS = 300_000;

/** A verdict that is not recorded counts as a crash once the lease has run out, so it is worth some patience. */
const VERDICT_RETRY = { attempts: 100, baseDelayMs: 50, maxDelayMs: 500 };
const VERDICT_TIMEOUT_MS = 10_000;

const LAST_QUERY_MS = 1_000;

/** At the store's connections all jobs count as one caller, and so leave some for requests. */
const JOBS = Symbol.for('etl-contract.jobs');
const A_DAY_MS = 86_400_000;

const outcomes = { fail: 'failed', retry: 'retrying', hand_back: 'handed_back' } as const;

/** Takes jobs of one API from claim to verdict. When and how many at once is the caller's business. */
export class Runner {
  /** Once set, what is claimed is handed back unrun. */
  isStopping = false;

  private readonly stopped = new TransientError('The worker stopped');
  private readonly attempts = new Set<Deadline>();
  private readonly queries = new Set<Deadline>();
  private readonly waits = new Set<Deadline>();
  private readonly turns = new Map<Claim<unknown>, Turn>();
  private readonly jobs: JobStore;

  constructor(
    private readonly settings: Settings,
    private readonly options: Required<JobOptions>,
  ) {
    this.jobs = jobStoreOf(settings, 'startWorker');
  }

  async poll(): Promise<QueueState> {
    const { name, timeoutMs } = this.settings;
    const state = await this.within(this.queries, timeoutMs, (deadline) => this.jobs.pollJobs(name, deadline));
    for (const job of state.recovered) {
      if (job.status === 'PENDING') {
        this.publish(job, 'crashed', 0);
        continue;
      }
      this.publish(job, 'failed', 0, ATTEMPTS_EXHAUSTED);
      const cause = new UsageError('The job is FAILED because its process died or froze on every try');
      report(this.settings, new EtlProblem('etl_internal_error', { cause }), about(job));
    }
    return state;
  }

  async claim(suspect: boolean, jobId?: string): Promise<Claim<unknown> | undefined> {
    const { name: api, store, timeoutMs } = this.settings;
    const request = { api, jobId, suspect, timeoutMs: this.options.jobTimeoutMs };
    const wait = async (deadline: Deadline): Promise<Turn> => connectionsOf(store).enter(JOBS, deadline);
    const turn = await this.within(this.waits, A_DAY_MS, wait).catch(() => undefined);
    let claim: Claim<unknown> | undefined;
    try {
      if (!turn || this.isStopping) return undefined;
      claim = await this.within(this.queries, timeoutMs, (deadline) => this.jobs.claimJobs(request, deadline));
      if (claim) this.turns.set(claim, turn);
      return claim;
    } finally {
      if (!claim) turn?.leave();
    }
  }

  /** Gives the outcome for all of the claim's jobs. Rejects only if the store could not record it. */
  run(claim: Claim<unknown>): Promise<Outcome> {
    return this.attempt(claim).finally(() => {
      this.turns.get(claim)?.leave();
      this.turns.delete(claim);
    });
  }

  private async attempt(claim: Claim<unknown>): Promise<Outcome> {
    const startedAt = performance.now();
    const job = claim.jobs[0] as ClaimedJob;

    let outcome: Outcome;
    let problem: EtlProblem | undefined;
    try {
      if (this.isStopping) throw this.stopped;
      const isDone = await this.within(this.attempts, this.options.jobTimeoutMs, (deadline) =>
        this.deliver(claim, job, deadline),
      );
      outcome = isDone ? 'succeeded' : 'lost';
    } catch (error) {
      // A group's failure belongs to no one job. Each then runs by itself, and the culprit fails alone.
      if (error !== this.stopped && claim.jobs.length === 1) problem = toProblem(error);
      if (problem) report(this.settings, problem, about(job));
      const verdict = problem ? this.judge(job, problem) : ({ kind: 'hand_back' } as const);
      outcome = (await this.record(claim, verdict)) ? outcomes[verdict.kind] : await this.fateOf(job);
    }
    const errorCode = outcome === 'succeeded' ? undefined : problem?.errorCode;
    for (const each of claim.jobs) this.publish(each, outcome, performance.now() - startedAt, errorCode);
    return outcome;
  }

  private async deliver(claim: Claim<unknown>, job: ClaimedJob, deadline: Deadline): Promise<boolean> {
    const { target, around } = this.settings;
    const batch = { bytes: Buffer.from(job.payload), rejected: parseResult(job.result).rejected };
    const identity = { principal: job.principal, contextJson: job.context };
    const delivery = new Delivery(
      batch,
      { identity, ...about(job), onInvalid: job.skipsInvalid ? 'skip' : 'refuse' },
      around,
    );
    for (;;) {
      try {
        return await claim.complete(delivery.work(target, job.attemptCount), deadline);
      } catch (error) {
        if (!delivery.skipRefused(error)) throw error;
      }
    }
  }

  /** Aborts the running jobs, which are then handed back. */
  abort(): void {
    const abortAll = (deadlines: Set<Deadline>): void => {
      for (const deadline of deadlines) deadline.abort(this.stopped);
    };
    abortAll(this.attempts);
    abortAll(this.waits);
    // A claim that is cut off may have committed, and would then count as a crash.
    setTimeout(abortAll, LAST_QUERY_MS, this.queries).unref();
  }

  /** A claim that is gone after a failure may have committed after all, with only the reply lost. */
  private async fateOf({ id, principal, attemptCount }: ClaimedJob): Promise<'succeeded' | 'lost'> {
    const { name } = this.settings;
    const job = await Deadline.within(VERDICT_TIMEOUT_MS, (deadline) =>
      this.jobs.findJob({ id, owner: hashOwner(name, principal) }, deadline),
    );
    return job?.status === 'SUCCEEDED' && job.attemptCount === attemptCount ? 'succeeded' : 'lost';
  }

  private judge(job: ClaimedJob, problem: EtlProblem): Verdict {
    const budgetLeftMs = this.options.retryBudgetMs - job.failingForMs;
    if (problem.definition.retry !== 'backoff' || budgetLeftMs <= 0) {
      return { kind: 'fail', failureCode: problem.errorCode };
    }
    const delayMs = Math.min(backoffMs(job.failures + 1, this.options.retryDelayMs, LONGEST_BACKOFF_MS), budgetLeftMs);
    return { kind: 'retry', delayMs: Math.ceil(Math.max(delayMs, (problem.retryAfter ?? 0) * 1000)) };
  }

  private record(claim: Claim<unknown>, verdict: Verdict): Promise<boolean> {
    return Deadline.within(VERDICT_TIMEOUT_MS, (deadline) =>
      withRetry(VERDICT_RETRY, deadline, () => claim.release(verdict, deadline)),
    );
  }

  private within<T>(running: Set<Deadline>, ms: number, work: (deadline: Deadline) => Promise<T>): Promise<T> {
    return Deadline.within(ms, (deadline) => {
      running.add(deadline);
      return work(deadline).finally(() => running.delete(deadline));
    });
  }

  private publish(job: JobSummary, outcome: JobEvent['outcome'], durationMs: number, errorCode?: string): void {
    if (!jobEvents.hasSubscribers) return;
    const { id: jobId, attemptCount, recordCount, correlationId } = job;
    const facts = { jobId, outcome, errorCode, attemptCount, durationMs, recordCount, correlationId };
    jobEvents.publish({ api: this.settings.name, ...facts } satisfies JobEvent);
  }
}

function about(job: JobSummary): { correlationId: string; jobId: string } {
  return { correlationId: job.correlationId, jobId: job.id };
}
