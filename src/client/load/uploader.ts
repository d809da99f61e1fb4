// Sends the batches of a load, one at a time and in order.
//
// A batch's key is made from the label and the index of its first record, and is used only after the server has
// confirmed every record before that index. So the stored batches follow one another without a gap or an overlap,
// however many runs take part and whatever their batch sizes are. A later run sends the stored part again, and the
// server's replays prove that the records are the same.
import { EtlClientError, type Failure } from '../error.js';
import { describeFault, pointInto, recordIndexOf } from '../faults.js';
import type { LoadOptions, OnInvalid } from '../options.js';
import { type ProcessResult, processCall } from '../responses.js';
import type { Transport } from '../transport.js';
import { batchSizeOf, joinBatch, setTooLargeForServer } from './entries.js';
import { batchKey } from './keys.js';
import type { BatchLimits, PendingRecords } from './pending.js';

/** Why the load cannot go on, and which records that is about. */
export interface Stop {
  readonly failure: Failure;
  readonly index: number;
  readonly count: number;
}

const NEW_LABEL = 'To store every record regardless, give a new label.';
const CHANGED =
  'an earlier run under this label stored other records from here on. Since then they were edited, rewritten, ' +
  'moved or removed, a larger byte limit lets in one that was rejected, or this is other data. To resume, restore ' +
  `them, rejected ones included: mended records go under a label of their own. ${NEW_LABEL}`;
const SKIPPED = "an earlier run under this label rejected some of these records. Resume it with onInvalid: 'skip'.";
const NO_COUNT =
  'an earlier run under this label stored a different batch from here on, and the server does not say how long it ' +
  `was (Stored-Record-Count). To resume, restore the records and batch limits of that run. ${NEW_LABEL}`;
const TOO_MANY_BYTES = 'it has too many bytes for the server, as sent or with its numbers written out';
const NOT_SKIPPED = 'the server does not skip this, and refused the whole batch';
const SEARCHED = 'it was sent without the records after it, which it may need';

const INVALID: Failure = { errorCode: 'etl_invalid_record', action: 'fix', message: '' };

interface Batch {
  readonly firstIndex: number;
  readonly count: number;
  readonly body: Uint8Array<ArrayBuffer>;
  readonly key: string;
}

type Outcome = ProcessResult | EtlClientError;

const isKeyReused = (outcome: Outcome): outcome is EtlClientError =>
  outcome instanceof EtlClientError && outcome.errorCode === 'etl_idempotency_key_reused';

export class Uploader {
  private readonly isSkipping: boolean;
  /** A bad record that the server has named. The records before it are sent first, and then the load stops at it. */
  private badRecord: Stop | undefined;
  /** The server has refused a record before this index without naming it, so batches are halved until it is found. */
  private searchEnd = 0;
  /** While an earlier run's batches are shorter than this run's, the next one most likely has the same count. */
  private earlierCount = Infinity;
  /** The batch that most likely comes next. */
  private prepared: Batch | undefined;

  constructor(
    private readonly transport: Transport,
    private readonly pending: PendingRecords,
    private readonly options: Pick<LoadOptions, 'label' | 'onInvalid' | 'signal' | 'timeoutMs'>,
    /** The limits shrink when the server answers 413. */
    public limits: BatchLimits,
  ) {
    this.isSkipping = options.onInvalid === 'skip';
  }

  /** Has the server store or replay one batch from the front of the pending records. It leaves them in the queue. */
  async sendNext(): Promise<ProcessResult | Stop> {
    for (;;) {
      if (this.badRecord?.index === this.pending.firstIndex) return this.badRecord;
      const count = this.nextCount();
      if (count === 0) return this.stopAtRecord(0, INVALID);
      const outcome = await this.send(count);
      if (isKeyReused(outcome)) return this.replayEarlierBatch(outcome, count);
      if (!(outcome instanceof EtlClientError)) return outcome;
      const stop = this.afterRefusal(outcome, count);
      if (stop) return stop;
    }
  }

  /** How many records the next batch has. It is 0 if the first has a fault and may not be skipped. */
  private nextCount(): number {
    const { pending, badRecord } = this;
    let count = Math.min(pending.countWithin(this.limits), this.earlierCount);
    const beforeBadRecord = (badRecord?.index ?? 0) - pending.firstIndex;
    if (beforeBadRecord > 0) count = Math.min(count, beforeBadRecord);
    const toSearch = this.searchEnd - pending.firstIndex;
    if (toSearch > 0) count = Math.min(count, Math.max(toSearch >> 1, 1));
    const faultAt = this.isSkipping ? -1 : this.firstFaultAmong(count);
    return faultAt < 0 ? count : faultAt;
  }

  private async send(count: number, onInvalid: OnInvalid | undefined = this.options.onInvalid): Promise<Outcome> {
    const { pending, options, prepared } = this;
    const { firstIndex } = pending;
    const isPrepared = prepared?.firstIndex === firstIndex && prepared.count === count;
    const { body, key } = isPrepared ? prepared : this.batchAt(firstIndex, count);
    // It is used only once, because a refusal may replace one of its records by a placeholder.
    this.prepared = undefined;
    // The timer lets the request leave first.
    const readAhead = setTimeout(() => this.prepareBatchAt(firstIndex + count), 1);
    try {
      const result = await this.transport.send({ ...processCall(body, () => count, onInvalid), key }, options);
      if (!result.replayed) this.earlierCount = Infinity;
      return result;
    } catch (error) {
      if (error instanceof EtlClientError) return error;
      throw error;
    } finally {
      clearTimeout(readAhead);
    }
  }

