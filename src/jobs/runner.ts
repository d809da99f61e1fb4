// Takes jobs from their claim to their outcome. A claim gives the runner one principal's line, which it runs a group at
// a time. A group is the jobs of one transaction, and is a single job unless `jobsPerTransaction` allows more. When a
// group commits, the store may start the next in the same commit, which costs much less than a new claim.
//
// `startWorker`, `drainJobs` and `runJob` each have a runner, and decide when it claims and how many claims run at once.

import { hashPrincipal } from '../idempotency/digest.js';
import type { JobEvent } from '../ingest/events.js';
import { connectionsOf } from '../ingest/limits/connections.js';
import { toProblem } from '../ingest/report.js';
import { withRetry } from '../ingest/retry.js';
import { jobStoreOf, type Settings } from '../ingest/settings.js';
import { Deadline } from '../internal/deadline.js';
import type { Claim, ClaimedJob, ClaimRequest, QueueState, Verdict } from '../store/job-queue.js';
import type { JobStore } from '../store/job-store.js';
import { deliver } from './deliver.js';
import { isolation } from './isolation.js';
import { publishCrash, publishOutcome, reportFailure } from './job-events.js';
import { expireLoads } from './loads/expiry.js';
import { isLoad } from './loads/plan.js';
import type { DrainOptions } from './options.js';
import { CRASH_POLICY, MAX_GROUP_RECORDS, mayClaimGoOn, verdictFor } from './policy.js';
import { Shutdown } from './shutdown.js';

export type Outcome = Exclude<JobEvent['outcome'], 'crashed'>;

interface Ending {
  readonly outcome: Outcome;
  readonly errorCode?: string | undefined;
}

export interface RunHooks {
  /** Is called when a claim has found a job, before that job runs. */
  onClaim?(): void;
  /** Is called when a load starts. It is the last job of its claim. */
  onLoad?(): void;
  /** Is called when a principal that an empty claim had to leave out may use a connection again. */
  onRoom?(): void;
}

/** If a verdict is not recorded, the job counts as crashed once its lease ends. So recording it is tried many times. */
const VERDICT_RETRY = { attempts: 100, baseDelayMs: 50, maxDelayMs: 500 };
const VERDICT_TIMEOUT_MS = 10_000;

const HAND_BACK: Verdict = { kind: 'hand_back' };
const OUTCOME_OF_VERDICT = { fail: 'failed', retry: 'retrying', hand_back: 'handed_back' } as const;

export class Runner {
  readonly shutdown = new Shutdown();
  private readonly jobs: JobStore;
  private readonly queue: Pick<ClaimRequest, 'api' | 'isOrdered'>;
  private bookmark: string | undefined;
  private loadCount = 0;

  constructor(
    private readonly settings: Settings,
    private readonly options: Required<DrainOptions>,
    private readonly onOutcome?: (outcome: Outcome, jobCount: number) => void,
  ) {
    this.jobs = jobStoreOf(settings, 'startWorker');
    this.queue = { api: settings.name, isOrdered: settings.jobOrder === 'principal' };
  }

  /** Runs an operation of the job store within the API's time limit. */
  ask<T>(query: (jobs: JobStore, deadline: Deadline) => Promise<T>): Promise<T> {
    return this.shutdown.query(this.settings.timeoutMs, (deadline) => query(this.jobs, deadline));
  }

  /** Asks whether there is work, and takes jobs back from dead workers. */
  async poll(): Promise<QueueState> {
    const state = await this.ask((jobs, deadline) => jobs.pollJobs({ ...this.queue, ...CRASH_POLICY }, deadline));
    this.bookmark = state.bookmark;
    for (const job of state.recovered) publishCrash(this.settings, job);
    return state;
  }

  expireLoads(): Promise<void> {
    const { settings, shutdown } = this;
    return expireLoads(settings, (step) => (shutdown.hasBegun ? undefined : shutdown.query(settings.timeoutMs, step)));
  }

  /** Runs `work` once `isolation` lets it in. Returns `undefined` if the worker stops before that. */
  async withLock<T>(
    { isAlone }: { isAlone: boolean },
    work: (leave: () => void) => Promise<T>,
  ): Promise<T | undefined> {
    const leave = await this.shutdown.wait((deadline) => isolation.enter(isAlone, deadline));
    return leave && work(leave).finally(leave);
  }

