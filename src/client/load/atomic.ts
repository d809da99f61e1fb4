// An atomic load: upload the parts, submit their list as a job, and wait for that job.
//
// Its key is made from the label alone. So a rerun uploads the same parts again, its submission is a replay, and it waits
// for the job of the first run. Other records or options under that label are refused, and nothing is applied twice.
import { findDefinition } from '../../problems/catalog.js';
import { isActive } from '../../store/job-status.js';
import { EtlClientError, type Failure } from '../error.js';
import { LONGEST_TIMER_MS, type LoadOptions, POLL_INTERVAL_MS } from '../options.js';
import { type JobWithReceipt, pollCall, readSubmission } from '../responses.js';
import { pause, type Transport, withDeadline } from '../transport.js';
import { EtlLoadError } from './error.js';
import { atomicKey } from './keys.js';
import { PartUploader, stopAtErrors } from './part-uploader.js';
import type { PendingRecords } from './pending.js';
import { addCommit, type LoadProgress, noProgress } from './progress.js';
import { outcomeOf, type Stop } from './uploader.js';

/** The first look at the job comes early, since a small load is done long before the server's `Retry-After` has passed. */
const FIRST_LOOK_MS = 100;

const LABEL_TAKEN =
  'An earlier load under this label had other records, other options for a snapshot, or other batch limits. ' +
  'If that load did not fail, it has been or will be applied. To apply this one too, give a new label.';

export async function loadAtomically(
  transport: Transport,
  pending: PendingRecords,
  options: Omit<LoadOptions, 'onRejected'>,
): Promise<LoadProgress> {
  const { label, snapshot, signal, onProgress } = options;
  let progress: LoadProgress = { ...noProgress, uploaded: 0 };

  async function report(change: Partial<LoadProgress>): Promise<void> {
    progress = { ...progress, ...change };
    await onProgress?.(progress);
  }

  function stopWith({ failure, count, index }: Stop): never {
    throw new EtlLoadError(failure, count, progress, index);
  }

  async function orStop<T>(call: Promise<T>): Promise<T> {
    const outcome = await outcomeOf(call);
    if (!(outcome instanceof EtlClientError)) return outcome;
    const message = outcome.errorCode === 'etl_job_submission_key_reused' ? LABEL_TAKEN : outcome.message;
    return stopWith({ failure: { ...outcome, message, cause: outcome.cause }, index: 0, count: 0 });
  }

  const uploader = new PartUploader(transport, pending, options);
  const stop = await uploader.sendAll(() => report({ uploaded: pending.firstIndex })).finally(() => uploader.close());
  if (stop) stopWith(stop);
  const count = pending.firstIndex;
  // A snapshot without records says that there are no rows. Any other load without records has nothing to say.
  if (count === 0 && !snapshot) return progress;

  const body = JSON.stringify({ parts: uploader.partIds, snapshot });
  const call = { path: '/loads', option: 'loads', key: atomicKey(label), body, read: readSubmission };
  const submitted = await orStop(transport.send(call, options));
  await report({ job: { jobRecordId: submitted.jobRecordId, jobStatus: submitted.jobStatus } });

  let job: JobWithReceipt;
  let delayMs = FIRST_LOOK_MS;
  // The job may take any time. Each look at it is tried until its time limit, so the wait outlasts a restart of the server.
  const look = { ...pollCall(submitted.jobRecordId), attempts: Infinity };
  do {
    await withDeadline(LONGEST_TIMER_MS, signal, (deadline) => pause(deadline, delayMs));
    const answer = await orStop(transport.send(look, options));
    job = answer.job;
    delayMs = Math.max(answer.askedMs, POLL_INTERVAL_MS);
    await report({ job });
  } while (isActive(job.jobStatus));

  if (job.jobStatus !== 'SUCCEEDED') {
    const failure = failureOf(job);
    stopWith(stopAtErrors(failure) ?? { failure, index: 0, count: 0 });
  }
  const { result = {} } = job;
  const replayed = (submitted.replayed && !isActive(submitted.jobStatus)) || result.superseded === true;
  await report(addCommit(progress, count, { rejected: [], replayed, result }, snapshot !== undefined));
  return progress;
}

function failureOf({ jobRecordId, failureCode, errors, missing }: JobWithReceipt): Failure {
  const job = `The job ${jobRecordId}`;
  if (!failureCode) return { errorCode: 'job_cancelled', action: 'never', message: `${job} was cancelled.` };
  const first = errors?.[0];
  let why = `${job} failed (${failureCode}).`;
  if (!errors && failureCode === 'etl_invalid_record')
    why += ' The server would name the records with extendedProblems on.';
  if (first?.pointer === '' && first.detail) why = `The load ${first.detail} (${first.rule}).`;
  if (missing !== undefined) {
    why = `The snapshot would remove ${missing} ${missing === 1 ? 'row' : 'rows'}, which is more than it may (${failureCode}).`;
  }
  // Sending the load again only finds the same failed job, so `backoff` would be wrong advice.
  const action = findDefinition(failureCode)?.retry === 'fix' ? 'fix' : 'operator';
  return { errorCode: failureCode, action, errors: errors ?? [], message: why };
}
