import { EtlClientError, type Failure } from '../error.js';
import { describeFault, pointInto, recordIndexOf } from '../faults.js';
import type { OnInvalid } from '../options.js';
import type { ProcessResult } from '../responses.js';
import { type Backlog, bytesOf, type Limits, refuseAsTooLarge } from './backlog.js';
import { batchOf } from './check.js';
import { batchKey } from './keys.js';

/** Sends the JSON text of `count` records. */
export type Post = (
  body: Uint8Array<ArrayBuffer>,
  count: number,
  key: string,
  onInvalid: OnInvalid,
) => Promise<ProcessResult>;

/** Why `count` records cannot be settled. */
export interface Stop {
  readonly failure: Failure;
  readonly count: number;
  /** That of the first of them in the load, unless it is the next. */
  readonly index?: number;
}

const NEW_LABEL = 'To store every record regardless, give a new label.';
const CHANGED =
  'an earlier run under this label stored other records from here on. Since then they were edited, rewritten, ' +
  `moved or removed, a larger byte limit lets in one that was rejected, or this is other data. To resume, restore them, rejected ones included: ` +
  `mended records go under a label of their own. ${NEW_LABEL}`;
const SKIPPED = "an earlier run under this label rejected some of these records. Resume it with onInvalid: 'skip'.";
const NO_COUNT =
  'an earlier run under this label stored a different batch from here on, and the server does not say how long it ' +
  `was (Stored-Record-Count). To resume, upgrade the server, or restore the records and batch limits of that run. ${NEW_LABEL}`;

const NOT_SKIPPED = 'the server does not skip this, and refused the whole batch';
const SEARCHED = 'it was sent without the records after it, which it may need';

const INVALID: Failure = { errorCode: 'etl_invalid_record', action: 'fix', message: '' };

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
  /** The load ends at this record, once those before it are stored or refused. */
  private blamed: Required<Stop> | undefined;
  /** The server has refused a record before this index, and has not said which. */
  private searchEnd = 0;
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
      const { backlog } = this;
      if (this.blamed?.index === backlog.index) return this.blamed;
      const length = this.nextLength();
      if (length === 0) return this.blame(0, INVALID);
      const outcome = await this.send(length);
      if (isReused(outcome)) return this.replay(outcome, length);
      if (!(outcome instanceof EtlClientError)) return outcome;
      const stopped = this.narrow(outcome, length);
      if (stopped) return stopped;
    }
  }

  private nextLength(): number {
    let length = Math.min(this.backlog.fit(this.limits), this.earlierLength);
    const [sound, doubtful] = [(this.blamed?.index ?? 0) - this.backlog.index, this.searchEnd - this.backlog.index];
    if (sound > 0) length = Math.min(length, sound);
    if (doubtful > 0) length = Math.min(length, Math.max(doubtful >> 1, 1));
    const faultAt = this.onInvalid === 'skip' ? -1 : this.backlog.front(length).findIndex(({ fault }) => fault);
    return faultAt < 0 ? length : faultAt;
  }

  private async send(length: number, onInvalid = this.onInvalid): Promise<ProcessResult | EtlClientError> {
    const { backlog } = this;
    const body = batchOf(backlog.front(length).map(({ bytes }) => bytes));
    // After a moment, so that the request leaves first. If reading fails, the next `fill` says so.
    const readAhead = setTimeout(() => backlog.fill(this.limits, length).catch(() => {}), 1);
    try {
      const result = await this.post(body, length, batchKey(this.label, backlog.index), onInvalid);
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
    await backlog.fill({ records: length, bytes: Infinity });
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

  /** Makes the next try smaller after a refusal, or says why the load ends. */
  private narrow(error: EtlClientError, length: number): Stop | undefined {
    const { backlog, limits } = this;
    if (error.status === 413 && length > 1) {
      if (error.errorCode === 'etl_batch_too_large') this.limits = { ...limits, records: length >> 1 };
      else this.limits = { ...limits, bytes: bytesOf(backlog.front(length)) * 0.9 };
    } else if (error.status === 413 && !backlog.at(0).fault) {
      if (this.onInvalid !== 'skip')
        return stop(error, 1, 'it has too many bytes for the server, as sent or with its numbers written out');
      refuseAsTooLarge(backlog.at(0));
    } else {
      return error.status === 422 ? this.findBadRecord(error, length) : stop(error, length);
    }
    return undefined;
  }

  /** A part of a batch may lack a record that it needs, so its refusal counts only where there is nothing better. */
  private findBadRecord(error: EtlClientError, length: number): Stop | undefined {
    const { backlog, blamed } = this;
    if (blamed && blamed.index > backlog.index) return blamed;
    const [named] = error.errors;
    const offset = named && recordIndexOf(named);
    const isNamed = offset !== undefined && offset < length;

    if (this.onInvalid === 'skip') {
      // No parts are sent, since the server might reject for good a record that is fine in the whole batch.
      const known = isNamed ? offset : backlog.front(length).findIndex(({ fault }) => fault);
      return known < 0
        ? stop(error, length, `${error.message} (${NOT_SKIPPED})`)
        : this.blame(known, error, NOT_SKIPPED);
    }
    if (isNamed) this.blamed = this.blame(offset, error);
    else if (length > 1) this.searchEnd = backlog.index + length;
    else if (error.errorCode !== 'etl_invalid_record') return stop(error, 1);
    else return this.blame(0, error, this.searchEnd > backlog.index ? SEARCHED : undefined);
    return undefined;
  }

  private blame(offset: number, failure: Failure, remark?: string): Required<Stop> {
    const index = this.backlog.index + offset;
    const { fault } = this.backlog.at(offset);
    const own = fault ? [fault] : (failure.errors ?? []).filter((each) => (recordIndexOf(each) ?? offset) === offset);
    const errors = own.map(({ pointer, rule }) => ({ pointer: pointInto(index, pointer), rule }));
    const message = [describeFault(own[0] ?? {}), remark].filter(Boolean).join('; ');
    return { failure: { ...failure, message, errors, cause: failure.cause }, count: 1, index };
  }
}
