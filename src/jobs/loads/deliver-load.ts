// Gives a load to the writer, and commits it. The parts are read one at a time, in the job's transaction. A plain load calls
// the target for each of them, and a snapshot gives them all to the target's `snapshot`. Each part renews the time limit.
import { setImmediate as yieldToEventLoop } from 'node:timers/promises';
import { loadStoreOf, type Settings } from '../../ingest/settings.js';
import { parseValue, printReceipt } from '../../ingest/stored/result.js';
import { type BatchOrigin, Delivery } from '../../ingest/target/delivery.js';
import { isRefusal, pointIntoLoad, pointIntoSent } from '../../ingest/target/pointers.js';
import type { Deadline } from '../../internal/deadline.js';
import type { JsonObject } from '../../json/exact-number.js';
import { EtlProblem } from '../../problems/problem.js';
import { TextRecords } from '../../records/forms.js';
import { sqlStateOf } from '../../store/error-facts.js';
import type { Claim, ClaimedJob } from '../../store/job-queue.js';
import type { ReadPart } from '../../store/load-store.js';
import { isReceipt } from '../../store/receipt.js';
import type { TargetContext } from '../../store/target.js';
import type { LoadBatch, SnapshotInput } from '../../store/writer.js';
import type { LoadPlan } from './plan.js';
import { addReceipt } from './receipts.js';

/** The result of a snapshot that wrote nothing, because a later one has already replaced all that it would have written. */
const SUPERSEDED = JSON.stringify({ superseded: true });

/** The SQLSTATEs of the constraints that can be deferred: a foreign key, a unique constraint and an exclusion constraint. */
const DEFERRABLE = /^23(503|505|P01)$/;

type LoadWork = (batches: Batches, tx: unknown, deadline: Deadline) => Promise<string | undefined>;

/** Returns `false`, and commits nothing, if the job was cancelled or taken over. */
export async function deliverLoad(
  settings: Settings,
  claim: Claim<unknown>,
  origin: BatchOrigin,
  jobDeadline: Deadline,
): Promise<boolean> {
  const { writer } = settings;
  const job = claim.jobs[0] as ClaimedJob;
  const { parts, snapshot }: LoadPlan = JSON.parse(job.payload);

  /** Runs the work in a new transaction, and commits it. */
  function complete(work: LoadWork): Promise<boolean> {
    return claim.complete(async (tx, deadline) => {
      const readPart = await loadStoreOf(settings).openLoad(tx, job.id, parts, deadline);
      if (readPart === 'superseded') return SUPERSEDED;
      const batches = new Batches(readPart, parts.length, deadline);
      // A lost job has not failed. The store will find that the claim has ended, and commit nothing.
      return work(batches, tx, deadline).catch((error) => (batches.isJobLost ? undefined : Promise.reject(error)));
    }, jobDeadline);
  }

  /** Calls a member of the writer that takes the whole load. */
  function giveWhole(
    call: (load: SnapshotInput, context: TargetContext<unknown>) => Promise<unknown>,
    ...[batches, tx, deadline]: Parameters<LoadWork>
  ): Promise<unknown> {
    const noRecords = { records: TextRecords.stored('[]', { count: 0 }), rejected: [] };
    const context = new Delivery(noRecords, origin, writer).context(job.attemptCount, tx, deadline);
    const load = { batches, recordCount: job.recordCount, noteProgress: () => deadline.renew() };
    return call(load, context).catch((error) => {
      throw isRefusal(error) ? pointIntoSent(error, writer.keptDepth) : error;
    });
  }

  async function writeParts(batches: Batches, tx: unknown, deadline: Deadline): Promise<string | undefined> {
    const partOrigin = { ...origin, hasOtherParts: parts.length > 1 };
    let total: string | undefined;
    for await (const { records, offset } of batches) {
      const work = new Delivery({ records, rejected: [] }, partOrigin, writer).work(job.attemptCount);
      try {
        const receipt = parseValue(await work(tx, deadline));
        // Printing the sum after each part stops a load whose sum has passed the limit of a receipt.
        if (receipt) total = printReceipt(addReceipt(parseValue(total), receipt as JsonObject));
      } catch (error) {
        throw isRefusal(error) ? pointIntoLoad(error, offset) : error;
      }
    }
    return total;
  }

  async function writeSnapshot(...run: Parameters<LoadWork>): Promise<string | undefined> {
    const write = writer.snapshot;
    // The host may have turned snapshots off since this one was submitted.
    if (!write) throw new EtlProblem('etl_snapshot_not_offered');
    const maxMissing = snapshot?.maxMissing ?? (job.recordCount === 0 ? 0 : undefined);
    const value = await giveWhole((load, context) => write(load, Object.assign(context, { maxMissing })), ...run);
    return isReceipt(value) ? printReceipt(value) : undefined;
  }

  if (snapshot) return complete(writeSnapshot);
  try {
    return await complete(writeParts);
  } catch (error) {
    const { findLoadFaults } = writer;
    if (!findLoadFaults || isRefusal(error) || !DEFERRABLE.test(sqlStateOf(error) ?? '')) throw error;
    // The job fails either way. If the search names no record or has trouble of its own, the first error stands.
    const search: LoadWork = (...run) => giveWhole(findLoadFaults, ...run).then(() => Promise.reject(error));
    return complete(search).catch((found) => Promise.reject(isRefusal(found) ? found : error));
  }
}

/** The parts of a load. Each loop over them reads them from the store again. */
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
