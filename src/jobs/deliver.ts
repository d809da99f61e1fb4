// Gives the jobs of a group to the writer, and commits them.
//
// A single job is delivered as a request's batch is. Several jobs share a transaction where the writer has `openGroup` or
// the host has asked for it, and each must then store, reject and count what it would by itself. So no record is skipped in
// such a group: after any refusal the runner hands its jobs back, and each runs again alone.

import type { Settings } from '../ingest/settings.js';
import { parseResult, parseTypeNotes, printResult } from '../ingest/stored/result.js';
import { type BatchOrigin, Delivery } from '../ingest/target/delivery.js';
import type { Remainder } from '../ingest/target/remainder.js';
import type { Deadline } from '../internal/deadline.js';
import { TextRecords } from '../records/forms.js';
import type { Claim, ClaimedJob } from '../store/job-queue.js';
import type { Work } from '../store/key-store.js';
import type { Writer } from '../store/writer.js';
import { deliverLoad } from './loads/deliver-load.js';
import { isLoad } from './loads/plan.js';

type Results = (string | undefined)[];

/** Returns `false`, and commits nothing, if one of the jobs was cancelled or taken over. */
export function deliver(
  settings: Settings,
  claim: Claim<unknown>,
  deadline: Deadline,
  wantsNext: () => boolean,
): Promise<boolean> {
  const { writer } = settings;
  const { jobs } = claim;
  const first = jobs[0] as ClaimedJob;
  if (isLoad(first)) return deliverLoad(settings, claim, originOf(first), deadline);
  if (jobs.length === 1) {
    const delivery = new Delivery(batchOf(first), originOf(first), writer);
    return delivery.untilAccepted(() => claim.complete(delivery.work(first.attemptCount), deadline, { wantsNext }));
  }

  const results: Results = [];
  const writeAll: Work<unknown> = async (tx, limit) => {
    const write = (await writer.openGroup?.(tx, first.principal)) === 'as_one_batch' ? writeAsOneBatch : writeJobByJob;
    results.push(...(await write(writer, jobs, tx, limit)));
    return undefined;
  };
  return claim.complete(writeAll, deadline, { results, wantsNext });
}

async function writeJobByJob(
  writer: Writer,
  jobs: readonly ClaimedJob[],
  tx: unknown,
  deadline: Deadline,
): Promise<Results> {
  const results: Results = [];
  for (const job of jobs) results.push(await workWithoutSkipping(writer, batchOf(job), job)(tx, deadline));
  return results;
}

/** The batch has one receipt. Each job's part of it is known only if every record has become a row. */
async function writeAsOneBatch(
  writer: Writer,
  jobs: readonly ClaimedJob[],
  tx: unknown,
  deadline: Deadline,
): Promise<Results> {
  const parts = jobs.map(({ payload, recordCount, result }) => {
    const { rejected } = parseResult(result);
    return { elements: payload.trim().slice(1, -1).trim(), count: recordCount - rejected.length, rejected };
  });
  const json = `[${parts.flatMap(({ elements }) => elements || []).join()}]`;
  const total = parts.reduce((sum, { count }) => sum + count, 0);
  const batch = { records: TextRecords.stored(json, { count: total }), rejected: [] };
  const receipt = await workWithoutSkipping(writer, batch, jobs[0] as ClaimedJob)(tx, deadline);
  if (receipt !== receiptFor(total)) throw new Error('The table did not take every record');
  return parts.map(({ count, rejected }) => printResult({ receipt: receiptFor(count), rejected }));
}

function workWithoutSkipping(writer: Writer, batch: Remainder, job: ClaimedJob): Work<unknown> {
  return new Delivery(batch, { ...originOf(job), onInvalid: 'refuse' }, writer).work(job.attemptCount);
}

const receiptFor = (inserted: number): string => JSON.stringify({ inserted, updated: 0, unchanged: 0 });

function batchOf({ payload, result }: ClaimedJob): Remainder {
  const records = TextRecords.stored(payload, { typeNotes: parseTypeNotes(result) });
  return { records, rejected: parseResult(result).rejected };
}

function originOf({ id, principal, context, correlationId, skipsInvalid }: ClaimedJob): BatchOrigin {
  const identity = { principal, contextJson: context };
  return { identity, correlationId, jobId: id, onInvalid: skipsInvalid ? 'skip' : 'refuse' };
}
