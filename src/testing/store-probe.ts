import assert from 'node:assert/strict';
import { hash, randomUUID } from 'node:crypto';
import { Deadline } from '../internal/deadline.js';
import type { Claim, ClaimRequest, PollRequest, QueueState, Verdict } from '../store/job-queue.js';
import type { Job, JobStore, NewJob, RequeueRequest } from '../store/job-store.js';
import type { KeyOutcome, NewKey, Work } from '../store/key-store.js';
import type { Store } from '../store/store.js';

/** This is your store, with a way to write and read rows through it. Checks may share one, and they leave data behind. */
export interface StoreHarness<Tx> {
  readonly store: Store<Tx>;
  /** Writes one value through the transaction. */
  insert(tx: Tx, value: string): unknown;
  /** Returns all the values that have been committed. */
  committed(): Promise<readonly string[]> | readonly string[];
}

export interface StoreCheck {
  /** The id stays the same from release to release. */
  readonly id: string;
  readonly title: string;
  /** If it is `true`, skip the check for a store that runs one transaction at a time, as PGlite does. */
  readonly needsSessions: boolean;
  /** If it is `true`, skip the check for a store that has no `jobs`. */
  readonly needsJobs: boolean;
  /** Runs the check, and rejects if the store breaks the rule in its title. */
  run<Tx>(harness: StoreHarness<Tx>): Promise<void>;
}

export function check(
  id: string,
  title: string,
  body: (probe: Probe) => Promise<void>,
  needsSessions = false,
): StoreCheck {
  const run = (harness: StoreHarness<unknown>): Promise<void> =>
    Deadline.within(CHECK_TIMEOUT_MS, (deadline) => deadline.race(body(new Probe(harness, deadline))));
  return { id, title, needsSessions, needsJobs: false, run };
}

const CHECK_TIMEOUT_MS = 30_000;

export const FAIL = { kind: 'fail', failureCode: 'etl_target_failure', failure: '{"why":"ß"}' } as const;
export const RETRY_LATER = { kind: 'retry', delayMs: 60_000, failure: 'busy' } as const;

export const randomHash = (): string => hash('sha256', randomUUID());

/** Helps one check to call the store. It has an API name and a principal of its own, so checks do not disturb each other. */
export class Probe {
  readonly api: string = randomUUID();
  readonly principalHash: string = randomHash();
  readonly store: Store;

  constructor(
    private readonly harness: StoreHarness<unknown>,
    readonly deadline: Deadline,
  ) {
    this.store = harness.store;
  }

  get jobs(): JobStore {
    assert.ok(this.store.jobs, 'this check needs a store with jobs');
    return this.store.jobs;
  }

  newKey(response = 'a\nß😀'): NewKey {
    return { api: this.api, hash: randomHash(), digest: randomHash(), mark: randomUUID(), response };
  }

  /** Returns work that writes one row, calls `then` and returns `result`. */
  insert(then?: () => unknown, result?: string): Work<unknown> {
    return async (tx) => {
      await this.harness.insert(tx, this.api);
      await then?.();
      return result;
    };
  }

  /** Returns `committed` if this very call has written, and otherwise the store's answer. */
  async write(
    key: NewKey | undefined,
    work = this.insert(),
    deadline = this.deadline,
  ): Promise<'committed' | KeyOutcome> {
    if (!key) return this.store.transact(work, deadline).then(() => 'committed');
    const mark = randomUUID();
    const outcome = await this.store.once({ ...key, mark }, work, deadline);
    return outcome !== 'in_progress' && outcome.mark === mark ? 'committed' : outcome;
  }

  async expectRows(count: number): Promise<void> {
    const values = await this.harness.committed();
    assert.equal(values.filter((value) => value === this.api).length, count, 'committed rows');
  }

  newJob(changes: Partial<NewJob<unknown>> = {}): NewJob<unknown> {
    const id = randomUUID();
    return {
      id,
      key: this.newKey(id),
      owner: this.principalHash,
      principal: 'tenant ß',
      context: '{"user":9007199254740993}',
      payload: Buffer.from('[{"id":"😀", "n":1e1000}]'),
      recordCount: 1,
      correlationId: 'correlation',
      skipsInvalid: false,
      result: undefined,
      ...changes,
    };
  }

  async submit(job = this.newJob()): Promise<string> {
    assert.deepEqual(await this.jobs.submitJob(job, this.deadline), stored(job.key));
    return job.id;
  }

  /** Returns the ids of `count` jobs that were submitted one after another. */
  async submitInOrder(count: number, changes?: Partial<NewJob<unknown>>): Promise<string[]> {
    const ids: string[] = [];
    while (ids.length < count) ids.push(await this.submit(this.newJob(changes)));
    return ids;
  }

  find(id: string): Promise<Job | undefined> {
    return this.jobs.findJob({ owner: this.principalHash, id }, this.deadline);
  }

  async expectJob(id: string, expected: Partial<Job>): Promise<void> {
    const job = await this.find(id);
    assert.deepEqual(job, { ...job, ...expected });
  }

  /** Returns the ids of the jobs that are PENDING again. */
  async requeue(changes?: Partial<RequeueRequest>): Promise<string[]> {
    const request = { api: this.api, limit: 9, evenIfOvertaken: false, ...changes };
    const outcomes = await this.jobs.requeueJobs(request, this.deadline);
    return outcomes.filter((job) => !job.isOvertaken).map((job) => job.id);
  }

  poll(changes?: Partial<PollRequest>): Promise<QueueState> {
    const request = { api: this.api, isOrdered: true, maxCrashes: 9, exhaustedCode: 'exhausted', ...changes };
    return this.jobs.pollJobs(request, this.deadline);
  }

  tryClaim(changes: Partial<ClaimRequest> = {}): Promise<Claim<unknown> | undefined> {
    return this.jobs.claimJobs(
      { api: this.api, isOrdered: true, isAlone: false, timeoutMs: CHECK_TIMEOUT_MS, ...changes },
      this.deadline,
    );
  }

  async claim(changes?: Partial<ClaimRequest>): Promise<Claim<unknown>> {
    const claim = await this.tryClaim(changes);
    assert.ok(claim, 'a job should have been due');
    return claim;
  }

  /** Claims the next job, ends it with the verdict or else with success, and returns its id. */
  async runNext(verdict?: Verdict, changes?: Partial<ClaimRequest>): Promise<string | undefined> {
    const claim = await this.tryClaim(changes);
    if (!claim) return undefined;
    assert.ok(await (verdict ? claim.release(verdict, this.deadline) : claim.complete(this.insert(), this.deadline)));
    return claim.jobs[0]?.id;
  }
}

export function stored({ digest, mark, response }: NewKey, result?: string): KeyOutcome {
  return { digest, mark, response, result };
}

export function gate(): { opened: Promise<void>; open(): void } {
  let open = (): void => {};
  const opened = new Promise<void>((resolve) => {
    open = resolve;
  });
  return { opened, open };
}

export function atOnce<T>(count: number, start: (index: number) => Promise<T>): Promise<T[]> {
  return Promise.all(Array.from({ length: count }, (_, index) => start(index)));
}
