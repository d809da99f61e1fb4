// Brings claimed jobs to the target, and commits them.
import { Delivery, type Sender } from '../ingest/delivery.js';
import { parseResult, printResult } from '../ingest/result.js';
import { onlyAppends, type Settings } from '../ingest/settings.js';
import type { Deadline } from '../internal/deadline.js';
import type { Claim, ClaimedJob, ClaimRequest } from '../store/job-queue.js';
import type { Work } from '../store/key-store.js';

const GROUP = { maxJobs: 64, maxRecords: 1_000 };

/** Several jobs make one batch only where that stores and counts the same as one by one. */
export const groupFor = (settings: Settings): ClaimRequest['group'] => (onlyAppends(settings) ? GROUP : undefined);

/** Gives `false` if the claim was lost. */
export function deliver(settings: Settings, claim: Claim<unknown>, deadline: Deadline): Promise<boolean> {
  return (claim.jobs.length > 1 ? deliverGroup : deliverOne)(settings, claim, deadline);
}

async function deliverOne({ target, around }: Settings, claim: Claim<unknown>, deadline: Deadline): Promise<boolean> {
  const job = claim.jobs[0] as ClaimedJob;
  const batch = { bytes: Buffer.from(job.payload), rejected: parseResult(job.result).rejected };
  const delivery = new Delivery(batch, senderOf(job), around);
  for (;;) {
    try {
      return await claim.complete(delivery.work(target, job.attemptCount), deadline);
    } catch (error) {
      if (!delivery.skipRefused(error)) throw error;
    }
  }
}

/** Succeeds only if every record becomes a row, since only then is each job's share of the receipt known. */
function deliverGroup({ target }: Settings, claim: Claim<unknown>, deadline: Deadline): Promise<boolean> {
  const parts = claim.jobs.map(({ payload, recordCount, result }) => {
    const { rejected } = parseResult(result);
    return { elements: payload.trim().slice(1, -1).trim(), count: recordCount - rejected.length, rejected };
  });
  const json = `[${parts.flatMap(({ elements }) => elements || []).join()}]`;
  const sender: Sender = { ...senderOf(claim.jobs[0] as ClaimedJob), onInvalid: 'refuse' };
  const write = new Delivery({ bytes: Buffer.from(json), rejected: [] }, sender, undefined).work(target, 1);
  const total = parts.reduce((sum, { count }) => sum + count, 0);

  const writeAll: Work<unknown> = async (tx, limit) => {
    if ((await write(tx, limit)) !== receiptFor(total)) throw new Error('The table did not take every record');
    return undefined;
  };
  const results = parts.map(({ count, rejected }) => printResult({ receipt: receiptFor(count), rejected }));
  return claim.complete(writeAll, deadline, results);
}

const receiptFor = (inserted: number): string => JSON.stringify({ inserted, updated: 0, unchanged: 0 });

function senderOf({ id, principal, context, correlationId, skipsInvalid }: ClaimedJob): Sender {
  const identity = { principal, contextJson: context };
  return { identity, correlationId, jobId: id, onInvalid: skipsInvalid ? 'skip' : 'refuse' };
}
