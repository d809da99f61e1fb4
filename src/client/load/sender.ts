import { highestLimits } from '../../json/parse.js';
import type { InputError } from '../../problems/problem.js';
import { EtlClientError, type Failure } from '../error.js';
import { describeFault, recordIndexOf } from '../faults.js';
import type { OnInvalid } from '../options.js';
import type { ProcessResult } from '../responses.js';
import { type Backlog, bytesOf, type Limits, refuseAsTooLarge } from './backlog.js';
import { batchKey } from './keys.js';

/** Sends the JSON text of `count` records. */
export type Post = (text: string, count: number, key: string, onInvalid: OnInvalid) => Promise<ProcessResult>;

/** Why the next `count` records cannot be settled. */
export interface Stop {
  readonly failure: Failure;
  readonly count: number;
}

const NEW_LABEL = 'To store every record regardless, give a new label.';
const CHANGED =
  'an earlier run under this label stored other records from here on. Since then they were edited, rewritten, ' +
  `moved or removed, or this is other data. To resume, restore them, rejected ones included: ` +
  `mended records go under a label of their own. ${NEW_LABEL}`;
const SKIPPED = "an earlier run under this label rejected some of these records. Resume it with onInvalid: 'skip'.";
const NO_COUNT =
  'an earlier run under this label stored a different batch from here on, and the server does not say how long it ' +
  `was (Stored-Record-Count). To resume, restore the records and the batch limits of that run. ${NEW_LABEL}`;

const isReused = (outcome: unknown): outcome is EtlClientError =>
  outcome instanceof EtlClientError && outcome.errorCode === 'etl_idempotency_key_reused';

const stop = (error: EtlClientError, count: number, message = error.message): Stop => ({
  failure: { ...error, message, cause: error.cause },
  count,
});

/**
 * Sends a load batch by batch. A batch's key names the load and the index of its first record, and is used only once
 * the server has confirmed all records before it. So whichever runs take part, with whichever sizes, the stored
 * batches follow one another without a gap or an overlap.
 */
export class Sender {
  /** A record before the index `end` was refused: the last of them, if the server named it. */
  private refusal = { end: 0, isNamed: false };
  /** The length of the last batch, while an earlier run's batches are shorter than this run's would be. */
  private earlierLength = Infinity;

  constructor(
    private readonly post: Post,
    private readonly backlog: Backlog,
    private readonly label: string,
    private readonly onInvalid: OnInvalid,
    /** They shrink when the server finds a batch too large. */
    public limits: Limits,
  ) {}

  /** Has the server store or replay some records from the front of the backlog. */
  async sendNext(): Promise<ProcessResult | Stop> {
    for (;;) {
      const length = this.nextLength();
      if (length === 0) {
        const fault = this.backlog.at(0).fault as InputError;
        const message = describeFault(fault);
        return { failure: { errorCode: 'etl_invalid_record', action: 'fix', message, errors: [fault] }, count: 1 };
      }
      const outcome = await this.send(length);
      if (isReused(outcome)) return this.replay(outcome, length);
      if (!(outcome instanceof EtlClientError)) return outcome;
      const stopped = this.narrow(outcome, length);
      if (stopped) return stopped;
    }
  }

  private nextLength(): number {
    let length = Math.min(this.backlog.fit(this.limits), this.earlierLength);
    const doubtful = this.refusal.end - this.backlog.index;
    if (doubtful > 0) length = Math.min(length, Math.max(this.refusal.isNamed ? doubtful - 1 : doubtful >> 1, 1));
    const faultAt = this.onInvalid === 'skip' ? -1 : this.backlog.front(length).findIndex(({ fault }) => fault);
    return faultAt < 0 ? length : faultAt;
  }

  private async send(length: number, onInvalid = this.onInvalid): Promise<ProcessResult | EtlClientError> {
    const { backlog } = this;
    const texts = backlog.front(length).map(({ text }) => text);
    // After a moment, so that the request leaves first. If reading fails, the next `fill` says so.
    const readAhead = setTimeout(() => backlog.fill(this.limits, length).catch(() => {}), 1);
    try {
      const result = await this.post(`[${texts.join(',')}]`, length, batchKey(this.label, backlog.index), onInvalid);
      if (!result.replayed) this.earlierLength = Infinity;
      return result;
    } catch (error) {
      if (error instanceof EtlClientError) return error;
      throw error;
    } finally {
      clearTimeout(readAhead);
    }
  }

  /** The key has committed, so it stores nothing more, and a replay proves that the records are the same. */
  private async replay(reused: EtlClientError, tried: number): Promise<ProcessResult | Stop> {
    const { backlog } = this;
    const length = reused.storedRecordCount;
    if (!length) return stop(reused, tried, NO_COUNT);
    await backlog.fill({ records: length, bytes: highestLimits.maxPayloadBytes });
    if (backlog.length < length) return stop(reused, backlog.length, CHANGED);

    this.earlierLength = length < backlog.fit(this.limits) ? length : Infinity;
    const outcome = length === tried ? reused : await this.send(length);
    if (!isReused(outcome)) return outcome instanceof EtlClientError ? stop(outcome, length) : outcome;

    // The same records may still be behind it: that run may have skipped some, or found the first too large.
    const isSkipping = this.onInvalid === 'skip';
    if (isSkipping && !backlog.at(0).fault) refuseAsTooLarge(backlog.at(0));
    const skipped = await this.send(length, 'skip');
    if (skipped instanceof EtlClientError)
      return isReused(skipped) ? stop(reused, length, CHANGED) : stop(skipped, length);
    return isSkipping ? skipped : stop(reused, length, SKIPPED);
  }

  /** Makes the next try smaller after a refusal, until the batch is taken or one record is left to blame. */
  private narrow(error: EtlClientError, length: number): Stop | undefined {
    const { backlog, limits } = this;
    const [named] = error.errors;
    if (error.status === 413 && length > 1) {
      if (error.errorCode === 'etl_batch_too_large') this.limits = { ...limits, records: length >> 1 };
      else this.limits = { ...limits, bytes: bytesOf(backlog.front(length)) * 0.9 };
    } else if (error.status === 413 && !backlog.at(0).fault) {
      if (this.onInvalid !== 'skip') return stop(error, 1, 'it has too many bytes for the server');
      refuseAsTooLarge(backlog.at(0));
    } else if (error.status === 422 && length > 1) {
      const offset = (named && recordIndexOf(named)) ?? length;
      this.refusal = { end: backlog.index + Math.min(offset + 1, length), isNamed: offset < length };
    } else if (error.errorCode === 'etl_invalid_record') {
      const cause = describeFault(backlog.at(0).fault ?? named ?? {});
      return stop(error, 1, this.onInvalid === 'skip' ? `${cause}; this server does not skip such records` : cause);
    } else {
      return stop(error, length);
    }
    return undefined;
  }
}
