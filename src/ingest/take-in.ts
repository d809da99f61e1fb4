// The way of a batch from its bytes to its commit: read, check, and write once under its key.
import { randomUUID } from 'node:crypto';
import { digestPayload, hashOwner } from '../idempotency/digest.js';
import type { Turn } from '../internal/fair-queue.js';
import { EtlProblem } from '../problems/problem.js';
import { type Batch, checkBatch, reshapesRecords } from '../records/batch.js';
import type { NewJob } from '../store/job-store.js';
import type { KeyOutcome, NewKey, StoredKey } from '../store/key-store.js';
import { accessOf, type Call } from './call.js';
import { Delivery } from './delivery.js';
import { settleKey } from './once.js';
import { callerOf, requirePrincipal } from './principal.js';
import type { BatchRequest, Intake } from './request.js';
import { printResult } from './result.js';
import { jobStoreOf } from './settings.js';
import { useStore } from './store-access.js';

/** An empty object is two bytes of JSON, but takes as much memory as this many bytes of ordinary records. */
const CONTAINER_WEIGHT = 32;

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
    intake = await readAndWrite(call, request, mark, turn, running?.hold);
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
  onKeyHeld: (() => void) | undefined,
): Promise<Intake> {
  const { engine, deadline } = call;
  const { settings, recordRules } = engine;
  const { identity, keyHash, body, onInvalid } = request;

  // A committed key outranks every fault of the body but its size. The write finds such a key by itself, so the ledger
  // is asked apart only for a refused body, and before a transform or Standard Schema, which a replay should not run.
  let digest = '';
  let batch: Batch;
  let hasAsked = false;
  try {
    const bytes = body.decode ? await body.decode() : body.bytes;
    if (keyHash) digest = digestPayload(bytes);
    hasAsked = reshapesRecords(recordRules);
    const known = hasAsked && (await findKey(call, request));
    if (known) return compare(known, digest);
    if (body.fault) throw body.fault;
    batch = await checkBatch(bytes, recordRules, { onInvalid, deadline, caller: () => callerOf(identity) });
  } catch (error) {
    const isTooLarge = !digest && error instanceof EtlProblem && error.errorCode === 'etl_payload_too_large';
    const known = !hasAsked && !isTooLarge && (await findKey(call, request));
    if (known) return compare(known, digest);
    throw error;
  }
  call.recordCount = batch.ids.length;
  turn.reweigh(batch.bytes.length + CONTAINER_WEIGHT * batch.containers);
  if (engine.runningKeys.get(keyHash)?.isHeld) return 'in_progress';

  const response = request.endpoint === 'process' ? batch.ids.join('\n') : randomUUID();
  const key = { api: settings.name, hash: keyHash ?? '', digest, mark, response };
  const write = request.endpoint === 'process' ? writeRows : writeJob;
  const delivery = new Delivery(batch, request, settings.around);
  const outcome = await write(call, request, key, delivery, onKeyHeld);
  return outcome === 'in_progress' ? outcome : compare(outcome, digest);
}

const compare = (stored: StoredKey, digest: string): Intake => ({ stored, isOtherText: stored.digest !== digest });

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
  onKeyHeld: (() => void) | undefined,
): Promise<KeyOutcome> {
  const { store, target } = call.engine.settings;
  const access = accessOf(call, identity.principal);
  if (keyHash) {
    return settleKey(access, (attempt) =>
      delivery.untilAccepted(() => store.once(key, delivery.work(target, attempt, onKeyHeld), call.deadline)),
    );
  }
  const result = await useStore(access, (attempt) =>
    delivery.untilAccepted(() => store.transact(delivery.work(target, attempt), call.deadline)),
  );
  return { ...key, result };
}

function writeJob(
  call: Call,
  { identity, correlationId, onInvalid }: BatchRequest,
  key: NewKey,
  delivery: Delivery,
  onKeyHeld: (() => void) | undefined,
): Promise<KeyOutcome> {
  const { settings } = call.engine;
  const { check } = settings.target;
  const principal = requirePrincipal(identity);
  const jobOf = (attempt: number): NewJob<unknown> => ({
    ...{ id: key.response, key, owner: hashOwner(settings.name, principal), principal, correlationId },
    context: identity.contextJson,
    payload: delivery.left.bytes,
    recordCount: call.recordCount,
    skipsInvalid: onInvalid === 'skip',
    result: printResult({ receipt: undefined, rejected: delivery.left.rejected }),
    check: check && delivery.check(check, attempt, onKeyHeld),
  });
  const jobs = jobStoreOf(settings, 'submitJob');
  return settleKey(accessOf(call, principal), (attempt) =>
    delivery.untilAccepted(() => jobs.submitJob(jobOf(attempt), call.deadline)),
  );
}
