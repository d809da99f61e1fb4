import type { Deadline } from '../internal/deadline.js';
import { EtlProblem } from '../problems/problem.js';

/** A queue that makes a request wait this long is overload, and no longer a burst. */
const STANDING_QUEUE_MS = 500;
const MAX_WAITING = 2048;
const LARGE_BYTES = 65_536;

/** One shared instance, since making an error costs more than the rest of a refusal. */
export const OVERLOADED: EtlProblem = new EtlProblem('etl_target_unavailable');
OVERLOADED.message = 'Refused because this server is overloaded';

/** A request's place among those that are worked on. */
export interface Slot {
  readonly key?: string | undefined;
  bytes: number;
}

interface Waiter {
  readonly slot: Slot;
  readonly since: number;
  admit(): void;
  refuse(reason: Error): void;
}

/**
 * Bounds the requests that are parsed or at the store. A burst waits its turn; under lasting overload, new requests
 * are refused before their bodies are read.
 */
export class Admission {
  private readonly running = new Set<Slot>();
  /** A request whose twin is running takes no turn of its own, so that its 409 is immediate under any load. */
  private readonly runningKeys = new Set<string | undefined>();
  private runningBytes = 0;
  private waiting: Waiter[] = [];
  private overloadedUntil = 0;

  constructor(
    private readonly maxRunning: number,
    private readonly maxRunningBytes: number,
  ) {}

  /** Throws if a new request should be turned away unread. */
  checkLoad(key?: string): void {
    const [first] = this.waiting;
    if ((!first && this.running.size < this.maxRunning) || this.runningKeys.has(key)) return;
    const now = performance.now();
    const isStanding = first !== undefined && now - first.since > STANDING_QUEUE_MS;
    if (!isStanding && now >= this.overloadedUntil) return;

    this.overloadedUntil = now + STANDING_QUEUE_MS;
    // The queue that built up before overload was plain is cleared as fast as it grew.
    if (isStanding) this.waiting.pop()?.refuse(OVERLOADED);
    throw OVERLOADED;
  }

  /** Takes the slot at once, or returns a promise to wait for. Call `leave` in any case. */
  enter(slot: Slot, deadline: Deadline): Promise<void> | undefined {
    if (this.runningKeys.has(slot.key)) return undefined;
    if (this.waiting.length === 0 && this.fits(slot)) return void this.take(slot);
    if (this.waiting.length >= MAX_WAITING) throw OVERLOADED;
    deadline.check();
    return new Promise((admit, refuse) => {
      const waiter: Waiter = { slot, since: performance.now(), admit, refuse };
      this.waiting.push(waiter);
      deadline.onAbort((reason) => {
        this.waiting = this.waiting.filter((other) => other !== waiter);
        refuse(reason);
        this.admitWaiting();
      });
    });
  }

  reweigh(slot: Slot, bytes: number): void {
    if (!this.running.has(slot)) return;
    this.runningBytes += bytes - slot.bytes;
    slot.bytes = bytes;
    this.admitWaiting();
  }

  leave(slot: Slot): void {
    if (!this.running.delete(slot)) return;
    this.runningKeys.delete(slot.key);
    this.runningBytes -= slot.bytes;
    this.admitWaiting();
  }

  private admitWaiting(): void {
    for (let next = this.waiting[0]; next && this.fits(next.slot); next = this.waiting[0]) {
      this.waiting.shift();
      this.take(next.slot);
      next.admit();
      // A large body may weigh far more once it is parsed. Its `reweigh` or `leave` lets the next one in.
      if (next.slot.bytes > LARGE_BYTES) return;
    }
  }

  private fits(slot: Slot): boolean {
    return this.running.size < this.maxRunning && this.runningBytes + slot.bytes <= this.maxRunningBytes;
  }

  private take(slot: Slot): void {
    this.running.add(slot);
    if (slot.key) this.runningKeys.add(slot.key);
    this.runningBytes += slot.bytes;
  }
}
