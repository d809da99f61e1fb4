// Takes in the two requests of a load: a part, and the list of parts that makes the job. Both have passed steps 1 and 2 of
// ingest/batch.ts. They then go their own way, because a part takes no key and the list has no records.
import { randomUUID } from 'node:crypto';
import { digestPayload, hashPrincipal } from '../../idempotency/digest.js';
import { acceptJob, findKey, jobOrigin, type SubmittedJob, takeSlot } from '../../ingest/batch.js';
import type { Call } from '../../ingest/call.js';
import { newMark } from '../../ingest/mark.js';
import { callerOf, requirePrincipal } from '../../ingest/principal.js';
import type { BatchRequest } from '../../ingest/request.js';
import { loadStoreOf } from '../../ingest/settings.js';
import { Delivery } from '../../ingest/target/delivery.js';
import { useKeyStore, useStore } from '../../ingest/use-store.js';
import type { Slot } from '../../internal/limiter.js';
import { TransientError } from '../../internal/transient-error.js';
import { EtlProblem } from '../../problems/problem.js';
import { checkBatch, readWithinLimits } from '../../records/batch.js';
import { noteTypes } from '../../records/type-notes.js';
import { CommitInDoubtError } from '../../store/errors.js';
import type { KeyOutcome, StoredKey } from '../../store/key-store.js';
import { limitsOf } from './expiry.js';
import { isPartId, readPlan } from './plan.js';

/** A request of a load whose text has been read. */
interface Arrival {
  readonly text: Uint8Array;
  readonly digest: string;
  /** This is set if the key has its job already. That outranks every fault of the text. */
  readonly stored: StoredKey | undefined;
  readonly slot: Slot;
}

/** Checks and transforms a part as a job's batch, stores it, and gives its id. */
export function addPart(call: Call, request: BatchRequest): Promise<string> {
  const { engine, deadline } = call;
  const { settings, recordRules, requests } = engine;
  const principal = requirePrincipal(request.identity);
  return receive(call, request, async ({ text, digest: id, stored, slot }) => {
    if (stored) {
      // A client that starts again must get the same 413s as before, or it would cut its records into other parts.
      readWithinLimits(text, recordRules);
      return id;
    }
    const caller = () => callerOf(request.identity);
    const batch = await checkBatch(text, recordRules, { onInvalid: 'refuse', deadline, caller });
    const { records } = batch;
    call.recordCount = records.count;
    slot.resize(requests.amountFor(batch.weight));

    const delivery = new Delivery(batch, request, settings.writer);
    const needsTypes = settings.writer.takesObjects || settings.writer.snapshotTakesObjects;
    const notes = records.form === 'objects' && needsTypes ? noteTypes(records.objects) : undefined;
    const part = {
      api: settings.name,
      owner: hashPrincipal(settings.name, principal),
      keyHash: request.keyHash as string,
      id,
      payload: records.bytes,
      recordCount: records.count,
      notes: notes && JSON.stringify(notes),
    };
    await useStore(settings, principal, deadline, async (attempt) => {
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
  return receive(call, request, async ({ text, digest, stored }) => {
    function submit(): Promise<KeyOutcome> {
      const plan = readPlan(text);
      if (plan.snapshot && !settings.writer.snapshot) throw new EtlProblem('etl_snapshot_not_offered');
      if (!plan.parts.every(isPartId)) throw new EtlProblem('etl_load_part_not_found');
      const key = { api: settings.name, hash: request.keyHash as string, digest, mark, response: randomUUID() };
      const payload = Buffer.from(JSON.stringify(plan));
      const job = { ...jobOrigin(request, key), payload, recordCount: 0, result: undefined };
      const contents = { partIds: plan.parts, isSnapshot: plan.snapshot !== undefined };
      const loads = loadStoreOf(settings);
      return useKeyStore(settings, job.principal, call.deadline, () =>
        loads.submitLoad(job, contents, limitsOf(settings), call.deadline),
      );
    }

    const outcome = stored ?? (await submit());
    if (outcome === 'in_progress') return acceptJob(call, request, outcome, mark);
    return acceptJob(call, request, { stored: outcome, isOtherText: outcome.digest !== digest }, mark);
  });
}

/** Waits for a slot, decodes the body, looks for the key, and keeps the slot while `handle` runs. */
async function receive<T>(call: Call, request: BatchRequest, handle: (arrival: Arrival) => Promise<T>): Promise<T> {
  const { body } = request;
  // In a snapshot, a skipped record would pass as a missing one.
  if (request.onInvalid === 'skip') throw new EtlProblem('etl_invalid_load');
  const slot = await takeSlot(call, request);
  try {
    const text = body.decode ? await body.decode() : body.bytes;
    const stored = await findKey(call, request);
    if (body.fault && !stored) throw body.fault;
    return await handle({ text, digest: digestPayload(text), stored, slot });
  } finally {
    slot.release();
  }
}
