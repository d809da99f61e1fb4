import type { Deadline } from '../internal/deadline.js';
import { processWide } from '../internal/process-wide.js';

interface Waiter {
  readonly isAlone: boolean;
  admit(): void;
}

/**
 * Lets a job that may have killed a process run with no other job in this one, of any worker or API.
 * While such a job waits, no later one starts.
 */
class Isolation {
  private running = 0;
  private isTaken = false;
  private readonly waiting = new Set<Waiter>();

  get isBusy(): boolean {
    return this.running > 0;
  }

  /** Gives the function to call afterwards. Rejects if the deadline ends first. */
  enter(isAlone: boolean, deadline: Deadline): Promise<() => void> {
    return new Promise((resolve, reject) => {
      const waiter = { isAlone, admit: () => resolve(() => this.leave()) };
      this.waiting.add(waiter);
      deadline.onAbort((reason) => {
        this.waiting.delete(waiter);
        reject(reason);
        this.moveOn();
      });
      this.moveOn();
    });
  }

  private leave(): void {
    this.running--;
    this.isTaken = false;
    this.moveOn();
  }

  private moveOn(): void {
    for (const waiter of this.waiting) {
      if (waiter.isAlone ? this.isBusy : this.isTaken) return;
      this.waiting.delete(waiter);
      this.running++;
      this.isTaken = waiter.isAlone;
      waiter.admit();
    }
  }
}

export const isolation: Isolation = processWide('job-isolation', () => new Isolation());
