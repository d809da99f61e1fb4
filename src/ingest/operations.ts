// The two things that can be done with a batch, and what each makes of the ledger's answer.
import { hashOwner } from '../idempotency/digest.js';
import { TransientError } from '../internal/transient-error.js';
import { EtlProblem } from '../problems/problem.js';
import type { JobStatus } from '../store/job-status.js';
import { announceDue } from './announce-due.js';
import { accessOf, type Call } from './call.js';
import { newMark } from './once.js';
import { requirePrincipal } from './principal.js';
import type { BatchRequest } from './request.js';
import { jobStoreOf } from './settings.js';
import { useStore } from './store-access.js';
import { parseResult, type Result } from './stored/result.js';
import { idLinesOf, recordCountOf } from './stored/stored-ids.js';
import { takeIn } from './take-in.js';

export interface Processed extends Result {
  /** Those of the stored records, one to a line. */
  readonly idLines: string;
  readonly replayed: boolean;
}

export interface SubmittedJob {
  readonly jobRecordId: string;
  readonly jobStatus: JobStatus;
  readonly replayed: boolean;
}

/** `etl_idempotency_key_reused`, with the size of the batch that the key belongs to. */
export class KeyReused extends EtlProblem {
  constructor(readonly storedRecordCount: number) {
    super('etl_idempotency_key_reused');
  }
}

export async function processBatch(call: Call, request: BatchRequest): Promise<Processed> {
  const mark = newMark();
  const intake = await takeIn(call, request, mark);
  if (intake === 'in_progress') throw new EtlProblem('etl_idempotency_request_in_progress');

  const { stored, isOtherText, readSent } = intake;
  const { receipt, rejected } = parseResult(stored.result);
  // Skipped records must never pass as stored.
  if (isOtherText || (rejected.length > 0 && request.onInvalid !== 'skip')) {
    throw new KeyReused(recordCountOf(stored.response, rejected));
  }
  const idLines = idLinesOf(stored.response, rejected, readSent);
  // By the mark, so that a request whose own commit was found on a second try does not count as a replay.
  return { idLines, receipt, rejected, replayed: stored.mark !== mark };
}

export async function submitBatch(call: Call, request: BatchRequest): Promise<SubmittedJob> {
  const { settings } = call.engine;
  const jobs = jobStoreOf(settings, 'submitJob');
  const mark = newMark();
  const intake = await takeIn(call, request, mark);
  if (intake === 'in_progress') throw new EtlProblem('etl_job_submission_in_progress');
  if (intake.isOtherText) throw new EtlProblem('etl_job_submission_key_reused');

  const id = intake.stored.response;
  const replayed = intake.stored.mark !== mark;
  let jobStatus: JobStatus = 'PENDING';
  if (replayed) {
    const principal = requirePrincipal(request.identity);
    const ref = { id, owner: hashOwner(settings.name, principal) };
    const job = await useStore(accessOf(call, principal), () => jobs.findJob(ref, call.deadline));
    if (!job) throw new TransientError('The job was pruned while its key was replayed');
    if (job.skipsInvalid && request.onInvalid !== 'skip') throw new EtlProblem('etl_job_submission_key_reused');
    jobStatus = job.status;
  }
  if (jobStatus === 'PENDING') announceDue(settings, id, call.correlationId);
  return { jobRecordId: id, jobStatus, replayed };
}
