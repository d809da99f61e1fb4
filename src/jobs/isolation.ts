import { processWide } from '../internal/process-wide.js';

/**
 * Lets a job that may have killed a process run with no other job in this one, of any worker or API.
 * While such a job waits, no ordinary one starts.
 */
class Isolation {
  private running = 0;
  private isTaken = false;
  private readonly wanting = new Set<object>();
  private readonly listeners = new Set<() => void>();

  /** Call `leave` if it gives `true`. */
  tryEnter(alone: boolean): boolean {
    if (alone ? this.running > 0 : this.isTaken || this.wanting.size > 0) return false;
    this.running++;
    this.isTaken = alone;
    return true;
  }

  leave(): void {
    this.isTaken = false;
    if (--this.running === 0) this.notify();
  }

  /** Says whether `asker` has a job that waits to run alone. */
  want(asker: object, wants: boolean): void {
    if (wants) this.wanting.add(asker);
    else if (this.wanting.delete(asker)) this.notify();
  }

  /** Resolves when `tryEnter` may give another answer, or after `ms`. */
  changed(ms: number): Promise<void> {
    return new Promise((resolve) => {
      const done = (): void => {
        clearTimeout(timer);
        this.listeners.delete(done);
        resolve();
      };
      const timer = setTimeout(done, ms);
      this.listeners.add(done);
    });
  }

  private notify(): void {
    for (const listener of [...this.listeners]) listener();
  }
}

export const isolation: Isolation = processWide('isolation', () => new Isolation());
