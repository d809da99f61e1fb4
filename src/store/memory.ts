import type { Deadline } from '../internal/deadline.js';
import { UsageError } from '../internal/usage-error.js';
import type { JobStore } from './job-store.js';
import type { KeyOutcome, NewKey, StoredKey, Work } from './key-store.js';
import { MemoryJobs } from './memory-jobs.js';
import { MemoryLoads } from './memory-loads.js';
import type { Store } from './store.js';

export interface MemoryTx<Row = unknown> {
  /** Adds rows to `store.rows` if and when the transaction commits. */
  insert(rows: readonly Row[]): void;
}

export interface MemoryStore<Row = unknown> extends Store<MemoryTx<Row>> {
  readonly jobs: JobStore<MemoryTx<Row>>;
  /** These are the rows that have been committed, in order. */
  readonly rows: readonly Row[];
}

/** Makes a store for tests. It keeps everything in memory, so it forgets everything when the process ends. */
export function memoryStore<Row = unknown>(): MemoryStore<Row> {
  const rows: Row[] = [];
  const ledger = new Map<string, { stored: StoredKey; api: string; createdAt: number; namesJob: boolean }>();
  const running = new Set<string>();
  const jobs = new MemoryJobs();
  const loads = new MemoryLoads(jobs);

  /** Runs the work. Its rows are kept only when `commit` is called. */
  async function stage(
    work: Work<MemoryTx<Row>> | undefined,
    deadline: Deadline,
  ): Promise<{ result: string | undefined; commit(): void }> {
    const pending: Row[] = [];
    let isOpen = true;
    const insert = (more: readonly Row[]): void => {
      if (!isOpen) throw new UsageError('tx was used after its transaction had ended');
      for (const row of more) pending.push(row);
    };
    const commit = (): void => {
      for (const row of pending) rows.push(row);
    };
    try {
      deadline.check();
      const result = await deadline.race(work?.({ insert }, deadline));
      deadline.check();
      return { result, commit };
    } finally {
      isOpen = false;
    }
  }

  async function once(
    { api, hash, digest, mark, response }: NewKey,
    work: Work<MemoryTx<Row>> | undefined,
    deadline: Deadline,
    addJob?: () => void,
  ): Promise<KeyOutcome> {
    const known = ledger.get(hash)?.stored;
    if (known) return known;
    if (running.has(hash)) return 'in_progress';
    running.add(hash);
    try {
      const { result, commit } = await stage(work, deadline);
      const stored = { digest, mark, response, result: addJob ? undefined : result };
      addJob?.();
      ledger.set(hash, { stored, api, createdAt: jobs.now(), namesJob: addJob !== undefined });
      commit();
      return stored;
    } finally {
      running.delete(hash);
    }
  }

  return {
    rows,
    once: (key, work, deadline) => once(key, work, deadline),
    async transact(work, deadline) {
      const { result, commit } = await stage(work, deadline);
      commit();
      return result;
    },
    dryRun: async (work, deadline) => (await stage(work, deadline)).result,
    findKey: async (hash) => ledger.get(hash)?.stored,
    async pruneKeys({ api, olderThanMs, limit }) {
      const cutoff = jobs.now() - olderThanMs * 1000;
      const old = [...ledger].filter(([, key]) => key.api === api && key.createdAt <= cutoff && !key.namesJob);
      for (const [hash] of old.slice(0, limit)) ledger.delete(hash);
      return { count: Math.min(old.length, limit) };
    },

    jobs: {
      loads: {
        addPart: async (part, limits) => (ledger.has(part.keyHash) ? undefined : loads.addPart(part, limits)),
        submitLoad: (job, contents, limits, deadline) =>
          once(job.key, undefined, deadline, () =>
            jobs.add(job, loads.take(job.key.api, job.key.hash, contents, limits)),
          ),
        openLoad: (_tx, jobId, _partIds, deadline) => loads.open(jobId, deadline),
        expireLoads: async (sweep) => ({ count: loads.expire(sweep) }),
      },
      submitJob: (job, deadline) => once(job.key, job.check, deadline, () => jobs.add(job)),
      findJob: async (job) => jobs.find(job)?.job,
      findResult: async (job) => jobs.find(job)?.result,
      findFirstInLine: async (job) => jobs.firstInLine(job),
      listJobs: async (query) => jobs.list(query),
      cancelJob: async (job) => jobs.cancel(job),
      pollJobs: async (request) => jobs.poll(request),
      async claimJobs(request) {
        const hold = jobs.claim(request);
        if (!hold) return undefined;
        return {
          jobs: [hold.job],
          async complete(work, deadline) {
            const { result, commit } = await stage(work, deadline);
            const isHeld = hold.succeed(result);
            if (isHeld) commit();
            return isHeld;
          },
          release: async (verdict) => hold.release(verdict),
        };
      },
      leaseRecovery: async ({ holder, ms }) => jobs.leaseRecovery(holder, ms),
      requeueJobs: async (request) => jobs.requeue(request),
      async pruneJobs(sweep) {
        const hashes = jobs.prune(sweep);
        for (const hash of hashes) ledger.delete(hash);
        return { count: hashes.length };
      },
      queueStats: async (api) => jobs.stats(api),
    },
  };
}
