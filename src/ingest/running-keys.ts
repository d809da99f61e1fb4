import type { Deadline } from '../internal/deadline.js';
import { MAX_WAITING, OVERLOADED } from './admission.js';
import type { BatchRequest, Intake } from './request.js';

/** The first request for a key in this process. */
export class RunningKey {
  /** Whether the store has given it the key. Until then it may turn out to be a replay. */
  isHeld = false;
  readonly listeners: ((outcome: Intake | undefined) => void)[] = [];

  constructor(readonly request: BatchRequest) {}

  readonly hold = (): void => {
    this.isHeld = true;
    this.tell('in_progress');
  };

  tell(outcome: Intake | undefined): void {
    for (const listener of this.listeners.splice(0)) listener(outcome);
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
      return await deadline.race(new Promise<Intake | undefined>((resolve) => first.listeners.push(resolve)));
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
