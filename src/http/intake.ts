import { digestPayload } from '../idempotency/digest.js';
import type { Slot } from '../ingest/admission.js';
import { type Identity, parseContext } from '../ingest/principal.js';
import { withRetry } from '../ingest/retry.js';
import { TransientError } from '../internal/transient-error.js';
import { withoutBom } from '../json/parse.js';
import type { ProblemCode } from '../problems/catalog.js';
import { EtlProblem, refusal } from '../problems/problem.js';
import { type Batch, readBatch, transformBatch } from '../records/batch.js';
import type { StoredKey, WriteOutcome } from '../store/store.js';
import { decodeContent } from './content-coding.js';
import type { Exchange } from './exchange.js';

/** How the two POST routes differ. */
export interface Intake {
  readonly identity: Identity;
  readonly keyHash: string | undefined;
  readonly inProgress: ProblemCode;
  readonly reused: ProblemCode;
  /** `digest` is empty without a key. */
  plan(batch: Batch, digest: string): Plan;
}

interface Plan {
  /** What the ledger is to remember. */
  readonly response: string;
  store(): Promise<WriteOutcome>;
}

/** An empty object is two bytes of JSON, but takes as much memory as this many bytes of ordinary records. */
const CONTAINER_WEIGHT = 32;

const JSON_MEDIA_TYPE = /^application\/([\w.+-]+\+)?json[ \t]*(;|$)/i;

/** Takes a request from its first body byte to its commit or replay, and gives what the ledger remembers of it. */
export async function takeIn(exchange: Exchange, intake: Intake): Promise<string> {
  const { server, request, deadline } = exchange;
  const { admission, uploads, settings } = server;

  admission.checkLoad(intake.keyHash);
  const body = await uploads.read(request, deadline);
  const coding = request.header('content-encoding');
  const slot: Slot = { key: intake.keyHash, bytes: coding ? settings.maxPayloadBytes : body.length };
  try {
    const turn = admission.enter(slot, deadline);
    if (turn) await turn;
    const bytes = coding ? await decode(exchange, intake, body, coding) : body;
    return await accept(exchange, intake, slot, bytes);
  } finally {
    admission.leave(slot);
    uploads.release(body);
  }
}

async function decode(exchange: Exchange, intake: Intake, body: Uint8Array, coding: string): Promise<Uint8Array> {
  try {
    return await decodeContent(body, coding, exchange.server.settings.maxPayloadBytes);
  } catch (error) {
    // A body that cannot be decoded is not the text that the key committed, whatever that was.
    const isUndecodable = error instanceof EtlProblem && error.errorCode === 'etl_invalid_json';
    throw isUndecodable && (await findKey(exchange, intake)) ? new EtlProblem(intake.reused) : error;
  }
}

async function accept(exchange: Exchange, intake: Intake, slot: Slot, bytes: Uint8Array): Promise<string> {
  const { settings, admission } = exchange.server;
  const digest = intake.keyHash ? digestPayload(bytes) : '';
  const replay = (stored: StoredKey): string => {
    if (stored.digest !== digest) throw new EtlProblem(intake.reused);
    return stored.response;
  };

  // A committed key outranks every fault of the body. The write finds such a key by itself, so the ledger is asked
  // apart only for a refused body, and before a transform, which a replay should not run again.
  const known = settings.transform && (await findKey(exchange, intake));
  if (known) return replay(known);
  let plan: Plan;
  try {
    // No variable holds the batch, so that what the plan does not need can be freed while the store works.
    plan = await checkBody(exchange, intake.identity, withoutBom(bytes), (batch) => {
      admission.reweigh(slot, batch.bytes.length + CONTAINER_WEIGHT * batch.containers);
      return intake.plan(batch, digest);
    });
  } catch (error) {
    const stored = !settings.transform && (await findKey(exchange, intake));
    if (stored) return replay(stored);
    throw error;
  }

  const { response, store } = plan;
  const outcome = await withRetry(settings.retry, exchange.deadline, async (attempt) => {
    const result = await store();
    // After a lost connection, the rival is most likely this request's own dying transaction.
    if (result === 'in_progress' && attempt > 1) throw new TransientError('The key is still held');
    return result;
  });
  if (outcome === 'in_progress') throw new EtlProblem(intake.inProgress);
  return outcome === 'committed' ? response : replay(outcome);
}

function checkBody(
  exchange: Exchange,
  identity: Identity,
  bytes: Uint8Array,
  toPlan: (batch: Batch) => Plan,
): Plan | Promise<Plan> {
  const { request, server, deadline } = exchange;
  // Another site's form can post with a visitor's cookies, but cannot label its body as JSON.
  if (request.header('origin') !== undefined && !JSON_MEDIA_TYPE.test(request.header('content-type') ?? '')) {
    throw refusal('etl_invalid_json', 'content_type');
  }
  const batch = readBatch(bytes, server.settings);
  exchange.recordCount = batch.ids.length;
  const { transform } = server.settings;
  if (!transform) return toPlan(batch);
  const caller = { principal: identity.principal, context: parseContext(identity.contextJson) };
  return deadline.race(transformBatch(batch, transform, caller, () => deadline.check())).then(toPlan);
}

async function findKey({ server, deadline }: Exchange, { keyHash }: Intake): Promise<StoredKey | undefined> {
  const { store, retry } = server.settings;
  return keyHash === undefined ? undefined : withRetry(retry, deadline, () => store.findKey(keyHash, deadline));
}
