// The way of one batch, for HTTP (http/handle.ts) and for calls from code (from-code.ts):
//
// 1. Identify. `identifyBatch` checks the principal and the key, and refuses the request if the API is overloaded.
// 2. Read. The route or the call from code gets the body's bytes, and passes them to `processBatch` or `submitBatch`.
// 3. Check. `takeIn` waits for a slot, and `checkAndCommit` applies the record rules, the schema and the transform.
// 4. Once. `commit` has the store take the key and write the rows, or the job, in one transaction. A dry run has no
//    key, and its transaction is rolled back.
// 5. Render. `processBatch` and `submitBatch` compare the ledger's answer with the request, and give the result.
import { randomUUID } from 'node:crypto';
import { digestPayload, hashKey, hashPrincipal } from '../idempotency/digest.js';
import type { Slot } from '../internal/limiter.js';
import { TransientError } from '../internal/transient-error.js';
import { readArray } from '../json/reader.js';
import { EtlProblem } from '../problems/problem.js';
import { type Batch, checkBatch, mayHaveSideEffects } from '../records/batch.js';
import { noteTypes } from '../records/type-notes.js';
import type { JobStatus } from '../store/job-status.js';
import type { NewJob } from '../store/job-store.js';
import type { KeyOutcome, KeyStore, NewKey, StoredKey, Work } from '../store/key-store.js';
import { announceDue } from './announce-due.js';
import type { Call } from './call.js';
import { RunningKey } from './limits/running-key.js';
import { newMark } from './mark.js';
import { callerOf, type Identity, requirePrincipal } from './principal.js';
import type { BatchRequest, Committed, Endpoint, Intake } from './request.js';
import { jobStoreOf } from './settings.js';
import { parseResult, printResult, type Result } from './stored/result.js';
import { idLinesOf, parseIds, printIds, recordCountOf, type StoredIds, storedIdsOf } from './stored/stored-ids.js';
import { Delivery } from './target/delivery.js';
import { useKeyStore, useStore } from './use-store.js';

export interface Processed extends Result {
  /** The ids of the stored records, one to a line. */
  readonly idLines: string;
  readonly replayed: boolean;
}

export interface SubmittedJob {
  /** The id of the job. */
  readonly jobRecordId: string;
  /** A new job is `PENDING`. A replay gives the status that the job has now. */
  readonly jobStatus: JobStatus;
  /** Whether an earlier request with this key had already made the job. */
  readonly replayed: boolean;
}

/** The problem `etl_idempotency_key_reused`, with the value for its `Stored-Record-Count` header. */
export class KeyReusedProblem extends EtlProblem {
  constructor(readonly storedRecordCount: number) {
    super('etl_idempotency_key_reused');
  }
}

/** Gives the hash that names the key in the ledger, or `undefined` for a request that rightly has no key. */
export function identifyBatch(
  { engine: { settings, requests, runningKeys } }: Call,
  endpoint: Endpoint,
  identity: Identity,
  givenKey: string | undefined,
  checkKey: (givenKey: string | undefined) => string,
): string | undefined {
  let keyHash: string | undefined;
  if (givenKey !== undefined || endpoint !== 'process') {
    keyHash = hashKey(settings.name, requirePrincipal(identity), endpoint, checkKey(givenKey));
  } else if (!settings.allowAnonymous) requirePrincipal(identity);

  // A repeat of a running request needs no slot, so it is answered even under overload.
  if (!runningKeys.get(keyHash)) requests.checkLoad(identity.principal);
  return keyHash;
}

/** Each of the lines of ids starts with `idLabel`. */
export async function processBatch(call: Call, request: BatchRequest, idLabel = ''): Promise<Processed> {
  const mark = newMark();
  const intake = await takeIn(call, request, mark);
  if (intake === 'in_progress') throw new EtlProblem('etl_idempotency_request_in_progress');

  const { stored, isOtherText, bytes, sent, ids = parseIds(stored.response) } = intake;
  const { receipt, rejected } = parseResult(stored.result);
  // A client that did not ask to skip records would take the skipped ones as stored.
  if (isOtherText || (rejected.length > 0 && request.onInvalid !== 'skip')) {
    throw new KeyReusedProblem(recordCountOf(ids, rejected));
  }
  const idLines = idLinesOf(ids, rejected, idLabel, () => sent ?? readArray(bytes).text);
  return { idLines, receipt, rejected, replayed: stored.mark !== mark };
}

