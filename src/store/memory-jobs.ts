import type { ClaimedJob, ClaimRequest, JobSummary, PollRequest, QueueState, Verdict } from './job-queue.js';
import { isActive, type JobStatus } from './job-status.js';
import type {
  Job,
  JobQuery,
  JobRef,
  JobScope,
  NewJob,
  QueueStats,
  RequeueOutcome,
  RequeueRequest,
} from './job-store.js';
import type { Sweep } from './key-store.js';
import { type Entry, MemoryLines, type MemoryLoad } from './memory-lines.js';

/** A claim on one job. */
export interface Hold {
  readonly job: ClaimedJob;
  succeed(result: string | undefined): boolean;
  release(verdict: Verdict): boolean;
}

/** The jobs of the memory store. Every method is synchronous, and so atomic. */
export class MemoryJobs {
  private readonly entries = new Map<string, Entry>();
  private readonly lines = new MemoryLines();
  /** For each principal's hash, when the newest of its jobs that have succeeded was submitted. A prune leaves this. */
  private readonly newestSuccess = new Map<string, number>();
  private recovery = { holder: '', endsAt: 0 };
  private lastTime = 0;

  /** Returns the time in microseconds, and never the same time twice. */
  now(): number {
    this.lastTime = Math.max(this.lastTime + 1, Date.now() * 1000);
    return this.lastTime;
  }

  add(job: NewJob<never>, load?: MemoryLoad): void {
    const { id, key, owner, principal, context, payload, recordCount, correlationId, skipsInvalid, result } = job;
    const now = this.now();
    const entry: Entry = {
      api: key.api,
      principalHash: owner,
      keyHash: key.hash,
      load,
      result,
      dueAt: now,
      failures: 0,
      failingSince: undefined,
      job: {
        id,
        principal,
        recordCount: load?.parts.reduce((sum, part) => sum + part.recordCount, 0) ?? recordCount,
        correlationId,
        skipsInvalid,
        createdAt: now,
        updatedAt: now,
        status: 'PENDING',
        attemptCount: 0,
        crashCount: 0,
        failureCode: undefined,
        failure: undefined,
      },
      input: { principal, context, payload: new TextDecoder().decode(payload) },
    };
    this.entries.set(id, entry);
    this.lines.update(entry, undefined);
  }

  find(ref: JobRef): Entry | undefined {
    const entry = this.entries.get(ref.id);
    return entry && isWithin(ref, entry) ? entry : undefined;
  }

  get(id: string): Entry | undefined {
    return this.entries.get(id);
  }

  firstInLine(ref: JobRef): { job: Job; isDue: boolean } | undefined {
    const first = this.lines.first(this.find(ref)?.principalHash ?? '');
    return first && { job: first.job, isDue: first.job.status === 'PENDING' && first.dueAt <= this.now() };
  }

  list(query: JobQuery): Job[] {
    const { status, before, limit } = query;
    const fits = (job: Job): boolean =>
      (!status || job.status === status) && (!before || job.createdAt < before.createdAt);
    const jobs = this.within(query).map((entry) => entry.job);
    return jobs.filter(fits).reverse().slice(0, limit);
  }

  cancel(ref: JobRef & { updatedAt?: number }): { job: Job; changed: boolean } | undefined {
    const entry = this.find(ref);
    if (!entry) return undefined;
    const changed = isActive(entry.job.status) && (ref.updatedAt ?? entry.job.updatedAt) === entry.job.updatedAt;
    if (changed) this.move(entry, 'CANCELLED');
    return { job: entry.job, changed };
  }

  poll({ api, isOrdered, maxCrashes, exhaustedCode }: PollRequest): QueueState {
    const now = this.now();
    const overdue = this.lines.running(api).filter((entry) => entry.dueAt <= now);
    const recovered = overdue.map((entry) => {
      const crashCount = entry.job.crashCount + 1;
      const status = crashCount < maxCrashes ? 'PENDING' : 'FAILED';
      this.move(entry, status, { crashCount, failureCode: status === 'FAILED' ? exhaustedCode : undefined });
      return { ...summarize(entry.job), status } as const;
    });
    const crashedJobId = this.nextDue(api, isOrdered, true)?.job.id;
    return { due: this.nextDue(api, isOrdered, false) !== undefined, crashedJobId, recovered };
  }

  claim({ api, isOrdered, jobId, exceptOwners = [], exceptLoads, isAlone, timeoutMs }: ClaimRequest): Hold | undefined {
    const isLeftOut = ({ principalHash, load }: Entry): boolean =>
      exceptOwners.includes(principalHash) || (exceptLoads === true && load !== undefined);
    const entry = jobId ? this.find({ api, id: jobId }) : this.nextDue(api, isOrdered, false, isLeftOut);
    if (entry?.job.status !== 'PENDING' || (entry.job.crashCount > 0 && !isAlone)) return undefined;
    if (exceptOwners.includes(entry.principalHash)) return undefined;
    if (isOrdered && this.lines.first(entry.principalHash) !== entry) return undefined;
    return this.hold(entry, this.claimEnd(timeoutMs));
  }

  /** The extra second lets a live worker time its own job out first, so that a slow job is not counted as a crash. */
  claimEnd(timeoutMs: number): number {
    return this.now() + (timeoutMs + 1000) * 1000;
  }

