import { hashOwner } from '../idempotency/digest.js';
import type { JobEvent } from '../ingest/events.js';
import { connectionsOf } from '../ingest/limits/connections.js';
import { toProblem } from '../ingest/report.js';
import { withRetry } from '../ingest/retry.js';
import { jobStoreOf, type Settings } from '../ingest/settings.js';
import { Deadline } from '../internal/deadline.js';
import type { EtlProblem } from '../problems/problem.js';
import type { Claim, ClaimedJob, ClaimRequest, QueueState, Verdict } from '../store/job-queue.js';
import type { JobStore } from '../store/job-store.js';
import { deliverGroup, deliverJob, groupFor } from './deliver.js';
import { isolation } from './isolation.js';
import type { JobOptions } from './options.js';
import { CRASH_POLICY, judge, mayTurnGoOn } from './policy.js';
import { Shutdown } from './shutdown.js';
import { tellCrash, tellOutcome, tellProblem } from './tell.js';

export type Outcome = Exclude<JobEvent['outcome'], 'crashed'>;

export interface RunHooks {
  onClaim?(): void;
  /** After a claim that found nothing but left some principals out: it is worth another try. */
  onRoom?(): void;
}

/** A verdict that is not recorded counts as a crash once the lease has run out, so it is worth some patience. */
const VERDICT_RETRY = { attempts: 100, baseDelayMs: 50, maxDelayMs: 500 };
const VERDICT_TIMEOUT_MS = 10_000;

const HAND_BACK: Verdict = { kind: 'hand_back' };
const outcomes = { fail: 'failed', retry: 'retrying', hand_back: 'handed_back' } as const;

/** Takes jobs of one API from claim to verdict. When and how many at once is the caller's business. */
export class Runner {
  readonly shutdown = new Shutdown();
  private readonly jobs: JobStore;
  private readonly queue: Pick<ClaimRequest, 'api' | 'isOrdered'>;

  constructor(
    private readonly settings: Settings,
    private readonly options: Required<JobOptions>,
    private readonly onOutcome?: (outcome: Outcome, jobCount: number) => void,
  ) {
    this.jobs = jobStoreOf(settings, 'startWorker');
    this.queue = { api: settings.name, isOrdered: settings.jobOrder === 'principal' };
  }

  ask<T>(query: (jobs: JobStore, deadline: Deadline) => Promise<T>): Promise<T> {
    return this.shutdown.query(this.settings.timeoutMs, (deadline) => query(this.jobs, deadline));
  }

  async poll(): Promise<QueueState> {
    const state = await this.ask((jobs, deadline) => jobs.pollJobs({ ...this.queue, ...CRASH_POLICY }, deadline));
    for (const job of state.recovered) tellCrash(this.settings, job);
    return state;
  }

  /** Waits until `work` can run with no other job in this process, or else with none that must be alone. */
  async isolate<T>(isAlone: boolean, work: () => Promise<T>): Promise<T | undefined> {
    const leave = await this.shutdown.wait((deadline) => isolation.enter(isAlone, deadline));
    return leave && work().finally(leave);
  }

  /**
   * Within `isolate`, claims and runs the named job, or else the next principal's turn. Gives `undefined` if there is
   * none to be had, and rejects only if the store fails.
   */
  async run(wanted: Pick<ClaimRequest, 'jobId' | 'isAlone'>, hooks: RunHooks = {}): Promise<Outcome | undefined> {
    const { settings, options, queue } = this;
    const connections = connectionsOf(settings.store);
    const slot = await this.shutdown.wait((deadline) => connections.takeForJob(deadline));
    if (!slot) return undefined;
    try {
      const group = wanted.jobId ? undefined : groupFor(settings);
      // A job that runs alone has stopped all others of the process, which must not then wait for its principal.
      const full = wanted.isAlone ? [] : slot.fullPrincipals;
      const exceptOwners = full.map((principal) => hashOwner(settings.name, principal));
      const request = { ...queue, ...wanted, group, exceptOwners, timeoutMs: options.jobTimeoutMs };
      const claim = await this.ask((jobs, deadline) => jobs.claimJobs(request, deadline));
      if (!claim) {
        for (const principal of full) void connections.waitForRoom(principal).then(hooks.onRoom);
        return undefined;
      }
      slot.assignTo((claim.jobs[0] as ClaimedJob).principal);
      hooks.onClaim?.();
      return await this.runTurn(claim, !wanted.jobId);
    } finally {
      slot.release();
    }
  }

  private async runTurn(first: Claim<unknown>, mayGoOn: boolean): Promise<Outcome> {
    const startedAt = performance.now();
    for (let claim = first, count = 1; ; claim = claim.successor, count++) {
      const wantsNext = (): boolean =>
        mayGoOn && !this.shutdown.hasBegun && mayTurnGoOn(count, performance.now() - startedAt);
      const outcome = await this.attempt(claim, wantsNext);
      if (!claim.successor) return outcome;
    }
  }

  private async attempt(claim: Claim<unknown>, wantsNext: () => boolean): Promise<Outcome> {
    const { settings, options, shutdown } = this;
    const startedAt = performance.now();
    const job = claim.jobs[0] as ClaimedJob;
    const isGroup = claim.jobs.length > 1;

    let outcome: Outcome;
    let problem: EtlProblem | undefined;
    try {
      const deliver = isGroup ? deliverGroup : deliverJob;
      const isDone = await shutdown.attempt(options.jobTimeoutMs, (limit) =>
        deliver(settings, claim, limit, wantsNext),
      );
      outcome = isDone ? 'succeeded' : 'lost';
    } catch (error) {
      // A group's trouble belongs to no one job. Each then runs by itself, and a bad one fails alone.
      if (error !== shutdown.reason && !isGroup) problem = toProblem(error);
      if (problem) tellProblem(settings, job, problem);
      outcome = await this.release(claim, problem ? judge(job, problem, options) : HAND_BACK);
    }

    const errorCode = outcome === 'succeeded' ? undefined : problem?.errorCode;
    const facts = { outcome, errorCode, durationMs: performance.now() - startedAt };
    for (const each of claim.jobs) tellOutcome(settings, each, facts);
    this.onOutcome?.(outcome, claim.jobs.length);
    return outcome;
  }

  private release(claim: Claim<unknown>, verdict: Verdict): Promise<Outcome> {
    return Deadline.within(VERDICT_TIMEOUT_MS, async (deadline) => {
      if (await withRetry(VERDICT_RETRY, deadline, () => claim.release(verdict, deadline)))
        return outcomes[verdict.kind];
      // A claim that is gone after a failure may have committed after all, with only the reply lost.
      const { id, attemptCount } = claim.jobs[0] as ClaimedJob;
      const job = await this.jobs.findJob({ api: this.queue.api, id }, deadline);
      return job?.status === 'SUCCEEDED' && job.attemptCount === attemptCount ? 'succeeded' : 'lost';
    });
  }
}
