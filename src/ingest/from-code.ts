// `api.process` and `api.submitJob`, which take the way of batch.ts without HTTP.
import { randomUUID } from 'node:crypto';
import { checkKey } from '../idempotency/key.js';
import { anything, checkOptions, matching, oneOf } from '../internal/options.js';
import type { JsonObject, JsonValue } from '../json/exact-number.js';
import { stringify } from '../json/stringify.js';
import { EtlProblem, refusal } from '../problems/problem.js';
import type { AnyContext, OnInvalid, Rejection } from '../records/types.js';
import { identifyBatch, processBatch, type SubmittedJob, submitBatch } from './batch.js';
import { Call, type Engine } from './call.js';
import { CORRELATION_ID } from './events.js';
import { toIdentity } from './principal.js';
import { report, toProblem } from './report.js';
import type { BatchRequest, Body } from './request.js';
import { jobStoreOf } from './settings.js';
import { parseValue } from './stored/result.js';
import { splitIds } from './stored/stored-ids.js';

/** A batch is an array of records, or the JSON text of one as a string or as UTF-8. */
export type BatchInput = readonly unknown[] | string | Uint8Array;

export type BatchOptions<Context = AnyContext> = {
  /** This id owns the key and the job. It may be `undefined` only under `allowAnonymous`, and without a key. */
  readonly principal: string | undefined;
  /** The idempotency key is any string of 1 to 512 code points. The same string sent over HTTP is the same key. */
  readonly key?: string | undefined;
  /** With `'skip'`, bad records are left out and the rest are stored. By default one bad record refuses the batch. */
  readonly onInvalid?: OnInvalid | undefined;
  /** The target, `onError` and the events get this id. By default it is a new UUID. */
  readonly correlationId?: string | undefined;
} & (JsonValue extends Context ? { readonly context?: unknown } : { readonly context: Context });

export interface ProcessedBatch {
  /** These are the ids of the stored records, in the order of the batch. */
  readonly ids: string[];
  /** This is true if an earlier call with this key had already stored the batch. */
  readonly replayed: boolean;
  /** This is the receipt that the target returned, if it returned one. */
  readonly result: JsonObject | undefined;
  /** These records were left out under `onInvalid: 'skip'`. */
  readonly rejected: readonly Rejection[];
}

export interface BatchCalls<Context = AnyContext> {
  /**
   * Checks and stores a batch, as `POST /process` does. It rejects with an `EtlProblem` where that route answers with
   * one.
   */
  process(batch: BatchInput, options: BatchOptions<Context>): Promise<ProcessedBatch>;
  /**
   * Checks a batch and stores it as a job, as `POST /jobs` does. It rejects with an `EtlProblem` where that route
   * answers with one.
   */
  submitJob(batch: BatchInput, options: BatchOptions<Context> & { readonly key: string }): Promise<SubmittedJob>;
}

const rules = {
  principal: anything,
  context: anything,
  key: anything,
  onInvalid: oneOf('refuse', 'skip'),
  correlationId: matching(CORRELATION_ID, '8 to 128 characters from A-Z a-z 0-9 . _ : -'),
};

export function createBatchCalls<Context>(engine: Engine): BatchCalls<Context> {
  const { settings } = engine;

  async function run<T extends { replayed: boolean }>(
    route: 'process' | 'submitJob',
    operation: (call: Call, request: BatchRequest) => Promise<T>,
    batch: BatchInput,
    options: BatchOptions,
  ): Promise<T> {
    checkOptions(route, options, rules);
    const { principal: id, context, key, onInvalid = 'refuse', correlationId = randomUUID() } = options;
    const endpoint = route === 'process' ? route : 'jobs';
    const call = new Call(engine, route, correlationId);
    try {
      const identity = toIdentity({ id, context });
      call.principal = identity.principal;
      const keyHash = identifyBatch(call, endpoint, identity, key, checkKey);
      const body = toBody(batch);
      if (body.bytes.length > settings.maxPayloadBytes) throw new EtlProblem('etl_payload_too_large');
      const answer = await operation(call, { endpoint, identity, keyHash, body, onInvalid, correlationId });
      call.end(route === 'process' ? 200 : 202, undefined, answer.replayed);
      return answer;
    } catch (error) {
      const problem = toProblem(error);
      report(settings, problem, { correlationId, principal: call.principal });
      call.end(problem.status, problem.errorCode, false);
      throw problem;
    }
  }

  return {
    async process(batch, options) {
      const { idLines, replayed, receipt, rejected } = await run('process', processBatch, batch, options);
      return { ids: splitIds(idLines), replayed, result: parseValue(receipt) as JsonObject | undefined, rejected };
    },
    async submitJob(batch, options) {
      jobStoreOf(settings, 'submitJob');
      return run('submitJob', submitBatch, batch, options);
    },
  };
}

function toBody(batch: BatchInput): Body {
  // The bytes are copied, since the host may reuse its buffer while the batch waits.
  if (batch instanceof Uint8Array) return { bytes: Buffer.from(batch) };
  let text: string;
  try {
    text = typeof batch === 'string' ? batch : stringify(batch);
  } catch (cause) {
    throw refusal('etl_invalid_json', 'not_json', '', cause);
  }
  if (!text.isWellFormed()) throw refusal('etl_invalid_json', 'not_utf8');
  return { bytes: Buffer.from(text) };
}
