import type { Deadline } from '../internal/deadline.js';
import type { Work } from '../store/key-store.js';
import { MAX_WAITING, OVERLOADED } from './limits/admission.js';
import type { BatchRequest, Intake } from './request.js';

/** A shortcut does not tell when its key is taken. But for a replay it ends at once, so one that lasts has the key. */
const LONGEST_REPLAY_MS = 250;

/** The first request for a key in this process. */
export class RunningKey {
  private readonly listeners: ((outcome: Intake | undefined) => void)[] = [];
  /** From when on the store is known to have given it the key. Until then it may turn out to be a replay. */
  private heldFrom = Infinity;
  private timer: NodeJS.Timeout | undefined;

  constructor(readonly request: BatchRequest) {}

  get isHeld(): boolean {
    return this.heldFrom <= performance.now();
  }

  /** The same work, which also notes when the store starts it. */
  watch(work: Work<unknown>): Work<unknown> {
    const { shortcut } = work;
    const watched: Work<unknown> = (...given) => {
      this.holdAfter(0);
      return work(...given);
    };
    watched.shortcut =
      shortcut &&
      ((sender) => {
        const made = shortcut(sender);
        if (made) this.holdAfter(LONGEST_REPLAY_MS);
        return made;
      });
    return watched;
  }

  /** Resolves to its outcome, or to `in_progress` as soon as it is held. */
  outcome(): Promise<Intake | undefined> {
    return new Promise((resolve) => {
      this.listeners.push(resolve);
      this.tellWhenHeld();
    });
  }

  tell(outcome: Intake | undefined): void {
    clearTimeout(this.timer);
    for (const listener of this.listeners.splice(0)) listener(outcome);
  }

  private holdAfter(ms: number): void {
    this.heldFrom = Math.min(this.heldFrom, performance.now() + ms);
    if (this.listeners.length > 0) this.tellWhenHeld();
  }

  private tellWhenHeld(): void {
    clearTimeout(this.timer);
    if (this.isHeld) this.tell('in_progress');
    else if (this.heldFrom < Infinity) {
      // After a stall of the event loop, the store's answer may be waiting to be read, and that comes before an immediate.
      this.timer = setTimeout(() => setImmediate(() => this.tell('in_progress')), this.heldFrom - performance.now());
    }
  }
}

/**
 * The keys that this process is working on. A repeat of a running request shares its outcome. It is not parsed and
 * takes no turn and no connection, so it gets its answer under any load.
 */
export class RunningKeys {
  private readonly running = new Map<string | undefined, RunningKey>();
  private waiting = 0;

  get(hash: string | undefined): RunningKey | undefined {
    return this.running.get(hash);
  }

  /** Gives `undefined` if the first request failed. */
  async outcomeOf(first: RunningKey, deadline: Deadline): Promise<Intake | undefined> {
    if (first.isHeld) return 'in_progress';
    if (this.waiting >= MAX_WAITING) throw OVERLOADED;
    this.waiting++;
    try {
      return await deadline.race(first.outcome());
    } finally {
      this.waiting--;
    }
  }

  /** Gives `undefined` for a request that has no key, or is not the first. */
  start(hash: string | undefined, request: BatchRequest): RunningKey | undefined {
    if (hash === undefined || this.running.has(hash)) return undefined;
    const first = new RunningKey(request);
    this.running.set(hash, first);
    return first;
  }

  finish(hash: string | undefined, outcome: Intake | undefined): void {
    this.running.get(hash)?.tell(outcome);
    this.running.delete(hash);
  }
}
