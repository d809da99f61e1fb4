import type { Deadline } from './deadline.js';

/** What is left of the turns and the bytes is kept for callers that have next to none. */
const OPEN_TURNS = 0.8;
const OPEN_BYTES = 0.75;

/** A body above this size may weigh far more once it is parsed. A smaller one always fits as a caller's first. */
const LARGE_BYTES = 65_536;

/** A caller whose last turn was shorter than this is not stuck, and will soon give back what it takes. */
const QUICK_TURN_MS = 500;

export interface Turn {
  /** Corrects the memory that the turn stands for. */
  reweigh(bytes: number): void;
  leave(): void;
}

interface Waiter {
  readonly bytes: number;
  readonly since: number;
  admit(turn: Turn): void;
  refuse(reason: Error): void;
}

/** What one caller has and waits for. */
export interface Share {
  readonly caller: unknown;
  turns: number;
  bytes: number;
  isQuick: boolean;
  readonly waiting: Waiter[];
}

/**
 * Hands out a limited number of turns, which together hold a limited number of bytes. No caller can take all of
 * either, and a turn that comes free goes to the waiting caller that has the fewest.
 */
export class FairQueue {
  protected readonly shares = new Map<unknown, Share>();
  /** The callers that wait, the one that was served longest ago first. */
  protected readonly line = new Set<Share>();
  protected waiterCount = 0;
  protected readonly openTurns: number;
  protected turns = 0;

  private readonly openBytes: number;
  private bytes = 0;

  constructor(
    protected readonly maxTurns: number,
    private readonly maxBytes = Infinity,
  ) {
    this.openTurns = Math.max(Math.floor(maxTurns * OPEN_TURNS), 1);
    this.openBytes = maxBytes * OPEN_BYTES;
  }

  /** Rejects if the deadline ends first. */
  enter(caller: unknown, deadline: Deadline, bytes = 0): Turn | Promise<Turn> {
    deadline.check();
    const share = this.shares.get(caller) ?? { caller, turns: 0, bytes: 0, isQuick: false, waiting: [] };
    this.shares.set(caller, share);
    if (this.line.size === 0 && this.fits(share, bytes)) return this.take(share, bytes);

    return new Promise((resolve, reject) => {
      const waiter: Waiter = {
        bytes,
        since: performance.now(),
        admit(turn) {
          forget();
          resolve(turn);
        },
        refuse: (reason) => {
          forget();
          this.removeWaiter(share, waiter);
          reject(reason);
          this.moveOn(share);
        },
      };
      const forget = deadline.onAbort(waiter.refuse);
      share.waiting.push(waiter);
      this.waiterCount++;
      this.line.add(share);
      this.moveOn(share);
    });
  }

  protected fits(share: Share | undefined, bytes: number): boolean {
    if (!this.hasTurnFor(share)) return false;
    return share?.turns
      ? this.bytes + bytes <= this.openBytes
      : bytes <= LARGE_BYTES || this.bytes + bytes <= this.maxBytes;
  }

  protected hasTurnFor(share: Share | undefined): boolean {
    const isLight = !share?.turns || (share.isQuick && share.turns < this.maxTurns - this.openTurns);
    return this.turns < (isLight ? this.maxTurns : this.openTurns);
  }

  protected take(share: Share, firstBytes: number): Turn {
    const startedAt = performance.now();
    let bytes = firstBytes;
    this.count(share, 1, bytes);
    return {
      reweigh: (newBytes) => {
        this.count(share, 0, newBytes - bytes);
        bytes = newBytes;
        this.moveOn(share);
      },
      leave: () => {
        share.isQuick = performance.now() - startedAt < QUICK_TURN_MS;
        this.count(share, -1, -bytes);
        this.moveOn(share);
      },
    };
  }

  private count(share: Share, turns: number, bytes: number): void {
    // A caller whose turns grew after they were given cannot use up what is kept for the others.
    this.bytes += Math.min(share.bytes + bytes, this.openBytes) - Math.min(share.bytes, this.openBytes);
    this.turns += turns;
    share.bytes += bytes;
    share.turns += turns;
  }

  protected moveOn(changed?: Share): void {
    if (changed?.turns === 0 && changed.waiting.length === 0) this.shares.delete(changed.caller);
    for (let share = this.nextInLine(); share; share = this.nextInLine()) {
      const waiter = share.waiting[0] as Waiter;
      if (!this.fits(share, waiter.bytes)) return;
      this.removeWaiter(share, waiter);
      if (this.line.delete(share)) this.line.add(share);
      waiter.admit(this.take(share, waiter.bytes));
      // Its `reweigh` or `leave` lets the next one in.
      if (waiter.bytes > LARGE_BYTES) return;
    }
  }

  private nextInLine(): Share | undefined {
    if (this.turns === this.maxTurns) return undefined;
    let next: Share | undefined;
    for (const share of this.line) {
      if (share.turns < (next?.turns ?? Infinity) && this.hasTurnFor(share)) next = share;
      if (next?.turns === 0) break;
    }
    return next;
  }

  private removeWaiter(share: Share, waiter: Waiter): void {
    share.waiting.splice(share.waiting.indexOf(waiter), 1);
    this.waiterCount--;
    if (share.waiting.length === 0) this.line.delete(share);
  }
}
