// A client that gets no answer in time sends its request again. If the first is still running in this process, the
// repeat is answered from it, without being parsed and without a slot or a connection, and so under any load.
//
// The first request may itself turn out to be a replay, and a replay must never get a 409. So the repeat gets its 409
// only once the store has given the key to the first request. Until then it waits, and shares the first one's outcome.
import type { Work } from '../../store/key-store.js';
import type { BatchRequest, Intake } from '../request.js';

/**
 * A shortcut does not report when it has got the key. But for a replay it ends at once, so one that lasts has the key.
 */
const LONGEST_REPLAY_MS = 250;

/** The first request for a key in this process. */
export class RunningKey {
  private readonly repeats: ((outcome: Intake | undefined) => void)[] = [];
  /** The time from which this request counts as holding the key. */
  private heldFrom = Infinity;
  private timer: NodeJS.Timeout | undefined;

  constructor(private first: BatchRequest | undefined) {}

  get isHeld(): boolean {
    return this.heldFrom !== Infinity && this.heldFrom <= performance.now();
  }

  get hasRepeats(): boolean {
    return this.repeats.length > 0;
  }

  isRepeatedBy({ onInvalid, body }: BatchRequest): boolean {
    const { first } = this;
    const isSentAlike = onInvalid === first?.onInvalid && !body.decode === !first.body.decode;
    return isSentAlike && !body.fault && Buffer.compare(body.bytes, first.body.bytes) === 0;
  }

  /** Gives the same work, which also notes when the store starts it or sends its shortcut. */
  watch(work: Work<unknown>): Work<unknown> {
    const { shortcut } = work;
    const watched: Work<unknown> = (...given) => {
      this.holdAfter(0);
      return work(...given);
    };
    watched.shortcut =
      shortcut &&
      ((store) => {
        const made = shortcut(store);
        if (made) this.holdAfter(LONGEST_REPLAY_MS);
        return made;
      });
    return watched;
  }

  /**
   * Resolves to `in_progress` as soon as the key is held, or else to the outcome. That is `undefined` after a failure.
   */
  outcome(): Promise<Intake | undefined> {
    return new Promise((resolve) => {
      this.repeats.push(resolve);
      this.answerWhenHeld();
    });
  }

  /**
   * Answers the repeats, and lets go of the request. V8 keeps what a long-lived Map has once held until its next full
   * garbage collection, and would otherwise keep every request's body for that long.
   */
  end(outcome: Intake | undefined): void {
    this.first = undefined;
    this.answerRepeats(outcome);
  }

  private answerRepeats(outcome: Intake | undefined): void {
    clearTimeout(this.timer);
    for (const answer of this.repeats.splice(0)) answer(outcome);
  }

  private holdAfter(ms: number): void {
    this.heldFrom = Math.min(this.heldFrom, performance.now() + ms);
    if (this.hasRepeats) this.answerWhenHeld();
  }

  private answerWhenHeld(): void {
    clearTimeout(this.timer);
    if (this.isHeld) this.answerRepeats('in_progress');
    else if (this.heldFrom !== Infinity) {
      // After a stall of the event loop, the store's answer may be waiting unread. It is read before an immediate runs.
      const answer = (): unknown => setImmediate(() => this.answerRepeats('in_progress'));
      this.timer = setTimeout(answer, this.heldFrom - performance.now());
    }
  }
}
