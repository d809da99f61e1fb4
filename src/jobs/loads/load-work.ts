// The work of a load's job. It reads the parts one at a time, in the job's transaction. A plain load calls the target for
// each of them, and a snapshot gives them all to the target's `snapshot`. Each part that is read renews the time limit.
import { setImmediate as yieldToEventLoop } from 'node:timers/promises';
import type { Settings } from '../../ingest/settings.js';
import { parseValue, printReceipt } from '../../ingest/stored/result.js';
import { type BatchOrigin, Delivery } from '../../ingest/target/delivery.js';
import { isRefusal, pointIntoLoad, pointIntoSent } from '../../ingest/target/pointers.js';
import type { Deadline } from '../../internal/deadline.js';
import type { JsonObject } from '../../json/exact-number.js';
import { EtlProblem } from '../../problems/problem.js';
import { TextRecords } from '../../records/forms.js';
import type { ClaimedJob } from '../../store/job-queue.js';
import type { Work } from '../../store/key-store.js';
import type { ReadPart } from '../../store/load-store.js';
import { isReceipt } from '../../store/receipt.js';
import type { LoadBatch } from '../../store/writer.js';
import { loadStoreOf } from './expiry.js';
import type { LoadPlan } from './plan.js';
import { addReceipt } from './receipts.js';

/** The result of a snapshot that wrote nothing, because a later one has already replaced all that it would have written. */
const SUPERSEDED = JSON.stringify({ superseded: true });

export function loadWork(settings: Settings, job: ClaimedJob, origin: BatchOrigin): Work<unknown> {
  const { writer } = settings;
  const { parts, snapshot }: LoadPlan = JSON.parse(job.payload);

  async function writeParts(batches: Batches, tx: unknown, deadline: Deadline): Promise<string | undefined> {
    const partOrigin = { ...origin, hasOtherParts: parts.length > 1 };
    let total: JsonObject | undefined;
    for await (const { records, offset } of batches) {
      const work = new Delivery({ records, rejected: [] }, partOrigin, writer).work(job.attemptCount);
      try {
        const receipt = parseValue(await work(tx, deadline));
        if (receipt) total = addReceipt(total, receipt as JsonObject);
      } catch (error) {
        throw isRefusal(error) ? pointIntoLoad(error, offset) : error;
      }
    }
    return total && printReceipt(total);
  }

  async function writeSnapshot(batches: Batches, tx: unknown, deadline: Deadline): Promise<string | undefined> {
    // The host may have turned snapshots off since this one was submitted.
    if (!writer.snapshot) throw new EtlProblem('etl_snapshot_not_offered');
    const { recordCount, attemptCount } = job;
    const maxMissing = snapshot?.maxMissing ?? (recordCount === 0 ? 0 : undefined);
    const noRecords = { records: TextRecords.stored('[]', { count: 0 }), rejected: [] };
    const context = new Delivery(noRecords, origin, writer).context(attemptCount, tx, deadline);
    const input = { batches, recordCount, noteProgress: () => deadline.renew() };
    const value = await writer.snapshot(input, Object.assign(context, { maxMissing })).catch((error) => {
      throw isRefusal(error) ? pointIntoSent(error, writer.keptDepth) : error;
    });
    return isReceipt(value) ? printReceipt(value) : undefined;
  }

  return async (tx, deadline) => {
    const readPart = await loadStoreOf(settings).openLoad(tx, job.id, parts, deadline);
    if (readPart === 'superseded') return SUPERSEDED;
    const batches = new Batches(readPart, parts.length, deadline);
    try {
      return await (snapshot ? writeSnapshot : writeParts)(batches, tx, deadline);
    } catch (error) {
      // That is no failure of the job. The store will find that the claim has ended, and commit nothing.
      if (batches.isJobLost) return undefined;
      throw error;
    }
  };
}

class Batches implements AsyncIterable<LoadBatch> {
  /** This is set once the job turns out to have been cancelled or taken over. */
  isJobLost = false;

  constructor(
    private readonly readPart: ReadPart,
    private readonly partCount: number,
    private readonly deadline: Deadline,
  ) {}

  async *[Symbol.asyncIterator](): AsyncGenerator<LoadBatch> {
    const { deadline } = this;
    for (let position = 0, offset = 0; position < this.partCount; position++) {
      // A store that never waits for I/O would otherwise hold up the whole process until the load is done.
      await yieldToEventLoop();
      deadline.check();
      deadline.renew();
      const part = await this.readPart(position, deadline);
      this.isJobLost = !part;
      if (!part) throw new Error('The job was cancelled or taken over');
      const { payload, recordCount: count, notes } = part;
      yield { records: TextRecords.stored(payload, { count, typeNotes: notes && JSON.parse(notes) }), offset };
      offset += count;
    }
    deadline.renew();
  }
}
