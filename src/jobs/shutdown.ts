import { Deadline } from '../internal/deadline.js';
import { TransientError } from '../internal/transient-error.js';

const LAST_QUERY_MS = 1_000;
const LONGEST_WAIT_MS = 86_400_000;

/** Gives a worker its deadlines, and ends them in three stages when it stops: waits, attempts, queries. */
export class Shutdown {
  readonly reason: Error = new TransientError('The worker stopped');
  hasBegun = false;

  private readonly waits = new Set<Deadline>();
  private readonly attempts = new Set<Deadline>();
  private readonly queries = new Set<Deadline>();

  /** Gives `undefined` if the worker stops first. */
  async wait<T>(work: (deadline: Deadline) => T | Promise<T>, ms = LONGEST_WAIT_MS): Promise<T | undefined> {
    return this.hasBegun ? undefined : within(this.waits, ms, work).catch(() => undefined);
  }

  async pause(ms: number): Promise<void> {
    await this.wait((deadline) => new Promise((resolve) => deadline.onAbort(resolve)), ms);
  }

  async attempt<T>(ms: number, work: (deadline: Deadline) => Promise<T>): Promise<T> {
    if (this.hasBegun) throw this.reason;
    return within(this.attempts, ms, work);
  }

  query<T>(ms: number, work: (deadline: Deadline) => Promise<T>): Promise<T> {
    return within(this.queries, ms, work);
  }

  /** Nothing new starts, and what runs may finish. */
  begin(): void {
    this.hasBegun = true;
    this.end(this.waits);
  }

  abort(): void {
    this.end(this.attempts);
    // A claim that is cut off may have committed, and would then count as a crash.
    setTimeout(() => this.end(this.queries), LAST_QUERY_MS).unref();
  }

  private end(running: Set<Deadline>): void {
    for (const deadline of running) deadline.abort(this.reason);
  }
}

async function within<T>(running: Set<Deadline>, ms: number, work: (deadline: Deadline) => T | Promise<T>): Promise<T> {
  const deadline = Deadline.after(ms);
  running.add(deadline);
  try {
    return await work(deadline);
  } finally {
    running.delete(deadline);
    deadline.dispose();
  }
}
