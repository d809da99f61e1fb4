// Limits the use of a pool's connections. All APIs and workers on one pool share one limiter, and a principal's
// requests and jobs count toward one share.
//
// A worker needs a connection to find out whose job is next. So it takes a slot that belongs to no principal, leaves
// the principals that have their full share out of its claim, and then assigns the slot to the job's principal.
import type { Deadline } from '../../internal/deadline.js';
import { Limiter, type Share, type Slot } from '../../internal/limiter.js';
import { processWide } from '../../internal/process-wide.js';
import type { Store } from '../../store/store.js';

/** The holder of a worker's slot until the claim returns. */
const CLAIMING = Symbol('claiming');

/** How long a slot that `waitForRoom` has got is kept for a worker. */
const KEEP_MS = 100;

export interface JobSlot {
  /** The principals that have their full share. The claim must leave their jobs out. */
  readonly fullPrincipals: readonly string[];
  /** Counts the slot toward the share of the principal whose job was claimed. */
  assignTo(principal: string): void;
  release(): void;
}

export class ConnectionLimiter extends Limiter {
  /** How many of the slots run a load. Workers keep this count. */
  loadCount = 0;
  /** The principal of each slot that runs jobs. */
  private readonly jobPrincipals: string[] = [];
  private readonly roomWaits = new Map<string, Promise<void>>();
  /** The slots that `waitForRoom` has got, each with its principal. */
  private readonly keptSlots = new Map<Slot, string>();

  /** Loads may run for hours, so together they get only half of the connections that jobs may have. */
  get hasRoomForLoad(): boolean {
    return this.loadCount < Math.max(Math.floor(this.largestShare / 2), 1);
  }

  async takeForJob(deadline: Deadline): Promise<JobSlot> {
    const [[kept, keptFor] = []] = this.jobSlotCount < this.largestShare ? this.keptSlots : [];
    if (kept) this.keptSlots.delete(kept);
    let slot = kept ? this.handOver(kept, CLAIMING) : await this.take(CLAIMING, deadline);

    let assigned: string | undefined;
    return {
      fullPrincipals: this.fullPrincipals().filter((principal) => principal !== keptFor),
      assignTo: (principal) => {
        assigned = principal;
        this.jobPrincipals.push(principal);
        slot = this.handOver(slot, principal);
      },
      release: () => {
        if (assigned !== undefined) this.jobPrincipals.splice(this.jobPrincipals.indexOf(assigned), 1);
        slot.release();
      },
    };
  }

  /**
   * Resolves when a worker should try again for a principal that its claim left out. This waits among the principal's
   * requests, and keeps the slot that it gets for the next worker. Otherwise a flood of requests would take every slot
   * of the principal that comes free, and its jobs would never run.
   */
  waitForRoom(principal: string): Promise<void> {
    const room = this.roomWaits.get(principal) ?? this.keepSlotOf(principal);
    this.roomWaits.set(principal, room);
    return room;
  }

  protected override mayTake(share: Share, amount: number): boolean {
    if (share.holder === CLAIMING) return this.mayStartJob();
    if (super.mayTake(share, amount)) return true;
    // Jobs may run for minutes, so a principal that holds nothing but jobs may still have a request at the database.
    return this.free > 0 && share.held === this.jobPrincipals.filter((id) => id === share.holder).length;
  }

  /** All jobs together get no more than one principal would. */
  private mayStartJob(): boolean {
    if (this.free <= 0 || this.jobSlotCount >= this.largestShare) return false;
    if (this.free > 1) return true;
    // The last connection is left to requests, unless no job runs but those of a principal that has its full share.
    return (
      !this.shares.get(CLAIMING)?.held && this.jobPrincipals.every((id) => this.shareOf(id).held >= this.largestShare)
    );
  }

  private get jobSlotCount(): number {
    return this.jobPrincipals.length + this.shareOf(CLAIMING).held;
  }

  /** Until another worker's claim returns we do not know whose job it will run, so count it against every principal. */
  private fullPrincipals(): string[] {
    const otherClaims = this.shareOf(CLAIMING).held - 1;
    const full: string[] = [];
    for (const { holder, held } of this.shares.values()) {
      if (typeof holder === 'string' && held > 0 && held + otherClaims >= this.largestShare) full.push(holder);
    }
    return full;
  }

  private async keepSlotOf(principal: string): Promise<void> {
    const slot = await this.take(principal, undefined);
    this.roomWaits.delete(principal);
    this.keptSlots.set(slot, principal);
    setTimeout(() => this.keptSlots.delete(slot) && slot.release(), KEEP_MS);
  }

  /** The new slot is made first, so that the connection is never free for a waiter in between. */
  private handOver(slot: Slot, holder: unknown): Slot {
    const next = this.grant(this.shareOf(holder), 1);
    slot.release();
    return next;
  }
}

/** The ESM and CommonJS builds may both use one pool, so they share this map. */
const limiters = processWide('connection-limiters', () => new WeakMap<object, ConnectionLimiter>());

export function connectionsOf(store: Store): ConnectionLimiter {
  const pool = store.pool ?? store;
  let limiter = limiters.get(pool);
  if (!limiter) {
    limiter = new ConnectionLimiter(store.pool?.size ?? Infinity);
    limiters.set(pool, limiter);
  }
  return limiter;
}
