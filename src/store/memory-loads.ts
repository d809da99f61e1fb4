import type { Deadline } from '../internal/deadline.js';
import { EtlProblem } from '../problems/problem.js';
import { isActive } from './job-status.js';
import type { Job } from './job-store.js';
import type { Sweep } from './key-store.js';
import type { LoadContents, LoadLimits, NewPart, Part, ReadPart } from './load-store.js';
import type { MemoryJobs } from './memory-jobs.js';
import type { Entry, MemoryLoad } from './memory-lines.js';

/** A load that has no job yet. */
interface Upload {
  readonly api: string;
  readonly owner: string;
  readonly parts: Map<string, MemoryLoad['parts'][number]>;
  lastPartAt: number;
}

/** An attempt at a snapshot. */
interface Snapshot {
  readonly entry: Entry;
  /** The entry's `job` when the attempt began. Any change of the job replaces that object, and so ends the attempt. */
  readonly held: Job;
  /** The `createdAt` of the principal's newest snapshot that had succeeded before this attempt, or 0. */
  readonly newestSuccess: number;
}

const isOpen = (snapshot?: Snapshot): boolean =>
  snapshot?.held.status === 'RUNNING' && snapshot.entry.job === snapshot.held;

const LOCK_POLL_MS = 5;

/** The loads of the memory store. At its submission, a load's parts move into its job's entry, and are erased there. */
export class MemoryLoads {
  /** These are found by the hashes of their keys. */
  private readonly uploads = new Map<string, Upload>();
  /** For each principal's hash, this is the snapshot that was opened last. */
  private readonly lastSnapshots = new Map<string, Snapshot>();

  constructor(private readonly jobs: MemoryJobs) {}

  addPart({ api, owner, keyHash, id, payload, recordCount, notes }: NewPart, limits: LoadLimits): void {
    this.expire({ api, olderThanMs: limits.maxIdleMs, limit: Infinity });
    const upload = this.uploads.get(keyHash) ?? { api, owner, parts: new Map(), lastPartAt: 0 };
    if (!upload.parts.has(id)) {
      if (this.bytesOf(owner) + payload.length > limits.maxBytes) throw new EtlProblem('etl_load_too_large');
      upload.parts.set(id, { payload: new TextDecoder().decode(payload), recordCount, notes, bytes: payload.length });
    }
    upload.lastPartAt = Date.now();
    this.uploads.set(keyHash, upload);
  }

  /** Takes the listed parts for a job. */
  take(api: string, keyHash: string, { partIds, isSnapshot }: LoadContents, limits: LoadLimits): MemoryLoad {
    this.expire({ api, olderThanMs: limits.maxIdleMs, limit: Infinity });
    const parts = partIds.map((id) => this.uploads.get(keyHash)?.parts.get(id));
    if (!parts.every((part) => part !== undefined)) throw new EtlProblem('etl_load_part_not_found');
    this.uploads.delete(keyHash);
    return { parts, isSnapshot };
  }

  async open(jobId: string, deadline: Deadline): Promise<ReadPart | 'superseded'> {
    const entry = this.jobs.get(jobId) as Entry;
    const { job: held, load, principalHash } = entry;
    if (load?.isSnapshot) {
      const last = (): Snapshot | undefined => this.lastSnapshots.get(principalHash);
      while (isOpen(last())) await deadline.sleep(LOCK_POLL_MS);
      const { entry: before, newestSuccess: known = 0 } = last() ?? {};
      const newestSuccess = Math.max(known, before?.job.status === 'SUCCEEDED' ? before.job.createdAt : 0);
      if (newestSuccess > held.createdAt) return 'superseded';
      this.lastSnapshots.set(principalHash, { entry, held, newestSuccess });
    }
    return async (position, { remainingMs }) => {
      if (entry.job !== held) return undefined;
      entry.dueAt = this.jobs.claimEnd(remainingMs);
      const { payload, recordCount, notes } = (load as MemoryLoad).parts[position] as Part;
      return { payload, recordCount, notes };
    };
  }

  expire({ api, olderThanMs, limit }: Sweep): number {
    const cutoff = Date.now() - olderThanMs;
    const old = [...this.uploads].filter(([, upload]) => upload.api === api && upload.lastPartAt <= cutoff);
    for (const [keyHash] of old.slice(0, limit)) this.uploads.delete(keyHash);
    return Math.min(old.length, limit);
  }

  private bytesOf(owner: string): number {
    const parts = new Set([
      ...[...this.uploads.values()].flatMap((upload) => (upload.owner === owner ? [...upload.parts.values()] : [])),
      ...this.jobs.within({ owner }).flatMap(({ job, load }) => (isActive(job.status) && load?.parts) || []),
    ]);
    return [...parts].reduce((sum, { bytes }) => sum + bytes, 0);
  }
}
