import { ATTEMPTS_EXHAUSTED } from '../problems/catalog.js';
import { isActive, type JobStatus } from './job-status.js';
import {
  type ClaimedJob,
  type ClaimRequest,
  type Job,
  type JobQuery,
  type JobRef,
  type JobSummary,
  MAX_CRASHES,
  type NewJob,
  type QueueState,
  type QueueStats,
  type Verdict,
} from './job-store.js';
import type { Sweep } from './key-store.js';

type Input = Pick<ClaimedJob, 'principal' | 'context' | 'payload'>;

interface Entry {
  readonly api: string;
  readonly owner: string;
  readonly keyHash: string;
  readonly recordCount: number;
  readonly correlationId: string;
  job: Job;
  input: Input | undefined;
  result: string | undefined;
  /** When a PENDING job may run, or a RUNNING one loses its claim. */
  dueAt: number;
  crashes: number;
  failures: number;
  failingSince: number | undefined;
}

/** A claim on one job. Every change replaces the job's object, so a claim holds while that is the one it made. */
export interface Hold {
  readonly job: ClaimedJob;
  succeed(result: string | undefined): boolean;
  release(verdict: Verdict): boolean;
}

/** The jobs of the memory store. Every method is synchronous, and so atomic. */
export class MemoryJobs {
  private readonly entries = new Map<string, Entry>();
  private readonly active = new Set<Entry>();
  private lastTime = 0;

  /** Microseconds that never repeat. */
  now(): number {
    this.lastTime = Math.max(this.lastTime + 1, Date.now() * 1000);
    return this.lastTime;
  }

  add(job: NewJob<never>): void {
    const { id, key, owner, principal, context, payload, recordCount, correlationId, skipsInvalid, result } = job;
    const now = this.now();
    const entry: Entry = {
      ...{ api: key.api, owner, keyHash: key.hash, recordCount, correlationId, result },
      job: {
        id,
        status: 'PENDING',
        attemptCount: 0,
        failureCode: undefined,
        skipsInvalid,
        createdAt: now,
        updatedAt: now,
      },
      input: { principal, context, payload: new TextDecoder().decode(payload) },
      ...{ dueAt: now, crashes: 0, failures: 0, failingSince: undefined },
    };
    this.entries.set(id, entry);
    this.active.add(entry);
  }

  find({ owner, id }: JobRef): Job | undefined {
    const entry = this.entries.get(id);
    return entry?.owner === owner ? entry.job : undefined;
  }

  findResult(ref: JobRef): string | undefined {
    return this.find(ref) && this.entries.get(ref.id)?.result;
  }

  list({ owner, status, before, limit }: JobQuery): Job[] {
    const fits = (job: Job): boolean =>
      (!status || job.status === status) && (!before || job.createdAt < before.createdAt);
    const jobs = [...this.entries.values()].filter((entry) => entry.owner === owner).map((entry) => entry.job);
    return jobs.filter(fits).reverse().slice(0, limit);
  }

  cancel({ owner, id, updatedAt }: JobRef & { updatedAt?: number }): { job: Job; changed: boolean } | undefined {
    const entry = this.entries.get(id);
    if (entry?.owner !== owner) return undefined;
    const changed = isActive(entry.job.status) && (updatedAt ?? entry.job.updatedAt) === entry.job.updatedAt;
    if (changed) this.move(entry, 'CANCELLED');
    return { job: entry.job, changed };
  }

  poll(api: string): QueueState {
    const recovered = this.due(api, 'RUNNING').map((entry) => {
      const status = ++entry.crashes < MAX_CRASHES ? 'PENDING' : 'FAILED';
      this.move(entry, status, status === 'FAILED' ? { failureCode: ATTEMPTS_EXHAUSTED } : {});
      return { ...summarize(entry), status } as const;
    });
    const due = this.due(api, 'PENDING');
    return { due: due.some((e) => e.crashes === 0), suspectDue: due.some((e) => e.crashes > 0), recovered };
  }

