import assert from 'node:assert/strict';
import { hash, randomUUID } from 'node:crypto';
import { Deadline } from '../internal/deadline.js';
import type { Claim, ClaimRequest, PollRequest, QueueState, Verdict } from '../store/job-queue.js';
import type { Job, JobStore, NewJob, RequeueRequest } from '../store/job-store.js';
import type { KeyOutcome, NewKey, Work } from '../store/key-store.js';
import type { Store } from '../store/store.js';

/** A store under test, and a way to write and read rows through it. Checks may share one, and leave data behind. */
export interface StoreHarness<Tx> {
  readonly store: Store<Tx>;
  /** Writes one value through the transaction. */
  insert(tx: Tx, value: string): unknown;
  /** All committed values. */
  committed(): Promise<readonly string[]> | readonly string[];
}

export interface StoreCheck {
  /** Stable between releases. */
  readonly id: string;
  readonly title: string;
  /** Set where a store that runs one transaction at a time, as PGlite does, cannot take part. */
  readonly needsSessions: boolean;
  /** Set where a store with keys alone cannot. */
  readonly needsJobs: boolean;
  /** Rejects if the store breaks the rule. */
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

/** Calls a store under names that no other check uses. */
export class Probe {
  readonly api: string = randomUUID();
  readonly owner: string = randomHash();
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

  /** Work that writes one row, does `then` and gives `result`. */
  insert(then?: () => unknown, result?: string): Work<unknown> {
    return async (tx) => {
      await this.harness.insert(tx, this.api);
      await then?.();
      return result;
    };
  }

  /** Gives `committed` where this call has written, and otherwise the store's answer. Each call has a mark of its own. */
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
      owner: this.owner,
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

  /** Gives the ids of `count` jobs that were submitted one after another. */
  async submitInOrder(count: number, changes?: Partial<NewJob<unknown>>): Promise<string[]> {
    const ids: string[] = [];
    while (ids.length < count) ids.push(await this.submit(this.newJob(changes)));
    return ids;
  }

  find(id: string): Promise<Job | undefined> {
    return this.jobs.findJob({ owner: this.owner, id }, this.deadline);
  }

  async expectJob(id: string, expected: Partial<Job>): Promise<void> {
    const job = await this.find(id);
    assert.deepEqual(job, { ...job, ...expected });
  }

  /** Gives the ids of the jobs that are PENDING again. */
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

  /** Claims the next job, ends it with the verdict or else with success, and gives its id. */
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
