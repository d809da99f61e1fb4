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

/** Records, or a JSON array as text or as UTF-8. */
export type BatchInput = readonly unknown[] | string | Uint8Array;

export type BatchOptions<Context = AnyContext> = {
  /** `undefined` is let through only under `allowAnonymous`, and without a key. */
  readonly principal: string | undefined;
  /** Any string of 1 to 512 code points. It is the same key as over HTTP. */
  readonly key?: string | undefined;
  readonly onInvalid?: OnInvalid | undefined;
  readonly correlationId?: string | undefined;
} & (JsonValue extends Context ? { readonly context?: unknown } : { readonly context: Context });

export interface ProcessedBatch {
  /** Those of the stored records. */
  readonly ids: string[];
  readonly replayed: boolean;
  /** The target's receipt. */
  readonly result: JsonObject | undefined;
  readonly rejected: readonly Rejection[];
}

/** The two POST routes without HTTP. Both reject with an `EtlProblem`. */
export interface BatchCalls<Context = AnyContext> {
  process(batch: BatchInput, options: BatchOptions<Context>): Promise<ProcessedBatch>;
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
      const keyHash = identifyBatch(call, endpoint, identity, key, checkKey);
      const body = toBody(batch);
      if (body.bytes.length > settings.maxPayloadBytes) throw new EtlProblem('etl_payload_too_large');
      const answer = await operation(call, { endpoint, identity, keyHash, body, onInvalid, correlationId });
      call.end(route === 'process' ? 200 : 202, undefined, answer.replayed);
      return answer;
    } catch (error) {
      const problem = toProblem(error);
      report(settings, problem, { correlationId });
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
  // A copy, since a consumer may reuse its buffer while the batch waits.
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
