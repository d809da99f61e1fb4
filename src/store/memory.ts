import type { Deadline } from '../internal/deadline.js';
import { UsageError } from '../internal/usage-error.js';
import { MemoryJobs } from './memory-jobs.js';
import type { NewKey, Store, Work, WriteOutcome } from './store.js';

export interface MemoryTx<Row = unknown> {
  /** Adds rows to `store.rows` if and when the transaction commits. */
  insert(rows: readonly Row[]): void;
}

export interface MemoryStore<Row = unknown> extends Store<MemoryTx<Row>> {
  /** The committed rows, in order. */
  readonly rows: readonly Row[];
}

/** A store for tests. Everything in it ends with the process. */
export function memoryStore<Row = unknown>(): MemoryStore<Row> {
  const rows: Row[] = [];
  const ledger = new Map<string, NewKey & { createdAt: number; namesJob: boolean }>();
  const running = new Set<string>();
  const jobs = new MemoryJobs();

  /** Runs the work, then keeps its rows if `mayCommit`, in the same tick, says so. */
  async function transact(
    work: Work<MemoryTx<Row>> | undefined,
    deadline: Deadline,
    mayCommit: () => boolean,
  ): Promise<boolean> {
    const pending: Row[] = [];
    let isOpen = true;
    const insert = (more: readonly Row[]): void => {
      if (!isOpen) throw new UsageError('tx was used after its transaction had ended');
      for (const row of more) pending.push(row);
    };
    try {
      deadline.check();
      await deadline.race(work?.({ insert }, deadline));
      deadline.check();
    } finally {
      isOpen = false;
    }
    if (!mayCommit()) return false;
    for (const row of pending) rows.push(row);
    return true;
  }

  async function once(
    key: NewKey,
    work: Work<MemoryTx<Row>> | undefined,
    deadline: Deadline,
    addJob?: () => void,
  ): Promise<WriteOutcome> {
    const stored = ledger.get(key.hash);
    if (stored) return { digest: stored.digest, response: stored.response };
    if (running.has(key.hash)) return 'in_progress';
    running.add(key.hash);
    try {
      await transact(work, deadline, () => {
        ledger.set(key.hash, { ...key, createdAt: jobs.now(), namesJob: addJob !== undefined });
        addJob?.();
        return true;
      });
      return 'committed';
    } finally {
      running.delete(key.hash);
    }
  }

  return {
    rows,
    async write({ key, work }, deadline) {
      if (key) return once(key, work, deadline);
      await transact(work, deadline, () => true);
      return 'committed';
    },
    async findKey(hash) {
      const stored = ledger.get(hash);
      return stored && { digest: stored.digest, response: stored.response };
    },
    submitJob: (job, deadline) => once(job.key, job.check, deadline, () => jobs.add(job)),
    findJob: async (job) => jobs.find(job),
    listJobs: async (query) => jobs.list(query),
    cancelJob: async (job) => jobs.cancel(job),
    pollJobs: async (api) => jobs.poll(api),
    async claimJobs(request) {
      const hold = jobs.claim(request);
      return (
        hold && {
          jobs: [hold.job],
          complete: (work, deadline) => transact(work, deadline, hold.succeed),
          release: async (verdict) => hold.release(verdict),
        }
      );
    },
    requeueJobs: async (sweep) => jobs.requeue(sweep),
    async prune(sweep) {
      const cutoff = jobs.now() - sweep.olderThanMs * 1000;
      const old = [...ledger.values()].filter((key) => key.api === sweep.api && key.createdAt <= cutoff);
      const keys = old.flatMap((key) => (key.namesJob ? [] : [key.hash])).slice(0, sweep.limit);
      const jobKeys = jobs.prune(sweep);
      for (const hash of [...keys, ...jobKeys]) ledger.delete(hash);
      return { keys: keys.length, jobs: jobKeys.length };
    },
    queueStats: async (api) => jobs.stats(api),
  };
}
