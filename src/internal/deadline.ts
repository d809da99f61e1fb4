import { TimeLimitError } from './transient-error.js';

type Listener = (reason: Error) => void;

/** A time limit that can also be cut short. Every operation of a store gets one, and must settle when it ends. */
export interface Deadline {
  /** This says why the deadline ended, and is `undefined` until then. */
  readonly reason: Error | undefined;
  readonly remainingMs: number;
  /** This signal aborts when the deadline ends. */
  readonly signal: AbortSignal;
  /**
   * A store sets this if the deadline has ended an operation whose connection is still busy. It resolves when the
   * connection is back in the pool, and until then the connection counts toward its principal's share.
   */
  cleanUp?: Promise<unknown> | undefined;
  /** Throws `reason` if the deadline has ended, even if a busy event loop has not run its timer yet. */
  check(): void;
  /** Settles like `promise`, or rejects when the deadline ends first. */
  race<T>(promise: PromiseLike<T> | T): Promise<T>;
  /**
   * Calls `listener` when the deadline ends, or at once if it has ended. Returns a function that removes the listener.
   */
  onAbort(listener: Listener): () => void;
  /** Starts the time limit again, unless it has ended. A child without a shorter limit shares it with its parent. */
  renew(): void;
  /** Ends the deadline now. */
  abort(reason: Error): void;
  /** Waits for `ms`, or rejects when the deadline ends first. */
  sleep(ms: number): Promise<void>;
  /** Makes a deadline that ends with this one, or after `ms` if that is sooner. Aborting it does not end this one. */
  child(ms?: number): Deadline;
  /** Stops the timer, and detaches a child from its parent. Call it when the work is done. */
  dispose(): void;
}

export const Deadline = {
  /** Makes a deadline that ends after `ms`. Call its `dispose` when the work is done. */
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

interface TimeLimit {
  readonly ms: number;
  readonly timer: ReturnType<typeof setTimeout>;
  endsAt: number;
}

function countdownOf(ms: number): Countdown {
  const timer = setTimeout(() => deadline.abort(new TimeLimitError(ms)), ms);
  const deadline: Countdown = new Countdown({ ms, endsAt: performance.now() + ms, timer }, true);
  return deadline;
}

/** The class is not exported, since its private members would make the types of the ESM and CommonJS builds differ. */
class Countdown implements Deadline {
  reason: Error | undefined;

  private leaveParent: (() => void) | undefined;
  /** There are seldom more than two, and a Set would rebuild its table each time that it became empty. */
  private readonly listeners: Listener[] = [];
  /** This is made only when `signal` is read, since that is slow. */
  private controller: AbortController | undefined;

  constructor(
    private readonly limit: TimeLimit,
    private readonly ownsLimit: boolean,
  ) {}

  child(ms?: number): Deadline {
    const child = ms !== undefined && ms < this.remainingMs ? countdownOf(ms) : new Countdown(this.limit, false);
    child.leaveParent = this.onAbort((reason) => child.abort(reason));
    return child;
  }

  get remainingMs(): number {
    return Math.max(0, Math.ceil(this.limit.endsAt - performance.now()));
  }

  get signal(): AbortSignal {
    this.controller ??= new AbortController();
    if (this.reason) this.controller.abort(this.reason);
    return this.controller.signal;
  }

  check(): void {
    if (!this.reason && this.remainingMs === 0) this.abort(new TimeLimitError(this.limit.ms));
    if (this.reason) throw this.reason;
  }

  renew(): void {
    if (this.reason) return;
    this.limit.endsAt = performance.now() + this.limit.ms;
    this.limit.timer.refresh();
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
    else this.listeners.push(listener);
    return () => {
      const at = this.listeners.lastIndexOf(listener);
      // Unlike `pop`, `splice` makes an array of what it removes.
      if (at === this.listeners.length - 1) this.listeners.pop();
      else if (at >= 0) this.listeners.splice(at, 1);
    };
  }

  abort(reason: Error): void {
    if (this.reason) return;
    this.reason = reason;
    this.dispose();
    // A listener may remove others, which must then not be called.
    while (this.listeners.length > 0) this.listeners.shift()?.(reason);
    this.controller?.abort(reason);
  }

  dispose(): void {
    if (this.ownsLimit) clearTimeout(this.limit.timer);
    this.leaveParent?.();
  }
}