  /** Reads and joins the next batch while the server works on this one, so that it can leave as soon as that ends. */
  private prepareBatchAt(firstIndex: number): void {
    const prepare = (): void => {
      this.prepared = this.batchAt(firstIndex, this.pending.countWithin(this.limits, firstIndex));
    };
    // If reading fails, the load learns that from its own next call of `fill`.
    this.pending
      .fill(this.limits, firstIndex)
      .then(prepare)
      .catch(() => {});
  }

  private batchAt(firstIndex: number, count: number): Batch {
    const body = joinBatch(this.pending.from(firstIndex).slice(0, count));
    return { firstIndex, count, body, key: batchKey(this.options.label, firstIndex) };
  }

  /**
   * An earlier run has stored other text under this key, perhaps only because it cut its batch elsewhere. This sends
   * as many records as that batch had. It cannot store anything, since the key is taken.
   */
  private async replayEarlierBatch(reused: EtlClientError, triedCount: number): Promise<ProcessResult | Stop> {
    const { pending } = this;
    const count = reused.storedRecordCount;
    if (!count) return this.stopAtBatch(reused, triedCount, NO_COUNT);
    await pending.fill({ records: count, bytes: Infinity });
    if (pending.entries.length < count) return this.stopAtBatch(reused, pending.entries.length, CHANGED);

    this.earlierCount = count < pending.countWithin(this.limits) ? count : Infinity;
    const outcome = count === triedCount ? reused : await this.send(count);
    if (!isKeyReused(outcome)) return outcome instanceof EtlClientError ? this.stopAtBatch(outcome, count) : outcome;

    // The records may still be the same. The earlier run may have skipped some where this one does not, or the server
    // may have found the first one too large, which it does not say again once the key is taken.
    if (this.isSkipping && !pending.at(0).fault) setTooLargeForServer(pending.at(0));
    const skipped = await this.send(count, 'skip');
    if (isKeyReused(skipped)) return this.stopAtBatch(reused, count, CHANGED);
    if (skipped instanceof EtlClientError) return this.stopAtBatch(skipped, count);
    return this.isSkipping ? skipped : this.stopAtBatch(reused, count, SKIPPED);
  }

  /** Prepares a smaller batch, or returns why the load stops. */
  private afterRefusal(error: EtlClientError, count: number): Stop | undefined {
    const { pending, limits } = this;
    if (error.status === 422) return this.findBadRecord(error, count);
    if (error.status !== 413 || (count === 1 && pending.at(0).fault)) return this.stopAtBatch(error, count);

    if (count === 1 && !this.isSkipping) return this.stopAtBatch(error, 1, TOO_MANY_BYTES);
    if (count === 1) setTooLargeForServer(pending.at(0));
    else if (error.errorCode === 'etl_batch_too_large') this.limits = { ...limits, records: count >> 1 };
    else this.limits = { ...limits, bytes: batchSizeOf(pending.front(count)) * 0.9 };
    return undefined;
  }

  private findBadRecord(error: EtlClientError, count: number): Stop | undefined {
    const { pending, badRecord } = this;
    // The records before a named one were refused too, perhaps only because they refer to a later record. So the
    // load still stops at the one that was named in the whole batch.
    if (badRecord && badRecord.index > pending.firstIndex) return badRecord;
    const [firstError] = error.errors;
    const offset = firstError && recordIndexOf(firstError);
    const isNamed = offset !== undefined && offset < count;

    if (this.isSkipping) {
      // There is no search here: in a part of the batch, the server might reject for good a record that needs another.
      const known = isNamed ? offset : this.firstFaultAmong(count);
      if (known >= 0) return this.stopAtRecord(known, error, NOT_SKIPPED);
      return this.stopAtBatch(error, count, `${error.message} (${NOT_SKIPPED})`);
    }
    if (isNamed) this.badRecord = this.stopAtRecord(offset, error);
    else if (count > 1) this.searchEnd = pending.firstIndex + count;
    else if (error.errorCode !== 'etl_invalid_record') return this.stopAtBatch(error, 1);
    else return this.stopAtRecord(0, error, this.searchEnd > pending.firstIndex ? SEARCHED : undefined);
    return undefined;
  }

  private firstFaultAmong(count: number): number {
    return this.pending.front(count).findIndex(({ fault }) => fault);
  }

  private stopAtBatch(error: EtlClientError, count: number, message = error.message): Stop {
    return { failure: { ...error, message, cause: error.cause }, index: this.pending.firstIndex, count };
  }

  private stopAtRecord(offset: number, failure: Failure, remark?: string): Stop {
    const index = this.pending.firstIndex + offset;
    const { fault } = this.pending.at(offset);
    const own = fault ? [fault] : (failure.errors ?? []).filter((each) => (recordIndexOf(each) ?? offset) === offset);
    const errors = own.map((error) => pointInto(index, error));
    const message = [describeFault(own[0] ?? {}), remark].filter(Boolean).join('; ');
    return { failure: { ...failure, message, errors, cause: failure.cause }, index, count: 1 };
  }
}
