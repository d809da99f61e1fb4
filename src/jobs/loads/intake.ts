// Takes in the two requests of a load: a part, and the list of parts that makes the job. Both have passed steps 1 and 2 of
// ingest/batch.ts, and keep to the same limits as any batch.
import { randomUUID } from 'node:crypto';
import { digestPayload, hashPrincipal } from '../../idempotency/digest.js';
import { acceptJob, type SubmittedJob } from '../../ingest/batch.js';
import type { Call } from '../../ingest/call.js';
import { callerOf, requirePrincipal } from '../../ingest/principal.js';
import type { BatchRequest } from '../../ingest/request.js';
import { Delivery } from '../../ingest/target/delivery.js';
import { newMark, retryIfStillHeld, useStore } from '../../ingest/use-store.js';
import { TransientError } from '../../internal/transient-error.js';
import { readArray } from '../../json/reader.js';
import { EtlProblem } from '../../problems/problem.js';
import { checkBatch } from '../../records/batch.js';
import { noteTypes } from '../../records/type-notes.js';
import { CommitInDoubtError } from '../../store/errors.js';
import type { NewJob } from '../../store/job-store.js';
import type { KeyOutcome, StoredKey } from '../../store/key-store.js';
import { limitsOf, loadStoreOf } from './expiry.js';
import { isPartId, readPlan } from './plan.js';

/** A request of a load whose text has been read, with the way to the store. */
interface Arrival {
  readonly text: Uint8Array;
  readonly digest: string;
  readonly keyHash: string;
  readonly principal: string;
  /** This is set if the key has its job already. That outranks every fault of the text. */
  readonly stored: StoredKey | undefined;
  use<T>(operation: (attempt: number) => Promise<T>): Promise<T>;
  /** Tells the limiter how much memory the request takes. */
  weigh(bytes: number): void;
}

/** Checks and transforms a part as a job's batch, stores it, and gives its id. */
export function addPart(call: Call, request: BatchRequest): Promise<string> {
  const { engine, deadline } = call;
  const { settings } = engine;
  return receive(call, request, async ({ text, digest: id, keyHash, principal, stored, use, weigh }) => {
    if (stored) {
      // A sender that starts again must cut its parts as it did before, and it learns where from the 413s.
      readArray(text, settings.maxBatchRecords);
      return id;
    }
    const caller = () => callerOf(request.identity);
    const batch = await checkBatch(text, engine.recordRules, { onInvalid: 'refuse', deadline, caller });
    const { records } = batch;
    call.recordCount = records.count;
    weigh(batch.weight);

    const delivery = new Delivery(batch, request, settings.writer);
    const needsTypes = settings.writer.takesObjects || settings.writer.snapshotTakesObjects;
    const notes = records.form === 'objects' && needsTypes ? noteTypes(records.objects) : undefined;
    const part = {
      api: settings.name,
      owner: hashPrincipal(settings.name, principal),
      keyHash,
      id,
      payload: records.bytes,
      recordCount: records.count,
      notes: notes && JSON.stringify(notes),
    };
    await use(async (attempt) => {
      const check = delivery.check(attempt);
      if (check) await settings.store.transact(check, deadline).catch(retryIfInDoubt);
      await loadStoreOf(settings).addPart(part, limitsOf(settings), deadline);
    });
    return id;
  });
}

/** A check writes nothing, so it can simply run again. */
function retryIfInDoubt(error: unknown): never {
  throw error instanceof CommitInDoubtError ? new TransientError(error.message, { cause: error.cause }) : error;
}

/** Makes the job that writes the listed parts. */
export async function submitLoad(call: Call, request: BatchRequest): Promise<SubmittedJob> {
  const { settings } = call.engine;
  const mark = newMark();
  return receive(call, request, async ({ text, digest, keyHash, principal, stored, use }) => {
    function submit(): Promise<KeyOutcome> {
      const plan = readPlan(text);
      if (plan.snapshot && !settings.writer.snapshot) throw new EtlProblem('etl_snapshot_not_offered');
      if (!plan.parts.every(isPartId)) throw new EtlProblem('etl_load_part_not_found');
      const id = randomUUID();
      const job: NewJob<unknown> = {
        id,
        key: { api: settings.name, hash: keyHash, digest, mark, response: id },
        owner: hashPrincipal(settings.name, principal),
        principal,
        correlationId: request.correlationId,
        context: request.identity.contextJson,
        payload: Buffer.from(JSON.stringify(plan)),
        recordCount: 0,
        skipsInvalid: false,
        result: undefined,
      };
      const contents = { partIds: plan.parts, isSnapshot: plan.snapshot !== undefined };
      const loads = loadStoreOf(settings);
      return use(async (attempt) =>
        retryIfStillHeld(await loads.submitLoad(job, contents, limitsOf(settings), call.deadline), attempt),
      );
    }

    const outcome = stored ?? (await submit());
    if (outcome === 'in_progress') return acceptJob(call, request, outcome, mark);
    return acceptJob(call, request, { stored: outcome, isOtherText: outcome.digest !== digest }, mark);
  });
}

/** Waits for a slot, decodes the body, looks for the key, and keeps the slot while `handle` runs. */
async function receive<T>(call: Call, request: BatchRequest, handle: (arrival: Arrival) => Promise<T>): Promise<T> {
  const { engine, deadline } = call;
  const { settings, requests } = engine;
  const { body } = request;
  // In a snapshot, a skipped record would pass as a missing one.
  if (request.onInvalid === 'skip') throw new EtlProblem('etl_invalid_load');
  const [principal, keyHash] = [requirePrincipal(request.identity), request.keyHash as string];
  const use: Arrival['use'] = (operation) => useStore(settings, principal, deadline, operation);

  const size = body.decode ? settings.maxPayloadBytes : body.bytes.length;
  const slot = await requests.take(principal, deadline, requests.amountFor(size));
  try {
    const text = body.decode ? await body.decode() : body.bytes;
    const stored = await use(() => settings.store.findKey(keyHash, deadline));
    if (body.fault && !stored) throw body.fault;
    const weigh = (bytes: number): void => slot.resize(requests.amountFor(bytes));
    return await handle({ text, digest: digestPayload(text), keyHash, principal, stored, use, weigh });
  } finally {
    slot.release();
  }
}
