// Cuts the records of a load into batches, and hands them to `send` in order. If the server finds a batch too large, it
// goes on with smaller ones, and if the server refuses a record without naming it, it searches for that record. What
// becomes of a batch is up to the two kinds of uploader, in batch-uploader.ts and part-uploader.ts.
import { defaultLimits } from '../../json/parse.js';
import { EtlClientError, type Failure } from '../error.js';
import { interrupted } from '../failures.js';
import { describeFault, pointInto, recordIndexOf } from '../faults.js';
import { LONGEST_TIMER_MS, type LoadOptions } from '../options.js';
import { type Transport, withDeadline } from '../transport.js';
import { batchSizeOf, type Entry, setTooLargeForServer } from './entries.js';
import type { BatchLimits, PendingRecords } from './pending.js';

/** Why the load cannot go on, and which records that is about. */
export interface Stop {
  readonly failure: Failure;
  readonly index: number;
  readonly count: number;
}

const TOO_MANY_BYTES = 'it has too many bytes for the server, as sent or with its numbers written out';
const NOT_SKIPPED = 'the server does not skip this, and refused the whole batch';
const SEARCHED = 'it was sent without the records after it, which it may need';

const INVALID: Failure = { errorCode: 'etl_invalid_record', action: 'fix', message: '' };

/** Gives the error of a call as its value. */
export function outcomeOf<T>(call: Promise<T>): Promise<T | EtlClientError> {
  return call.catch((error) => (error instanceof EtlClientError ? error : Promise.reject(error)));
}

/** `Sent` is the server's answer to a batch that it has taken. */
export abstract class Uploader<Sent extends object> {
  protected readonly isSkipping: boolean;
  /** The limits shrink when the server answers 413. */
  protected limits: BatchLimits;
  /** A bad record that the server has named. The records before it are sent first, and then the load stops at it. */
  private badRecord: Stop | undefined;
  /** The server has refused a record before this index without naming it, so batches are halved until it is found. */
  private searchEnd = 0;

  constructor(
    protected readonly transport: Transport,
    protected readonly pending: PendingRecords,
    protected readonly options: Omit<LoadOptions, 'onRejected'>,
  ) {
    this.isSkipping = options.onInvalid === 'skip';
    this.limits = { records: options.batchSize ?? defaultLimits.maxBatchRecords, bytes: pending.maxBatchBytes };
  }

  /** Sends the first `count` pending records, and leaves them in the queue. After an error, a smaller batch may follow. */
  protected abstract send(count: number): Promise<Sent | EtlClientError | Stop>;

  /** How many records an answer is about. */
  protected abstract countOf(sent: Sent): number;

  /** Sends all records, and awaits `onSent` after each batch. If the load stops before its end, it returns why. */
  async sendAll(onSent: (sent: Sent, entries: Entry[]) => Promise<void>): Promise<Stop | undefined> {
    for (;;) {
      const outcome = await this.unlessAborted(() => this.sendNext());
      if (!outcome || 'failure' in outcome) return outcome as Stop | undefined;
      await onSent(outcome, this.pending.take(this.countOf(outcome)));
    }
  }

  /** Reading the records has no time limit. Only the signal ends that wait. */
  private unlessAborted<T>(step: () => Promise<T>): Promise<T | Stop> {
    const { signal } = this.options;
    if (!signal) return step();
    return withDeadline(LONGEST_TIMER_MS, signal, (deadline) =>
      deadline.race(step()).catch((error) => {
        if (!deadline.reason) throw error;
        return { failure: interrupted(deadline.reason), index: this.pending.firstIndex, count: 1 };
      }),
    );
  }

  /** Gives `undefined` once the records have ended. */
  private async sendNext(): Promise<Sent | Stop | undefined> {
    await this.pending.fill(this.limits);
    if (this.pending.entries.length === 0) return undefined;
    for (;;) {
      if (this.badRecord?.index === this.pending.firstIndex) return this.badRecord;
      const count = this.nextCount();
      if (count === 0) return this.stopAtRecord(0, INVALID);
      const outcome = await this.send(count);
      if (!(outcome instanceof EtlClientError)) return outcome;
      const stop = this.afterRefusal(outcome, count);
      if (stop) return stop;
    }
  }

  protected countWithinLimits(): number {
    return this.pending.countWithin(this.limits);
  }

  /** How many records the next batch has. It is 0 if the first has a fault and may not be skipped. */
  private nextCount(): number {
    const { pending, badRecord } = this;
    let count = this.countWithinLimits();
    const beforeBadRecord = (badRecord?.index ?? 0) - pending.firstIndex;
    if (beforeBadRecord > 0) count = Math.min(count, beforeBadRecord);
    const toSearch = this.searchEnd - pending.firstIndex;
    if (toSearch > 0) count = Math.min(count, Math.max(toSearch >> 1, 1));
    const faultAt = this.isSkipping ? -1 : this.firstFaultAmong(count);
    return faultAt < 0 ? count : faultAt;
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

  protected stopAtBatch(error: EtlClientError, count: number, message = error.message): Stop {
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