export async function submitBatch(call: Call, request: BatchRequest): Promise<SubmittedJob> {
  const mark = newMark();
  return acceptJob(call, request, await takeIn(call, request, mark), mark);
}

/** Gives the job that the ledger names for a submission, and tells the workers of it. */
export async function acceptJob(
  call: Call,
  request: BatchRequest,
  intake: Pick<Committed, 'stored' | 'isOtherText'> | 'in_progress',
  mark: string,
): Promise<SubmittedJob> {
  const { settings } = call.engine;
  if (intake === 'in_progress') throw new EtlProblem('etl_job_submission_in_progress');
  if (intake.isOtherText) throw new EtlProblem('etl_job_submission_key_reused');

  const id = intake.stored.response;
  const replayed = intake.stored.mark !== mark;
  let jobStatus: JobStatus = 'PENDING';
  if (replayed) {
    const jobs = jobStoreOf(settings, 'submitJob');
    const principal = requirePrincipal(request.identity);
    const ref = { id, owner: hashPrincipal(settings.name, principal) };
    const job = await useStore(settings, principal, call.deadline, () => jobs.findJob(ref, call.deadline));
    if (!job) throw new TransientError('The job was pruned while its key was replayed');
    if (job.skipsInvalid && request.onInvalid !== 'skip') throw new EtlProblem('etl_job_submission_key_reused');
    jobStatus = job.status;
  }
  if (jobStatus === 'PENDING') announceDue(settings, id, call.correlationId);
  return { jobRecordId: id, jobStatus, replayed };
}

/** Answers a repeat from the request that it repeats. Any other request waits for a slot, and goes on with it. */
async function takeIn(call: Call, request: BatchRequest, mark: string): Promise<Intake> {
  const { requests, runningKeys } = call.engine;
  const { identity, keyHash } = request;

  // If the first request fails, one of its repeats becomes the first, and the others wait for that one.
  let first = runningKeys.get(keyHash);
  for (; first?.isRepeatedBy(request); first = runningKeys.get(keyHash)) {
    if (first.isHeld) return 'in_progress';
    const repeated = first;
    const shared = await requests.waitAsRepeat(() => call.deadline.race(repeated.outcome()));
    if (shared) return shared;
  }
  // `identifyBatch` let this request pass as a repeat, but it has another body.
  if (first) requests.checkLoad(identity.principal);

  const running = keyHash && !first ? new RunningKey(request) : undefined;
  if (running) runningKeys.set(keyHash, running);
  let slot: Slot | undefined;
  let intake: Intake | undefined;
  try {
    const taken = takeSlot(call, request);
    slot = taken instanceof Promise ? await taken : taken;
    intake = await checkAndCommit(call, request, mark, slot, running);
    return intake;
  } finally {
    slot?.release();
    if (running) runningKeys.delete(keyHash);
    // The repeats will read this request's bytes for their answers.
    if (running?.hasRepeats) call.arena?.forget();
    running?.end(intake);
  }
}

/** Waits until the API has room for the request. A compressed body counts as if it were as large as the limit. */
export function takeSlot(
  { engine: { settings, requests }, deadline }: Call,
  { identity, body }: BatchRequest,
): Slot | Promise<Slot> {
  const bytes = body.decode ? settings.maxPayloadBytes : body.bytes.length;
  return requests.take(identity.principal, deadline, requests.amountFor(bytes));
}

/**
 * A committed key outranks every fault of the body but its size. `commit` finds such a key by itself, so the ledger is
 * only asked first for a body that is refused, and before a check with side effects, which a replay must not run.
 */