  /**
   * Claims and runs the named job, or else the line that has waited longest. Call it inside `withLock`. Returns the outcome
   * of the claim's last group, or `undefined` if no job could be claimed. It rejects only if the store fails.
   */
  async run(wanted: Pick<ClaimRequest, 'jobId' | 'isAlone'>, hooks: RunHooks = {}): Promise<Outcome | undefined> {
    const { settings, options, queue, bookmark } = this;
    const connections = connectionsOf(settings.store);
    const slot = await this.shutdown.wait((deadline) => connections.takeForJob(deadline));
    if (!slot) return undefined;
    try {
      const maxJobs = options.jobsPerTransaction;
      const group = maxJobs > 1 && !wanted.jobId ? { maxJobs, maxRecords: MAX_GROUP_RECORDS } : undefined;
      // All other jobs of the process wait for one that runs alone, so it must not wait for its principal's share.
      const leftOut = wanted.isAlone ? [] : slot.fullPrincipals;
      const exceptOwners = leftOut.map((principal) => hashPrincipal(settings.name, principal));
      const exceptLoads = !this.hasRoomForLoad;
      const request = {
        ...queue,
        ...wanted,
        bookmark,
        group,
        exceptOwners,
        exceptLoads,
        timeoutMs: options.jobTimeoutMs,
      };
      const claim = await this.ask((jobs, deadline) => jobs.claimJobs(request, deadline));
      if (!claim) {
        for (const principal of leftOut) void connections.waitForRoom(principal).then(hooks.onRoom);
        return undefined;
      }
      slot.assignTo(firstJobOf(claim).principal);
      hooks.onClaim?.();
      return await this.runClaim(claim, !wanted.jobId, hooks);
    } finally {
      slot.release();
    }
  }

  private async runClaim(first: Claim<unknown>, mayGoOn: boolean, hooks: RunHooks): Promise<Outcome> {
    const claimedAt = performance.now();
    for (let claim = first, groupCount = 1; ; claim = claim.successor, groupCount++) {
      const startedAt = performance.now();
      const wantsNext = (): boolean =>
        mayGoOn && !this.shutdown.hasBegun && mayClaimGoOn(groupCount, performance.now() - claimedAt);
      const { outcome, errorCode } = await (isLoad(firstJobOf(claim))
        ? this.runLoad(claim, !mayGoOn, hooks)
        : this.runGroup(claim, wantsNext));

      const facts = { outcome, errorCode, durationMs: performance.now() - startedAt };
      for (const job of claim.jobs) publishOutcome(this.settings, job, facts);
      this.onOutcome?.(outcome, claim.jobs.length);
      if (!claim.successor) return outcome;
    }
  }

  private get hasRoomForLoad(): boolean {
    return this.loadCount < this.options.concurrency && connectionsOf(this.settings.store).hasRoomForLoad;
  }

  private async runLoad(claim: Claim<unknown>, isNamed: boolean, hooks: RunHooks): Promise<Ending> {
    // Another claim may have taken the last room meanwhile, or this one may have gone on from a job before the load.
    if (!isNamed && !this.hasRoomForLoad) return { outcome: await this.release(claim, HAND_BACK) };
    const connections = connectionsOf(this.settings.store);
    this.loadCount++;
    connections.loadCount++;
    try {
      hooks.onLoad?.();
      return await this.runGroup(claim, () => false);
    } finally {
      this.loadCount--;
      connections.loadCount--;
    }
  }

  private async runGroup(claim: Claim<unknown>, wantsNext: () => boolean): Promise<Ending> {
    const { settings, options, shutdown } = this;
    const isSingle = claim.jobs.length === 1;
    if (shutdown.hasBegun) return { outcome: await this.release(claim, HAND_BACK) };
    try {
      const isDone = await shutdown.attempt(options.jobTimeoutMs, (deadline) =>
        deliver(settings, claim, deadline, wantsNext),
      );
      if (isDone) return { outcome: 'succeeded' };
      if (isSingle) return { outcome: 'lost' };
    } catch (error) {
      if (isSingle && !shutdown.hasAborted) return this.fail(claim, error);
    }
    // No job is to blame for the worker's stop, and no single one for the trouble of a group. A job that was handed back
    // never joins a group again, so a bad one then fails alone.
    return { outcome: await this.release(claim, HAND_BACK) };
  }

  private async fail(claim: Claim<unknown>, error: unknown): Promise<Ending> {
    const [job, problem] = [firstJobOf(claim), toProblem(error)];
    reportFailure(this.settings, job, problem);
    const outcome = await this.release(claim, verdictFor(job, problem, this.options));
    return { outcome, errorCode: outcome === 'succeeded' ? undefined : problem.errorCode };
  }

  private release(claim: Claim<unknown>, verdict: Verdict): Promise<Outcome> {
    return Deadline.within(VERDICT_TIMEOUT_MS, async (deadline) => {
      const wasHeld = await withRetry(VERDICT_RETRY, deadline, () => claim.release(verdict, deadline));
      if (wasHeld) return OUTCOME_OF_VERDICT[verdict.kind];
      // The claim may be gone because its commit went through, and only the reply was lost.
      const { id, attemptCount } = firstJobOf(claim);
      const job = await this.jobs.findJob({ api: this.queue.api, id }, deadline);
      return job?.status === 'SUCCEEDED' && job.attemptCount === attemptCount ? 'succeeded' : 'lost';
    });
  }
}

const firstJobOf = (claim: Claim<unknown>): ClaimedJob => claim.jobs[0] as ClaimedJob;
