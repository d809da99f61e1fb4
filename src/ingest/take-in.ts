// The way of a batch from its bytes to its commit: read, check, and write once under its key.
import { randomUUID } from 'node:crypto';
import { digestPayload, hashOwner } from '../idempotency/digest.js';
import type { Turn } from '../internal/fair-queue.js';
import type { ArrayText } from '../json/array-text.js';
import { readArray } from '../json/reader.js';
import { EtlProblem } from '../problems/problem.js';
import { type Batch, checkBatch, reshapesRecords } from '../records/batch.js';
import { noteTypes } from '../records/type-notes.js';
import type { NewJob } from '../store/job-store.js';
import type { KeyOutcome, NewKey, StoredKey, Work } from '../store/key-store.js';
import { accessOf, type Call } from './call.js';
import { settleKey } from './once.js';
import { callerOf, requirePrincipal } from './principal.js';
import type { BatchRequest, Committed, Intake } from './request.js';
import type { RunningKey } from './running-keys.js';
import { jobStoreOf } from './settings.js';
import { useStore } from './store-access.js';
import { printPendingResult } from './stored/result.js';
import { printResponse } from './stored/stored-ids.js';
import { Delivery } from './target/delivery.js';
import type { Remainder } from './target/remainder.js';

export async function takeIn(call: Call, request: BatchRequest, mark: string): Promise<Intake> {
  const { settings, admission, runningKeys } = call.engine;
  const { identity, keyHash, body } = request;

  for (
    let first = runningKeys.get(keyHash);
    first && isRepeat(request, first.request);
    first = runningKeys.get(keyHash)
  ) {
    const shared = await runningKeys.outcomeOf(first, call.deadline);
    if (shared) return shared;
  }

  const running = runningKeys.start(keyHash, request);
  let turn: Turn | undefined;
  let intake: Intake | undefined;
  try {
    const weight = body.decode ? settings.maxPayloadBytes : body.bytes.length;
    turn = await admission.enter(identity.principal, call.deadline, weight);
    intake = await readAndWrite(call, request, mark, turn, running);
    return intake;
  } finally {
    turn?.leave();
    if (running) runningKeys.finish(keyHash, intake);
  }
}

function isRepeat(request: BatchRequest, first: BatchRequest): boolean {
  const isSentAlike = request.onInvalid === first.onInvalid && !request.body.decode === !first.body.decode;
  return isSentAlike && !request.body.fault && Buffer.compare(request.body.bytes, first.body.bytes) === 0;
}

async function readAndWrite(
  call: Call,
  request: BatchRequest,
  mark: string,
  turn: Turn,
  running: RunningKey | undefined,
): Promise<Intake> {
  const { engine, deadline } = call;
  const { settings, recordRules } = engine;
  const { identity, keyHash, body, onInvalid } = request;

  // A committed key outranks every fault of the body but its size. The write finds such a key by itself, so the ledger
  // is asked apart only for a refused body, and before a transform or Standard Schema, which a replay should not run.
  let digest = '';
  let bytes = body.bytes;
  let batch: Batch;
  let hasAsked = false;
  try {
    if (body.decode) bytes = await body.decode();
    if (keyHash) digest = digestPayload(bytes);
    hasAsked = reshapesRecords(recordRules);
    const known = hasAsked && (await findKey(call, request));
    if (known) return compare(known, digest, bytes);
    if (body.fault) throw body.fault;
    batch = await checkBatch(bytes, recordRules, { onInvalid, deadline, caller: () => callerOf(identity) });
  } catch (error) {
    const isTooLarge = !digest && error instanceof EtlProblem && error.errorCode === 'etl_payload_too_large';
    const known = !hasAsked && !isTooLarge && (await findKey(call, request));
    if (known) return compare(known, digest, bytes);
    throw error;
  }
  call.recordCount = batch.sent.count;
  turn.reweigh(batch.weight);
  if (engine.runningKeys.get(keyHash)?.isHeld) return 'in_progress';

  const response = request.endpoint === 'process' ? printResponse(batch, settings.recordId) : randomUUID();
  const key = { api: settings.name, hash: keyHash ?? '', digest, mark, response };
  const write = request.endpoint === 'process' ? writeRows : writeJob;
  const delivery = new Delivery(batch, request, settings.writer);
  const outcome = await write(call, request, key, delivery, running);
  return outcome === 'in_progress' ? outcome : compare(outcome, digest, bytes, batch.sent);
}

function compare(stored: StoredKey, digest: string, bytes: Uint8Array, known?: ArrayText): Committed {
  let sent = known;
  function readSent(): ArrayText {
    sent ??= readArray(bytes).text;
    return sent;
  }
  return { stored, isOtherText: stored.digest !== digest, readSent };
}

async function findKey(call: Call, { keyHash, identity }: BatchRequest): Promise<StoredKey | undefined> {
  const { settings, runningKeys } = call.engine;
  if (keyHash === undefined || runningKeys.get(keyHash)?.isHeld) return undefined;
  return useStore(accessOf(call, identity.principal), () => settings.store.findKey(keyHash, call.deadline));
}

/** The calls after a refusal are made within the same use of the store, so the batch does not wait for a connection twice. */
async function writeRows(
  call: Call,
  { identity, keyHash }: BatchRequest,
  key: NewKey,
  delivery: Delivery,
  running: RunningKey | undefined,
): Promise<KeyOutcome> {
  const { store } = call.engine.settings;
  const access = accessOf(call, identity.principal);
  if (keyHash) {
    return settleKey(access, (attempt) =>
      delivery.untilAccepted(() => store.once(key, watched(running, delivery.work(attempt)), call.deadline)),
    );
  }
  const result = await useStore(access, (attempt) =>
    delivery.untilAccepted(() => store.transact(delivery.work(attempt), call.deadline)),
  );
  return { ...key, result };
}

function writeJob(
  call: Call,
  { identity, correlationId, onInvalid }: BatchRequest,
  key: NewKey,
  delivery: Delivery,
  running: RunningKey | undefined,
): Promise<KeyOutcome> {
  const { settings } = call.engine;
  const principal = requirePrincipal(identity);
  const jobOf = (attempt: number): NewJob<unknown> => ({
    ...{ id: key.response, key, owner: hashOwner(settings.name, principal), principal, correlationId },
    context: identity.contextJson,
    payload: delivery.left.records.bytes,
    recordCount: call.recordCount,
    skipsInvalid: onInvalid === 'skip',
    result: pendingResultOf(delivery.left, settings.writer.takesObjects),
    check: settings.writer.check && watched(running, delivery.check(attempt) as Work<unknown>),
  });
  const jobs = jobStoreOf(settings, 'submitJob');
  return settleKey(accessOf(call, principal), (attempt) =>
    delivery.untilAccepted(() => jobs.submitJob(jobOf(attempt), call.deadline)),
  );
}

const watched = (running: RunningKey | undefined, work: Work<unknown>): Work<unknown> => running?.watch(work) ?? work;

/** A built-in target stores the same from a Date as from its text, so it needs no type notes. */
function pendingResultOf({ records, rejected }: Remainder, takesObjects: boolean): string | undefined {
  const needsNotes = records.form === 'objects' && takesObjects;
  return printPendingResult(rejected, needsNotes ? noteTypes(records.objects) : undefined);
}
