import { TimeLimitError } from './transient-error.js';

type Listener = (reason: Error) => void;

/** A time limit that can also be cut short. */
export interface Deadline {
  /** Why it ended, once it has. */
  readonly reason: Error | undefined;
  readonly remainingMs: number;
  readonly signal: AbortSignal;
  /**
   * A store sets this if the deadline has ended an operation whose connection is still busy. It resolves when the
   * connection is back in the pool, and until then the connection counts toward its principal's share.
   */
  cleanUp?: Promise<unknown> | undefined;
  /** Throws if it has ended, also when a busy event loop has not run its timer yet. */
  check(): void;
  /** Settles like `promise`, or rejects when the deadline ends first. */
  race<T>(promise: PromiseLike<T> | T): Promise<T>;
  /** Calls `listener` when it ends, at once if it has. Returns a function that forgets the listener. */
  onAbort(listener: Listener): () => void;
  abort(reason: Error): void;
  /** Waits for `ms`, or rejects when the deadline ends first. */
  sleep(ms: number): Promise<void>;
  /** A deadline that ends with this one, or after `ms`, and that can be ended sooner without ending this one. */
  child(ms?: number): Deadline;
  /** Frees its timer, or its tie to its parent. */
  dispose(): void;
}

export const Deadline = {
  /** Call `dispose` when the work is done. */
  after: (ms: number): Deadline => countdownOf(ms),

  /** Runs `work` under a new deadline. */
  async within<T>(ms: number, work: (deadline: Deadline) => Promise<T>): Promise<T> {
    const deadline = Deadline.after(ms);
    try {
      return await work(deadline);
    } finally {
      deadline.dispose();
    }
  },
};

function countdownOf(ms: number): Countdown {
  const deadline = new Countdown(ms, performance.now() + ms);
  const timer = setTimeout(() => deadline.abort(new TimeLimitError(ms)), ms);
  deadline.detach = () => clearTimeout(timer);
  return deadline;
}

/** Not exported, since private members would make the types of the ESM and CommonJS builds differ. */
class Countdown implements Deadline {
  reason: Error | undefined;
  detach: (() => void) | undefined;

  private readonly listeners = new Set<Listener>();
  /** Made only on demand, since it is costly. */
  private controller: AbortController | undefined;

  constructor(
    private readonly limitMs: number,
    private readonly endsAt: number,
  ) {}

  child(ms?: number): Deadline {
    const child =
      ms !== undefined && ms < this.remainingMs ? countdownOf(ms) : new Countdown(this.limitMs, this.endsAt);
    const stopTimer = child.detach;
    const forget = this.onAbort((reason) => child.abort(reason));
    child.detach = () => {
      stopTimer?.();
      forget();
    };
    return child;
  }

  get remainingMs(): number {
    return Math.max(0, Math.ceil(this.endsAt - performance.now()));
  }

  get signal(): AbortSignal {
    this.controller ??= new AbortController();
    if (this.reason) this.controller.abort(this.reason);
    return this.controller.signal;
  }

  check(): void {
    if (!this.reason && this.remainingMs === 0) this.abort(new TimeLimitError(this.limitMs));
    if (this.reason) throw this.reason;
  }

  race<T>(promise: PromiseLike<T> | T): Promise<T> {
    return new Promise((resolve, reject) => {
      const forget = this.onAbort(reject);
      Promise.resolve(promise).then(
        (value) => {
          forget();
          resolve(value);
        },
        (error) => {
          forget();
          reject(error);
        },
      );
    });
  }

  sleep(ms: number): Promise<void> {
    let timer: ReturnType<typeof setTimeout> | undefined;
    const wake = (resolve: () => void): void => {
      // A wait beyond the deadline needs no timer, and one of over 24 days would fire at once.
      if (ms < this.remainingMs) timer = setTimeout(resolve, ms);
    };
    return this.race(new Promise<void>(wake)).finally(() => clearTimeout(timer));
  }

  onAbort(listener: Listener): () => void {
    if (this.reason) listener(this.reason);
    else this.listeners.add(listener);
    return () => this.listeners.delete(listener);
  }

  abort(reason: Error): void {
    if (this.reason) return;
    this.reason = reason;
    this.dispose();
    for (const listener of this.listeners) listener(reason);
    this.listeners.clear();
    this.controller?.abort(reason);
  }

  dispose(): void {
    this.detach?.();
  }
}
