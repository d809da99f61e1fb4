// Shares out something scarce, such as connections or bytes of memory, so that no holder can take all of it.
// There are two rules:
//
// 1. A holder that has nothing may take whatever is free. Any other must leave free a quarter of what it already has.
//    So one holder gets 80% at most, and busy holders together always leave something for a newcomer.
// 2. What comes free goes to the waiting holder that has the least. Holders that have the same take it in rotation.
import { BusyMap } from './busy-map.js';
import type { Deadline } from './deadline.js';

/** The permission to use an amount. Release it exactly once. */
export interface Slot {
  /** Corrects the amount, without waiting. A holder is never counted for more than the largest share. */
  resize(amount: number): void;
  release(): void;
}

interface Waiter {
  readonly amount: number;
  readonly since: number;
  admit(slot: Slot): void;
  refuse(reason: Error): void;
}

/** What one holder has and waits for. */
export interface Share {
  readonly holder: unknown;
  slotCount: number;
  /** The amounts of its slots, added up. */
  held: number;
  readonly waiters: Waiter[];
}

export class Limiter {
  protected readonly shares = new BusyMap<unknown, Share>();
  /** The shares that have waiters. The one that was served longest ago is first. */
  protected readonly waiting = new BusyMap<Share, Share>();
  /** The most that rule 1 lets one holder have. */
  protected readonly largestShare: number;
  /** This is below zero if slots have grown, or if a newcomer needed more than was left. */
  protected free: number;
  protected slotCount = 0;
  protected waiterCount = 0;

  constructor(protected readonly capacity: number) {
    this.free = capacity;
    this.largestShare = Math.max(Math.floor(capacity * 0.8), 1);
  }

  get isInUse(): boolean {
    return this.slotCount > 0;
  }

  /** Gives a slot if the rules allow one now. It never waits, and never overtakes a waiter. */
  tryTake(holder: unknown, amount = 1): Slot | undefined {
    const share = this.shareOf(holder);
    return this.waiting.size === 0 && this.mayTake(share, amount) ? this.grant(share, amount) : undefined;
  }

  /** Gives a slot as soon as the rules allow one. Rejects if the deadline ends first. */
  take(holder: unknown, deadline: Deadline | undefined, amount = 1): Slot | Promise<Slot> {
    deadline?.check();
    return this.tryTake(holder, amount) ?? this.wait(this.shareOf(holder), deadline, amount);
  }

  /** Rule 1. */
  protected mayTake({ held }: Share, amount: number): boolean {
    return held === 0 ? this.free > 0 : held <= 4 * (this.free - amount);
  }

  /** Rule 2. */
  protected serveWaiters(): void {
    for (let share = this.nextToServe(); share; share = this.nextToServe()) {
      const waiter = share.waiters[0] as Waiter;
      const slot = this.grant(share, waiter.amount);
      this.removeWaiter(share, waiter);
      if (this.waiting.delete(share)) this.waiting.set(share, share);
      waiter.admit(slot);
      // A large slot may be about to grow. Give its holder the time to resize it before more is handed out.
      if (waiter.amount > 1) return void setImmediate(() => this.serveWaiters());
    }
  }

  /** A new share is kept in `shares` only once it has a slot or a waiter. */
  protected shareOf(holder: unknown): Share {
    return this.shares.get(holder) ?? { holder, slotCount: 0, held: 0, waiters: [] };
  }

  /** Makes a slot, whatever the rules say. */
  protected grant(share: Share, firstAmount: number): Slot {
    let amount = firstAmount;
    this.count(share, 1, amount);
    return {
      resize: (wanted) => {
        const change = Math.min(wanted - amount, Math.max(this.largestShare - share.held, 0));
        if (change === 0) return;
        amount += change;
        this.count(share, 0, change);
        this.serveWaiters();
      },
      release: () => {
        this.count(share, -1, -amount);
        this.serveWaiters();
      },
    };
  }

  private wait(share: Share, deadline: Deadline | undefined, amount: number): Promise<Slot> {
    return new Promise((resolve, reject) => {
      const waiter: Waiter = {
        amount,
        since: performance.now(),
        admit(slot) {
          stopListening?.();
          resolve(slot);
        },
        refuse: (reason) => {
          stopListening?.();
          this.removeWaiter(share, waiter);
          reject(reason);
          this.serveWaiters();
        },
      };
      const stopListening = deadline?.onAbort(waiter.refuse);
      share.waiters.push(waiter);
      this.waiterCount++;
      this.waiting.set(share, share);
      this.keepIfInUse(share);
      this.serveWaiters();
    });
  }

  private nextToServe(): Share | undefined {
    if (this.slotCount >= this.capacity) return undefined;
    let next: Share | undefined;
    for (const share of this.waiting.values()) {
      if (share.held < (next?.held ?? Infinity) && this.mayTake(share, (share.waiters[0] as Waiter).amount))
        next = share;
      if (next?.held === 0) break;
    }
    return next;
  }

  private removeWaiter(share: Share, waiter: Waiter): void {
    share.waiters.splice(share.waiters.indexOf(waiter), 1);
    this.waiterCount--;
    if (share.waiters.length === 0) this.waiting.delete(share);
    this.keepIfInUse(share);
  }

  private count(share: Share, slots: number, amount: number): void {
    share.slotCount += slots;
    share.held += amount;
    this.slotCount += slots;
    this.free -= amount;
    this.keepIfInUse(share);
  }

  private keepIfInUse(share: Share): void {
    if (share.slotCount > 0 || share.waiters.length > 0) this.shares.set(share.holder, share);
    else this.shares.delete(share.holder);
  }
}
