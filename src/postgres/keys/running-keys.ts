import type { Deadline } from '../../internal/deadline.js';
import type { WriteOutcome } from '../../store/store.js';

interface Attempt {
  /** Whether the database has given it the key. Until then it may turn out to be a replay. */
  hasKey: boolean;
  readonly twins: ((outcome: WriteOutcome | undefined) => void)[];
}

/**
 * The keys that this process is writing. A second request for one needs no connection, so it gets its answer at once
 * even when the pool is full.
 */
export class RunningKeys {
  private readonly attempts = new Map<string, Attempt>();

  isExecuting(hash: string): boolean {
    return this.attempts.get(hash)?.hasKey === true;
  }

  /** `write` calls its argument as soon as it holds the key. */
  async run(
    hash: string,
    deadline: Deadline,
    write: (onKey: () => void) => Promise<WriteOutcome>,
  ): Promise<WriteOutcome> {
    for (let first = this.attempts.get(hash); first; first = this.attempts.get(hash)) {
      if (first.hasKey) return 'in_progress';
      const { twins } = first;
      const shared = await deadline.race(new Promise<WriteOutcome | undefined>((resolve) => twins.push(resolve)));
      if (shared) return shared;
    }

    const attempt: Attempt = { hasKey: false, twins: [] };
    const tellTwins = (outcome: WriteOutcome | undefined): void => {
      for (const tell of attempt.twins.splice(0)) tell(outcome);
    };
    this.attempts.set(hash, attempt);
    let outcome: WriteOutcome | undefined;
    try {
      outcome = await write(() => {
        attempt.hasKey = true;
        tellTwins('in_progress');
      });
      return outcome;
    } finally {
      this.attempts.delete(hash);
      tellTwins(outcome);
    }
  }
}
