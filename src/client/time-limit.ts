/** A signal that aborts when time is up or its parent aborts. Call `end` when the work is over. */
export class TimeLimit {
  private readonly controller = new AbortController();
  private readonly endsAt: number;
  private readonly timer: ReturnType<typeof setTimeout>;
  private readonly follow = (): void => this.controller.abort(this.parent?.reason);

  constructor(
    readonly ms: number,
    readonly parent?: AbortSignal,
  ) {
    this.endsAt = performance.now() + ms;
    this.timer = setTimeout(() => this.controller.abort(new DOMException('Time is up', 'TimeoutError')), ms);
    if (parent?.aborted) this.follow();
    else parent?.addEventListener('abort', this.follow);
  }

  get signal(): AbortSignal {
    return this.controller.signal;
  }

  get remainingMs(): number {
    return this.endsAt - performance.now();
  }

  /** Rejects on abort, also where the work itself ignores the signal. */
  race<T>(work: () => T | Promise<T>): Promise<T> {
    const { signal } = this;
    let stop = (): void => {};
    return new Promise<T>((resolve, reject) => {
      signal.throwIfAborted();
      stop = () => reject(signal.reason);
      signal.addEventListener('abort', stop);
      Promise.resolve(work()).then(resolve, reject);
    }).finally(() => signal.removeEventListener('abort', stop));
  }

  /** Resolves early on abort. */
  async sleep(ms: number): Promise<void> {
    let timer: ReturnType<typeof setTimeout> | undefined;
    const wake = (resolve: () => void): void => {
      if (ms < this.remainingMs) timer = setTimeout(resolve, ms);
    };
    await this.race(() => new Promise<void>(wake)).catch(() => clearTimeout(timer));
  }

  end(): void {
    clearTimeout(this.timer);
    this.parent?.removeEventListener('abort', this.follow);
  }
}
