import type { ClaimedJob } from './job-queue.js';
import { isActive, type JobStatus } from './job-status.js';
import type { Job } from './job-store.js';

/** A job of the memory store. */
export interface Entry {
  readonly api: string;
  readonly owner: string;
  readonly keyHash: string;
  /** Replaced with every change, so a claim holds while this is the object that it made. */
  job: Job;
  input: Pick<ClaimedJob, 'principal' | 'context' | 'payload'> | undefined;
  result: string | undefined;
  /** When a PENDING job may run, or a RUNNING one loses its claim. */
  dueAt: number;
  failures: number;
  failingSince: number | undefined;
}

interface Line {
  readonly api: string;
  readonly running: Set<Entry>;
  /** Oldest first. */
  readonly pending: Entry[];
}

/** The active jobs of each principal, with the principal that has waited longest first. */
export class MemoryLines {
  private readonly lines = new Map<string, Line>();

  /** Call it after each change of a job's status. */
  update(entry: Entry, was: JobStatus | undefined): void {
    const { api, owner, job } = entry;
    const line: Line = this.lines.get(owner) ?? { api, running: new Set(), pending: [] };
    const { running, pending } = line;
    if (was === 'PENDING') pending.splice(pending.indexOf(entry), 1);
    running.delete(entry);
    if (job.status === 'RUNNING') running.add(entry);
    else if (isActive(job.status)) {
      pending.splice(pending.findLastIndex((other) => other.job.createdAt < job.createdAt) + 1, 0, entry);
    }

    const isEmpty = running.size + pending.length === 0;
    if (isEmpty || was === 'RUNNING' || job.status === 'RUNNING') this.lines.delete(owner);
    if (!isEmpty) this.lines.set(owner, line);
  }

  first(owner: string): Entry | undefined {
    const { running = [], pending = [] } = this.lines.get(owner) ?? {};
    return [...running][0] ?? pending[0];
  }

  running(api: string): Entry[] {
    return [...this.lines.values()].flatMap((line) => (line.api === api ? [...line.running] : []));
  }

  /** The next job in turn that fits, among those that no other holds up. */
  next(api: string, isOrdered: boolean, fits: (entry: Entry) => boolean): Entry | undefined {
    for (const line of this.lines.values()) {
      if (line.api !== api || (isOrdered && line.running.size > 0)) continue;
      const entry = (isOrdered ? line.pending.slice(0, 1) : line.pending).find(fits);
      if (entry) return entry;
    }
    return undefined;
  }
}
