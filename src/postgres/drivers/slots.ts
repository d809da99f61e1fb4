import type { Deadline } from '../../internal/deadline.js';
import { NoFreeSlotError } from '../../store/errors.js';

/** A counting semaphore that serves waiters in order. */
export class Slots {
  private readonly waiting = new Set<() => void>();

  constructor(private free: number) {}

  /** Gives up halfway to the deadline, so that a claim never starts without the time to finish. */
  async take(deadline: Deadline): Promise<void> {
    if (this.free > 0) return void this.free--;
    let timer: NodeJS.Timeout | undefined;
    await new Promise<void>((resolve, reject) => {
      const giveUp = (reason: Error): unknown => this.waiting.delete(resolve) && reject(reason);
      this.waiting.add(resolve);
      timer = setTimeout(() => giveUp(new NoFreeSlotError('All job slots are taken')), deadline.remainingMs / 2);
      deadline.onAbort(giveUp);
    }).finally(() => clearTimeout(timer));
  }

  give(): void {
    const [next] = this.waiting;
    if (!next) return void this.free++;
    this.waiting.delete(next);
    next();
  }
}