  claim({ api, jobId, suspect, timeoutMs }: ClaimRequest): Hold | undefined {
    const now = this.now();
    let entry: Entry | undefined;
    for (const other of this.active) {
      if (other.api !== api || other.job.status !== 'PENDING' || other.crashes > 0 !== suspect) continue;
      if (jobId ? other.job.id === jobId : other.dueAt <= now && other.dueAt < (entry?.dueAt ?? Infinity))
        entry = other;
    }
    return entry && this.hold(entry, now + (timeoutMs + 1000) * 1000);
  }

  requeue(sweep: Sweep & { jobId?: string }): number {
    const failed = this.finished(sweep, ({ id, status }) => status === 'FAILED' && (sweep.jobId ?? id) === id);
    for (const entry of failed) {
      Object.assign(entry, { crashes: 0, failures: 0, failingSince: undefined });
      this.move(entry, 'PENDING', { failureCode: undefined });
    }
    return failed.length;
  }

  /** Gives the hashes of the removed jobs' keys. */
  prune(sweep: Sweep): string[] {
    const finished = this.finished(sweep, ({ status }) => !isActive(status));
    for (const entry of finished) this.entries.delete(entry.job.id);
    return finished.map((entry) => entry.keyHash);
  }

  stats(api: string): QueueStats {
    const jobs = [...this.entries.values()].filter((entry) => entry.api === api).map((entry) => entry.job);
    const count = (status: JobStatus): number => jobs.filter((job) => job.status === status).length;
    const oldest = jobs.find((job) => job.status === 'PENDING');
    const oldestPendingMs = oldest ? (this.now() - oldest.createdAt) / 1000 : 0;
    return { pending: count('PENDING'), running: count('RUNNING'), failed: count('FAILED'), oldestPendingMs };
  }

  private hold(entry: Entry, until: number): Hold {
    this.move(entry, 'RUNNING', { attemptCount: entry.job.attemptCount + 1 });
    entry.dueAt = until;
    const { job: held, input, failures, failingSince } = entry;
    const ifHeld = (change: () => void): boolean => {
      if (entry.job !== held) return false;
      change();
      return true;
    };
    const failingForMs = failingSince === undefined ? 0 : (this.now() - failingSince) / 1000;
    return {
      job: {
        ...summarize(entry),
        ...(input as Input),
        failures,
        failingForMs,
        skipsInvalid: held.skipsInvalid,
        result: entry.result,
      },
      succeed: (result) =>
        ifHeld(() => {
          entry.result = result;
          this.move(entry, 'SUCCEEDED');
        }),
      release: (verdict) => ifHeld(() => this.settle(entry, verdict)),
    };
  }

  private settle(entry: Entry, verdict: Verdict): void {
    if (verdict.kind === 'fail') {
      this.move(entry, 'FAILED', { failureCode: verdict.failureCode });
    } else if (verdict.kind === 'hand_back') {
      this.move(entry, 'PENDING', { attemptCount: entry.job.attemptCount - 1 });
    } else {
      this.move(entry, 'PENDING');
      entry.failures++;
      entry.failingSince ??= this.now();
      entry.dueAt = this.now() + verdict.delayMs * 1000;
    }
  }

  private move(entry: Entry, status: JobStatus, changes: Partial<Job> = {}): void {
    entry.job = { ...entry.job, ...changes, status, updatedAt: this.now() };
    entry.dueAt = entry.job.createdAt;
    if (status === 'SUCCEEDED' || status === 'CANCELLED') entry.input = undefined;
    if (isActive(status)) this.active.add(entry);
    else this.active.delete(entry);
  }

  private due(api: string, status: JobStatus): Entry[] {
    const now = this.now();
    return [...this.active].filter((entry) => entry.api === api && entry.job.status === status && entry.dueAt <= now);
  }

  private finished({ api, olderThanMs, limit }: Sweep, fits: (job: Job) => boolean): Entry[] {
    const cutoff = this.now() - olderThanMs * 1000;
    const old = [...this.entries.values()].filter((entry) => entry.api === api && entry.job.updatedAt <= cutoff);
    return old.filter((entry) => fits(entry.job)).slice(0, limit);
  }
}

function summarize({ job, recordCount, correlationId }: Entry): JobSummary {
  return { id: job.id, attemptCount: job.attemptCount, recordCount, correlationId };
}
