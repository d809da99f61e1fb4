import type { Deadline } from '../internal/deadline.js';
import { processWide } from '../internal/process-wide.js';

interface Waiter {
  readonly isAlone: boolean;
  admit(): void;
}

/**
 * A lock that all claims in the process take, whatever their worker or API. Ordinary claims share it. A job that has crashed
 * takes it alone, and while that job waits for it, no later claim gets in.
 *
 * A load may run for hours, so it gives the lock up when it starts. A job that dies with it then counts one crash, and no
 * more, since the jobs that have crashed are run one after another.
 */
class Isolation {
  private running = 0;
  private isHeldAlone = false;
  private readonly waiting = new Set<Waiter>();

  get isBusy(): boolean {
    return this.running > 0;
  }

  /** Waits for the lock, and returns the function that releases it, which may be called twice. It rejects if the deadline ends first. */
  enter(isAlone: boolean, deadline: Deadline): Promise<() => void> {
    return new Promise((resolve, reject) => {
      let hasLeft = false;
      const leave = (): void => {
        if (!hasLeft) this.leave();
        hasLeft = true;
      };
      const waiter = { isAlone, admit: () => resolve(leave) };
      this.waiting.add(waiter);
      deadline.onAbort((reason) => {
        this.waiting.delete(waiter);
        reject(reason);
        this.admitWaiters();
      });
      this.admitWaiters();
    });
  }

  private leave(): void {
    this.running--;
    this.isHeldAlone = false;
    this.admitWaiters();
  }

  private admitWaiters(): void {
    for (const waiter of this.waiting) {
      if (waiter.isAlone ? this.isBusy : this.isHeldAlone) return;
      this.waiting.delete(waiter);
      this.running++;
      this.isHeldAlone = waiter.isAlone;
      waiter.admit();
    }
  }
}

/** The ESM and CommonJS builds may both run jobs in one process, so they share this lock. */
export const isolation: Isolation = processWide('job-isolation', () => new Isolation());
