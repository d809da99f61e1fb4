import { randomUUID } from 'node:crypto';
import { hashKey, hashOwner } from '../idempotency/digest.js';
import { parseIdempotencyKey } from '../idempotency/key.js';
import { announceDue } from '../ingest/maintenance.js';
import { withRetry } from '../ingest/retry.js';
import { targetWork } from '../ingest/target-work.js';
import { TransientError } from '../internal/transient-error.js';
import type { JobStatus } from '../store/job-status.js';
import { type Exchange, identify, requirePrincipal } from './exchange.js';
import { takeIn } from './intake.js';
import { type EtlResponse, jsonResponse, pathReference } from './messages.js';

/** `POST /jobs`. The ledger keeps the job's id. */
export async function submitJob(exchange: Exchange): Promise<EtlResponse> {
  const { request, deadline, correlationId, server } = exchange;
  const { name: api, store, target, retry } = server.settings;
  const identity = await identify(exchange);
  const principal = requirePrincipal(identity);
  const hash = hashKey(api, principal, 'jobs', parseIdempotencyKey(request.header('idempotency-key')));
  const owner = hashOwner(api, principal);
  const newId = randomUUID();

  const id = await takeIn(exchange, {
    identity,
    keyHash: hash,
    inProgress: 'etl_job_submission_in_progress',
    reused: 'etl_job_submission_key_reused',
    plan(batch, digest) {
      const job = {
        id: newId,
        key: { api, hash, digest, response: newId },
        owner,
        principal,
        context: identity.contextJson,
        payload: batch.bytes,
        recordCount: batch.ids.length,
        correlationId,
        check: target.check && targetWork(target.check, batch, identity),
      };
      return { response: newId, store: () => store.submitJob(job, deadline) };
    },
  });

  // By the id, so that a request whose own commit was found on a second try does not count as a replay.
  const replayed = id !== newId;
  let jobStatus: JobStatus = 'PENDING';
  if (replayed) {
    const job = await withRetry(retry, deadline, () => store.findJob({ owner, id }, deadline));
    if (!job) throw new TransientError('The job was pruned while its key was replayed');
    jobStatus = job.status;
  }
  if (jobStatus === 'PENDING') announceDue(server.settings, id, correlationId);

  const statusUrl = `${pathReference(request.path).replace(/\/$/, '')}/${id}`;
  const headers = { location: statusUrl, 'idempotency-replayed': String(replayed) };
  return jsonResponse(202, { jobRecordId: id, jobStatus, statusUrl }, headers);
}