  leaseRecovery(holder: string, ms: number): boolean {
    const isFree = this.recovery.holder === holder || this.recovery.endsAt <= this.now();
    if (isFree) this.recovery = { holder, endsAt: this.now() + ms * 1000 };
    return isFree;
  }

  requeue({ api, jobId, after, limit, evenIfOvertaken }: RequeueRequest): RequeueOutcome[] {
    const isWanted = ({ job }: Entry): boolean =>
      job.status === 'FAILED' && (jobId ?? job.id) === job.id && job.createdAt > (after?.createdAt ?? 0);
    const failed = this.within({ api }).filter(isWanted).slice(0, limit);
    return failed.map((entry) => {
      const { id, createdAt, correlationId } = entry.job;
      const isOvertaken = !evenIfOvertaken && this.isOvertaken(entry);
      if (!isOvertaken) {
        Object.assign(entry, { failures: 0, failingSince: undefined });
        this.move(entry, 'PENDING', { crashCount: 0, failureCode: undefined });
      }
      return { id, createdAt, correlationId, isOvertaken };
    });
  }

  /** Returns the hashes of the removed jobs' keys. */
  prune({ api, olderThanMs, limit, failed }: Sweep & { failed?: boolean }): string[] {
    const cutoff = this.now() - olderThanMs * 1000;
    const mayGo = ({ job }: Entry): boolean =>
      job.updatedAt <= cutoff && (job.status === 'FAILED' ? failed === true : !isActive(job.status));
    const finished = this.within({ api }).filter(mayGo).slice(0, limit);
    for (const entry of finished) this.entries.delete(entry.job.id);
    return finished.map((entry) => entry.keyHash);
  }

  stats(api: string): QueueStats {
    const jobs = this.within({ api }).map((entry) => entry.job);
    const count = (status: JobStatus): number => jobs.filter((job) => job.status === status).length;
    const oldest = jobs.find((job) => job.status === 'PENDING');
    const oldestPendingMs = oldest ? (this.now() - oldest.createdAt) / 1000 : 0;
    return { pending: count('PENDING'), running: count('RUNNING'), failed: count('FAILED'), oldestPendingMs };
  }

  private hold(entry: Entry, until: number): Hold {
    this.move(entry, 'RUNNING', { attemptCount: entry.job.attemptCount + 1 });
    entry.dueAt = until;
    const { job: held, input, result, failures, failingSince } = entry;
    const ifHeld = (change: () => void): boolean => {
      if (entry.job !== held) return false;
      change();
      return true;
    };
    const failingForMs = failingSince === undefined ? 0 : (this.now() - failingSince) / 1000;
    const progress = { skipsInvalid: held.skipsInvalid, result, failures, failingForMs };
    return {
      job: { ...summarize(held), ...(input as NonNullable<Entry['input']>), ...progress },
      succeed: (ownResult) =>
        ifHeld(() => {
          entry.result = ownResult;
          this.newestSuccess.set(
            entry.principalHash,
            Math.max(held.createdAt, this.newestSuccess.get(entry.principalHash) ?? 0),
          );
          this.move(entry, 'SUCCEEDED');
        }),
      release: (verdict) => ifHeld(() => this.settle(entry, verdict)),
    };
  }

  private settle(entry: Entry, verdict: Verdict): void {
    if (verdict.kind === 'fail') {
      this.move(entry, 'FAILED', { failureCode: verdict.failureCode, failure: verdict.failure });
    } else if (verdict.kind === 'hand_back') {
      this.move(entry, 'PENDING', { attemptCount: entry.job.attemptCount - 1 });
    } else {
      this.move(entry, 'PENDING', { failure: verdict.failure });
      entry.failures++;
      entry.failingSince ??= this.now();
      entry.dueAt = this.now() + verdict.delayMs * 1000;
    }
  }

  private move(entry: Entry, status: JobStatus, changes: Partial<Job> = {}): void {
    const was = entry.job.status;
    const isFinal = status === 'SUCCEEDED' || status === 'CANCELLED';
    const erased = isFinal && { principal: undefined, failure: undefined };
    entry.job = { ...entry.job, ...changes, ...erased, status, updatedAt: this.now() };
    entry.dueAt = entry.job.createdAt;
    if (isFinal) Object.assign(entry, { input: undefined, load: undefined });
    this.lines.update(entry, was);
  }

  private nextDue(
    api: string,
    isOrdered: boolean,
    hasCrashed: boolean,
    isLeftOut?: (entry: Entry) => boolean,
  ): Entry | undefined {
    const now = this.now();
    const fits = (entry: Entry): boolean =>
      entry.dueAt <= now && hasCrashed === entry.job.crashCount > 0 && !isLeftOut?.(entry);
    return this.lines.next(api, isOrdered, fits);
  }

  within(scope: JobScope): Entry[] {
    return [...this.entries.values()].filter((entry) => isWithin(scope, entry));
  }

  private isOvertaken({ api, principalHash, job }: Entry): boolean {
    const isLater = (other: Entry): boolean =>
      other.principalHash === principalHash && other.job.createdAt > job.createdAt;
    return (this.newestSuccess.get(principalHash) ?? 0) > job.createdAt || this.lines.running(api).some(isLater);
  }
}

function isWithin(scope: JobScope, { api, principalHash }: Entry): boolean {
  return 'owner' in scope ? principalHash === scope.owner : api === scope.api;
}

function summarize({ id, attemptCount, recordCount, correlationId }: Job): JobSummary {
  return { id, attemptCount, recordCount, correlationId };
}
