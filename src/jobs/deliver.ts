// Brings claimed jobs to the target, and commits them.
import { Delivery, type Sender } from '../ingest/delivery.js';
import { parseResult, printResult } from '../ingest/result.js';
import { onlyAppends, type Settings } from '../ingest/settings.js';
import type { Deadline } from '../internal/deadline.js';
import type { JsonObject } from '../json/exact-number.js';
import { appendingTargets } from '../store/built-in.js';
import type { Claim, ClaimedJob, ClaimRequest } from '../store/job-queue.js';
import type { Work } from '../store/key-store.js';

const GROUP = { maxJobs: 128, maxRecords: 2_000 };

/** Several jobs make one batch only where that stores and counts the same as one by one. */
export const groupFor = (settings: Settings): ClaimRequest['group'] => (onlyAppends(settings) ? GROUP : undefined);

/** Gives `false` if the claim was lost. */
export async function deliverJob(
  { target, around }: Settings,
  claim: Claim<unknown>,
  deadline: Deadline,
  wantsNext: () => boolean,
): Promise<boolean> {
  const job = claim.jobs[0] as ClaimedJob;
  const batch = { bytes: Buffer.from(job.payload), rejected: parseResult(job.result).rejected };
  const delivery = new Delivery(batch, senderOf(job), around);
  return delivery.untilAccepted(() => claim.complete(delivery.work(target, job.attemptCount), deadline, { wantsNext }));
}

/** Succeeds only if every record becomes a row, since only then is each job's share of the receipt known. */
export async function deliverGroup({ target }: Settings, claim: Claim<unknown>, deadline: Deadline): Promise<true> {
  const parts = claim.jobs.map(({ payload, recordCount, result }) => {
    const { rejected } = parseResult(result);
    return { elements: payload.trim().slice(1, -1).trim(), count: recordCount - rejected.length, rejected };
  });
  const json = `[${parts.flatMap(({ elements }) => elements || []).join()}]`;
  const total = parts.reduce((sum, { count }) => sum + count, 0);
  // Parsing would take half of the worker's time, for records that were checked at intake and are now only counted.
  const records = appendingTargets.get(target)?.readsMembers ? undefined : new Array<JsonObject>(total).fill({});
  const sender: Sender = { ...senderOf(claim.jobs[0] as ClaimedJob), onInvalid: 'refuse' };
  const batch = { bytes: Buffer.from(json), json, records, rejected: [] };
  const write = new Delivery(batch, sender, undefined).work(target, 1);

  const writeAll: Work<unknown> = async (tx, limit) => {
    if ((await write(tx, limit)) !== receiptFor(total)) throw new Error('The table did not take every record');
    return undefined;
  };
  const results = parts.map(({ count, rejected }) => printResult({ receipt: receiptFor(count), rejected }));
  if (await claim.complete(writeAll, deadline, { results })) return true;
  throw new Error('A job of the group was cancelled');
}

const receiptFor = (inserted: number): string => JSON.stringify({ inserted, updated: 0, unchanged: 0 });

function senderOf({ id, principal, context, correlationId, skipsInvalid }: ClaimedJob): Sender {
  const identity = { principal, contextJson: context };
  return { identity, correlationId, jobId: id, onInvalid: skipsInvalid ? 'skip' : 'refuse' };
}
