import type { ClaimedJob } from './job-queue.js';
import { isActive, type JobStatus } from './job-status.js';
import type { Job } from './job-store.js';
import type { Part } from './load-store.js';

/** What the job of a load has beside its payload. */
export interface MemoryLoad {
  readonly parts: readonly (Part & { readonly bytes: number })[];
  readonly isSnapshot: boolean;
}

/** A job of the memory store. */
export interface Entry {
  readonly api: string;
  readonly principalHash: string;
  readonly keyHash: string;
  /** Every change replaces this object. So a claim still holds if this is the object that the claim put here. */
  job: Job;
  input: Pick<ClaimedJob, 'principal' | 'context' | 'payload'> | undefined;
  load: MemoryLoad | undefined;
  result: string | undefined;
  /** When a PENDING job may run, or a RUNNING one loses its claim. */
  dueAt: number;
  failures: number;
  failingSince: number | undefined;
}

interface Line {
  readonly api: string;
  readonly running: Set<Entry>;
  /** The oldest comes first. */
  readonly pending: Entry[];
}

/** The RUNNING and PENDING jobs of each principal. The order of the map is the order in which the lines are served. */
export class MemoryLines {
  private readonly lines = new Map<string, Line>();

  /** Call it after each change of a job's status. */
  update(entry: Entry, was: JobStatus | undefined): void {
    const { api, principalHash, job } = entry;
    const line: Line = this.lines.get(principalHash) ?? { api, running: new Set(), pending: [] };
    const { running, pending } = line;
    if (was === 'PENDING') pending.splice(pending.indexOf(entry), 1);
    running.delete(entry);
    if (job.status === 'RUNNING') running.add(entry);
    else if (isActive(job.status)) {
      pending.splice(pending.findLastIndex((other) => other.job.createdAt < job.createdAt) + 1, 0, entry);
    }

    const isEmpty = running.size + pending.length === 0;
    // Deleting a line and setting it again moves it to the back.
    if (isEmpty || was === 'RUNNING' || job.status === 'RUNNING') this.lines.delete(principalHash);
    if (!isEmpty) this.lines.set(principalHash, line);
  }

  first(principalHash: string): Entry | undefined {
    const { running = [], pending = [] } = this.lines.get(principalHash) ?? {};
    return [...running][0] ?? pending[0];
  }

  running(api: string): Entry[] {
    return [...this.lines.values()].flatMap((line) => (line.api === api ? [...line.running] : []));
  }

  /** Returns the first job that fits and is not held up by another, from the line that has waited longest. */
  next(api: string, isOrdered: boolean, fits: (entry: Entry) => boolean): Entry | undefined {
    for (const line of this.lines.values()) {
      if (line.api !== api || (isOrdered && line.running.size > 0)) continue;
      const entry = (isOrdered ? line.pending.slice(0, 1) : line.pending).find(fits);
      if (entry) return entry;
    }
    return undefined;
  }
}