async function checkAndCommit(
  call: Call,
  request: BatchRequest,
  mark: string,
  slot: Slot,
  running: RunningKey | undefined,
): Promise<Intake> {
  const { settings, recordRules, requests, runningKeys } = call.engine;
  const { identity, keyHash, body, onInvalid } = request;

  let bytes = body.bytes;
  let digest = '';
  let hasAskedLedger = false;
  let batch: Batch | undefined;
  const committed = (stored: StoredKey, ids?: StoredIds): Committed => {
    return { stored, isOtherText: stored.digest !== digest, bytes, sent: batch?.sent, ids };
  };
  try {
    if (body.decode) bytes = await body.decode();
    if (keyHash) digest = digestPayload(bytes);
    hasAskedLedger = mayHaveSideEffects(recordRules);
    const stored = hasAskedLedger && (await findKey(call, request));
    if (stored) return committed(stored);
    if (body.fault) throw body.fault;
    const checked = checkBatch(bytes, recordRules, {
      onInvalid,
      deadline: call.deadline,
      arena: call.arena,
      caller: () => callerOf(identity),
    });
    batch = checked instanceof Promise ? await checked : checked;
  } catch (error) {
    const decodesTooLarge = !digest && error instanceof EtlProblem && error.errorCode === 'etl_payload_too_large';
    const stored = !hasAskedLedger && !decodesTooLarge && (await findKey(call, request));
    if (stored) return committed(stored);
    throw error;
  }
  call.recordCount = batch.sent.count;
  slot.resize(requests.amountFor(batch.weight));
  if (runningKeys.get(keyHash)?.isHeld) return 'in_progress';

  const ids = request.endpoint === 'process' ? storedIdsOf(batch, settings.recordId) : undefined;
  const response = ids === undefined ? randomUUID() : printIds(ids);
  const key = { api: settings.name, hash: keyHash ?? '', digest, mark, response };
  const outcome = await commit(call, request, key, new Delivery(batch, request, settings.writer), running);
  return outcome === 'in_progress' ? outcome : committed(outcome, outcome.response === response ? ids : undefined);
}

export async function findKey(
  { engine, deadline }: Call,
  { keyHash, identity }: BatchRequest,
): Promise<StoredKey | undefined> {
  const { settings, runningKeys } = engine;
  if (keyHash === undefined || runningKeys.get(keyHash)?.isHeld) return undefined;
  return useStore(settings, identity.principal, deadline, () => settings.store.findKey(keyHash, deadline));
}

/** Under `skip`, the batch keeps its connection slot while it is tried again without the refused records. */
function commit(
  { engine: { settings }, deadline, recordCount, arena }: Call,
  request: BatchRequest,
  key: NewKey,
  delivery: Delivery,
  running: RunningKey | undefined,
): Promise<KeyOutcome> {
  const { store, writer } = settings;
  const watched = (work: Work<unknown>): Work<unknown> => running?.watch(work) ?? work;

  function runTransaction(attempt: number): Promise<KeyOutcome> {
    if (request.endpoint === 'jobs') return jobStoreOf(settings, 'submitJob').submitJob(newJob(attempt), deadline);
    // The statement of an attempt that was given up may still be on its way to the database.
    if (attempt > 1) arena?.forget();
    const work = delivery.work(attempt, arena);
    if (request.keyHash) return store.once(key, watched(work), deadline);
    // `resolveSettings` has made sure that an API with dry runs has a store for them.
    const ran = request.isDryRun
      ? (store as Required<KeyStore>).dryRun(work, deadline)
      : store.transact(work, deadline);
    return ran.then((result) => ({ ...key, result }));
  }

  function newJob(attempt: number): NewJob<unknown> {
    const { records, rejected } = delivery.left;
    const check = delivery.check(attempt);
    // A built-in target stores the same for a Date as for its text, so only a hand-written one needs type notes.
    const typeNotes = records.form === 'objects' && writer.takesObjects ? noteTypes(records.objects) : undefined;
    return {
      ...jobOrigin(request, key),
      payload: records.bytes,
      recordCount,
      result: printResult({ receipt: undefined, rejected }, typeNotes),
      check: check && watched(check),
    };
  }

  return useKeyStore(settings, request.identity.principal, deadline, (attempt) =>
    delivery.untilAccepted(() => runTransaction(attempt)),
  );
}

/** Gives the members of a new job that do not depend on its records. The key's `response` is the job's id. */
export function jobOrigin(
  { identity, correlationId, onInvalid }: BatchRequest,
  key: NewKey,
): Omit<NewJob<unknown>, 'payload' | 'recordCount' | 'result'> {
  const principal = requirePrincipal(identity);
  const owner = hashPrincipal(key.api, principal);
  const skipsInvalid = onInvalid === 'skip';
  return { id: key.response, key, owner, principal, correlationId, context: identity.contextJson, skipsInvalid };
}
