// Limits the requests that an API works on at once, and notices overload.
//
// A parsed batch takes several times its size in memory, so a large batch counts as several requests. A request that
// gets no slot waits, which carries the API through a burst. Once a request has waited for half a second, the API is
// overloaded, and refuses the principals that have the most requests.
import { Limiter, type Share } from '../../internal/limiter.js';
import { EtlProblem } from '../../problems/problem.js';
import type { Settings } from '../settings.js';

const LONGEST_BURST_MS = 500;
const MAX_WAITERS = 2048;

/**
 * The 503 for overload. All refusals throw this one object, since making an error costs more than the rest of a
 * refusal.
 */
export const overloadProblem: EtlProblem = new EtlProblem('etl_target_unavailable');
overloadProblem.message = 'Refused because this server is overloaded';

export class RequestLimiter extends Limiter {
  private readonly bytesPerRequest: number;
  private overloadedUntil = 0;
  private repeatCount = 0;

  constructor({ maxConcurrentRequests, maxPayloadBytes }: Settings) {
    super(maxConcurrentRequests);
    this.bytesPerRequest = Math.max(12 * 1_048_576, 4 * maxPayloadBytes) / maxConcurrentRequests;
  }

  /** How many requests a batch of this size counts as. */
  amountFor(bytes: number): number {
    return Math.max(Math.ceil(bytes / this.bytesPerRequest), 1);
  }

  /** Throws the 503 if the API is overloaded and a new request of this principal should not be read. */
  checkLoad(principal: string | undefined): void {
    if (this.waiting.size === 0) return;
    const own = this.shareOf(principal);
    if (own.waiters.length === 0 && super.mayTake(own, 1)) return;

    const now = performance.now();
    const isBackedUp = this.waiterCount >= MAX_WAITERS || this.longestWaitMs(now) > LONGEST_BURST_MS;
    if (!isBackedUp && now >= this.overloadedUntil) return;
    this.overloadedUntil = now + LONGEST_BURST_MS;

    const isRefused = requestCount(own) + 1 >= requestCount(busiest(this.shares.values()));
    // Each new request also refuses one waiter, so those that have piled up go as fast as they came.
    if (isBackedUp) busiest(this.waiting.values()).waiters.at(-1)?.refuse(overloadProblem);
    if (isRefused) throw overloadProblem;
  }

  /** A repeat needs no slot, but it keeps its body while it waits for the first request, so only so many may wait. */
  async waitAsRepeat<T>(wait: () => Promise<T>): Promise<T> {
    if (this.repeatCount >= MAX_WAITERS) throw overloadProblem;
    this.repeatCount++;
    try {
      return await wait();
    } finally {
      this.repeatCount--;
    }
  }

  /** Large batches that have used up the capacity do not hold up the first small request of another principal. */
  protected override mayTake(share: Share, amount: number): boolean {
    return share.held === 0 && amount === 1 ? this.slotCount < this.capacity : super.mayTake(share, amount);
  }

  private longestWaitMs(now: number): number {
    let earliest = now;
    for (const { waiters } of this.waiting.values()) earliest = Math.min(earliest, waiters[0]?.since ?? now);
    return now - earliest;
  }
}

const requestCount = (share: Share): number => share.slotCount + share.waiters.length;

const busiest = (shares: Iterable<Share>): Share =>
  [...shares].reduce((most, share) => (requestCount(share) >= requestCount(most) ? share : most));
