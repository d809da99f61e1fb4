import type { Deadline } from '../../internal/deadline.js';
import { FairQueue, type Share, type Turn } from '../../internal/fair-queue.js';
import { EtlProblem } from '../../problems/problem.js';

/** A queue that makes a request wait this long is overload, and no longer a burst. */
const STANDING_QUEUE_MS = 500;
export const MAX_WAITING = 2048;

/** One shared instance, since making an error costs more than the rest of a refusal. */
export const OVERLOADED: EtlProblem = new EtlProblem('etl_target_unavailable');
OVERLOADED.message = 'Refused because this server is overloaded';

const loadOf = (share: Share | undefined): number => (share ? share.turns + share.waiting.length : 0);

/**
 * Bounds the requests that are parsed or at the store. A burst waits its turn. Under lasting overload, the principals
 * with the most requests are refused, before their bodies are read.
 */
export class Admission extends FairQueue {
  private overloadedUntil = 0;

  /** Throws if a new request should be turned away unread. */
  checkLoad(principal: string | undefined): void {
    const own = this.shares.get(principal);
    const mustWait = own?.waiting.length || !this.fits(own, 0);
    if (!mustWait && !this.hasNewcomerWaiting()) return;
    const now = performance.now();
    const isStanding = [...this.line].some(({ waiting }) => now - (waiting[0]?.since ?? now) > STANDING_QUEUE_MS);
    if (!isStanding && now >= this.overloadedUntil) return;

    this.overloadedUntil = now + STANDING_QUEUE_MS;
    const isLight = this.isLight(own, this.shares.values());
    // The queue that built up before overload was plain is cleared as fast as it grew.
    if (isStanding) this.shed();
    if (!isLight) throw OVERLOADED;
  }

  override enter(principal: string | undefined, deadline: Deadline, bytes = 0): Turn | Promise<Turn> {
    if (this.waiterCount >= MAX_WAITING) {
      if (!this.isLight(this.shares.get(principal), this.line)) throw OVERLOADED;
      this.shed();
    }
    return super.enter(principal, deadline, bytes);
  }

  private hasNewcomerWaiting(): boolean {
    for (const share of this.line) if (share.turns === 0) return true;
    return false;
  }

  /** Whether, with one more request, it still has fewer than the heaviest of the others. */
  private isLight(own: Share | undefined, others: Iterable<Share>): boolean {
    return loadOf(own) + 1 < loadOf(heaviest(others));
  }

  private shed(): void {
    heaviest(this.line)?.waiting.at(-1)?.refuse(OVERLOADED);
  }
}

function heaviest(shares: Iterable<Share>): Share | undefined {
  let found: Share | undefined;
  for (const share of shares) if (loadOf(share) >= loadOf(found)) found = share;
  return found;
}
