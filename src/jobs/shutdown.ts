import { Deadline } from '../internal/deadline.js';
import { TransientError } from '../internal/transient-error.js';

const LAST_QUERY_MS = 1_000;
const LONGEST_WAIT_MS = 86_400_000;

/**
 * Makes all the deadlines of a worker, so that it can end them when the worker stops. It does that in three stages.
 * `begin` ends the waits. After the grace period, `abort` ends the attempts at jobs, and a second later the queries.
 */
export class Shutdown {
  hasBegun = false;
  hasAborted = false;

  private readonly waits = new Set<Deadline>();
  private readonly attempts = new Set<Deadline>();
  private readonly queries = new Set<Deadline>();

  /** Returns `undefined` if the worker stops or the time is up before `work` is done. */
  async wait<T>(work: (deadline: Deadline) => T | Promise<T>, ms = LONGEST_WAIT_MS): Promise<T | undefined> {
    return this.hasBegun ? undefined : within(this.waits, ms, work).catch(() => undefined);
  }

  async pause(ms: number): Promise<void> {
    await this.wait((deadline) => new Promise((resolve) => deadline.onAbort(resolve)), ms);
  }

  attempt<T>(ms: number, work: (deadline: Deadline) => Promise<T>): Promise<T> {
    return within(this.attempts, ms, work);
  }

  query<T>(ms: number, work: (deadline: Deadline) => Promise<T>): Promise<T> {
    return within(this.queries, ms, work);
  }

  /** From now on nothing new starts, but running jobs may finish. */
  begin(): void {
    this.hasBegun = true;
    this.end(this.waits);
  }

  abort(): void {
    this.hasAborted = true;
    this.end(this.attempts);
    // Queries get a little longer, because a claim that is cut off may have committed and would then count as a crash.
    setTimeout(() => this.end(this.queries), LAST_QUERY_MS).unref();
  }

  private end(running: Set<Deadline>): void {
    for (const deadline of running) deadline.abort(new TransientError('The worker stopped'));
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
