// Brings claimed jobs to the target, and commits them.

import type { Settings } from '../ingest/settings.js';
import { parseResult, parseTypeNotes, printResult } from '../ingest/stored/result.js';
import { type BatchOrigin, Delivery } from '../ingest/target/delivery.js';
import type { Remainder } from '../ingest/target/remainder.js';
import type { Deadline } from '../internal/deadline.js';
import { TextRecords } from '../records/forms.js';
import type { Claim, ClaimedJob, ClaimRequest } from '../store/job-queue.js';
import type { Work } from '../store/key-store.js';
import type { Writer } from '../store/writer.js';

const GROUP = { maxJobs: 128, maxRecords: 2_000 };

/** Several jobs share a transaction only where that stores and counts the same as one by one. */
export const groupFor = (settings: Settings): ClaimRequest['group'] => (settings.writer.openGroup ? GROUP : undefined);

/** Gives `false` if the claim was lost. */
export async function deliverJob(
  { writer }: Settings,
  claim: Claim<unknown>,
  deadline: Deadline,
  wantsNext: () => boolean,
): Promise<boolean> {
  const job = claim.jobs[0] as ClaimedJob;
  const delivery = new Delivery(batchOf(job), senderOf(job), writer);
  return delivery.untilAccepted(() => claim.complete(delivery.work(job.attemptCount), deadline, { wantsNext }));
}

/** Commits all the jobs or throws. No record is skipped here: after a refusal, each job runs again by itself. */
export async function deliverGroup(
  { writer }: Settings,
  claim: Claim<unknown>,
  deadline: Deadline,
  wantsNext: () => boolean,
): Promise<true> {
  const { jobs } = claim;
  const results: (string | undefined)[] = [];

  const writeAll: Work<unknown> = async (tx, limit) => {
    if ((await writer.openGroup?.(tx, (jobs[0] as ClaimedJob).principal)) === 'as_one_batch') {
      results.push(...(await writeAsOneBatch(writer, jobs, tx, limit)));
    } else {
      for (const job of jobs) results.push(await writeWithoutSkipping(writer, batchOf(job), job)(tx, limit));
    }
    return undefined;
  };
  if (await claim.complete(writeAll, deadline, { results, wantsNext })) return true;
  throw new Error('A job of the group was cancelled');
}

/** Gives each job's result. That is known only if every record has become a row, so it throws otherwise. */
async function writeAsOneBatch(
  writer: Writer,
  jobs: readonly ClaimedJob[],
  tx: unknown,
  deadline: Deadline,
): Promise<(string | undefined)[]> {
  const parts = jobs.map(({ payload, recordCount, result }) => {
    const { rejected } = parseResult(result);
    return { elements: payload.trim().slice(1, -1).trim(), count: recordCount - rejected.length, rejected };
  });
  const json = `[${parts.flatMap(({ elements }) => elements || []).join()}]`;
  const total = parts.reduce((sum, { count }) => sum + count, 0);
  const batch = { records: TextRecords.stored(json, { count: total }), rejected: [] };
  const receipt = await writeWithoutSkipping(writer, batch, jobs[0] as ClaimedJob)(tx, deadline);
  if (receipt !== receiptFor(total)) throw new Error('The table did not take every record');
  return parts.map(({ count, rejected }) => printResult({ receipt: receiptFor(count), rejected }));
}

function writeWithoutSkipping(writer: Writer, batch: Remainder, job: ClaimedJob): Work<unknown> {
  return new Delivery(batch, { ...senderOf(job), onInvalid: 'refuse' }, writer).work(job.attemptCount);
}

const receiptFor = (inserted: number): string => JSON.stringify({ inserted, updated: 0, unchanged: 0 });

function batchOf({ payload, result }: ClaimedJob): Remainder {
  const records = TextRecords.stored(payload, { typeNotes: parseTypeNotes(result) });
  return { records, rejected: parseResult(result).rejected };
}

function senderOf({ id, principal, context, correlationId, skipsInvalid }: ClaimedJob): BatchOrigin {
  const identity = { principal, contextJson: context };
  return { identity, correlationId, jobId: id, onInvalid: skipsInvalid ? 'skip' : 'refuse' };
}
