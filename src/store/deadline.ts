import { TimeLimitError } from './errors.js';

type Listener = (reason: Error) => void;

/** A time limit that can also be cut short. It makes an `AbortSignal` only on demand, since those are costly. */
export class Deadline {
  /** Why it ended, once it has. */
  reason: Error | undefined;

  private readonly listeners = new Set<Listener>();
  private controller: AbortController | undefined;
  private detach: (() => void) | undefined;

  private constructor(
    private readonly limitMs: number,
    private readonly endsAt: number,
  ) {}

  /** Call `dispose` when the work is done. */
  static after(ms: number): Deadline {
    const deadline = new Deadline(ms, performance.now() + ms);
    const timer = setTimeout(() => deadline.abort(new TimeLimitError(ms)), ms);
    deadline.detach = () => clearTimeout(timer);
    return deadline;
  }

  /** Runs `work` under a new deadline. */
  static async within<T>(ms: number, work: (deadline: Deadline) => Promise<T>): Promise<T> {
    const deadline = Deadline.after(ms);
    try {
      return await work(deadline);
    } finally {
      deadline.dispose();
    }
  }

  /** A deadline that ends with this one, and that can be ended sooner without ending this one. */
  child(): Deadline {
    const child = new Deadline(this.limitMs, this.endsAt);
    child.detach = this.onAbort((reason) => child.abort(reason));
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

  /** Throws if it has ended, also when a busy event loop has not run its timer yet. */
  check(): void {
    if (!this.reason && this.remainingMs === 0) this.abort(new TimeLimitError(this.limitMs));
    if (this.reason) throw this.reason;
  }

  /** Settles like `promise`, or rejects when the deadline ends first. */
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

  /** Calls `listener` when it ends, at once if it has. Returns a function that forgets the listener. */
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
