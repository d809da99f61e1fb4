import type { Deadline } from '../../internal/deadline.js';

const MAX_GROUP_SIZE = 16;
/** A group that has this much is sent at once, so that the database works while the next is parsed. */
const FULL_BYTES = 131_072;
/** A write that is short of time would take its group down with it. */
const MIN_REMAINING_MS = 1_000;
/** Past this, a group costs its members more in waiting for each other than it saves. */
const SLOW_MS = 50;
/** A write this quick shows that a slow one before it was only a hiccup. */
const QUICK_MS = 10;
const PAUSE_MS = 1_000;

interface Member<Write> {
  readonly write: Write;
  settle(isCommitted: boolean): void;
}

/**
 * Lets small keyed writes that arrive in the same turn of the event loop share a transaction, since a round trip and a
 * commit cost far more than their rows. If anything goes wrong each runs again alone, which its key makes safe.
 */
export class WriteGroups<Write extends { readonly deadline: Deadline; readonly bytes: number }> {
  private gathering: Member<Write>[] = [];
  private gatheredBytes = 0;
  /** Groups form only while writes are seen to be quick and to commit. */
  private slowUntil = Infinity;
  private failingUntil = 0;

  constructor(private readonly commitTogether: (writes: readonly Write[]) => Promise<unknown>) {}

  async run<Outcome>(write: Write, writeAlone: () => Promise<Outcome>): Promise<Outcome | 'committed'> {
    const isPaused = performance.now() < Math.max(this.slowUntil, this.failingUntil);
    const mayJoin = !isPaused && write.deadline.remainingMs >= MIN_REMAINING_MS;
    if (mayJoin && (await this.join(write))) return 'committed';
    const startedAt = performance.now();
    const outcome = await writeAlone();
    this.observe(outcome === 'committed', startedAt);
    return outcome;
  }

  private join(write: Write): Promise<boolean> {
    return new Promise((settle) => {
      const size = this.gathering.push({ write, settle });
      this.gatheredBytes += write.bytes;
      if (size === 1) setImmediate(() => this.send());
      else if (size === MAX_GROUP_SIZE || this.gatheredBytes >= FULL_BYTES) this.send();
    });
  }

  private send(): void {
    const members = this.gathering.splice(0);
    this.gatheredBytes = 0;
    if (members.length < 2) {
      members[0]?.settle(false);
      return;
    }
    const startedAt = performance.now();
    const finish = (isCommitted: boolean): void => {
      this.observe(isCommitted, startedAt);
      for (const member of members) member.settle(isCommitted);
    };
    this.commitTogether(members.map((member) => member.write)).then(
      () => finish(true),
      () => finish(false),
    );
  }

  private observe(isCommitted: boolean, startedAt: number): void {
    const now = performance.now();
    if (!isCommitted) this.failingUntil = now + PAUSE_MS;
    else if (now - startedAt > SLOW_MS) this.slowUntil = now + PAUSE_MS;
    else if (now - startedAt < QUICK_MS || this.slowUntil === Infinity) this.slowUntil = 0;
  }
}
