import { parseIdempotencyKey } from '../idempotency/key.js';
import { type Call, checkLoad } from '../ingest/call.js';
import { processBatch, submitBatch } from '../ingest/operations.js';
import { type BatchRequest, type Body, type Endpoint, identifyKey } from '../ingest/request.js';
import { splitIds } from '../ingest/stored/stored-ids.js';
import { refusal } from '../problems/problem.js';
import { decodeContent } from './content-coding.js';
import { type Exchange, identify } from './exchange.js';
import { type EtlRequest, type EtlResponse, jsonResponse, pathReference } from './messages.js';
import { receiptQuery, withResult } from './receipts.js';

const JSON_MEDIA_TYPE = /^application\/([\w.+-]+\+)?json[ \t]*(;|$)/i;

/** `POST /process` */
export async function postProcess(exchange: Exchange): Promise<EtlResponse> {
  const { call, request } = exchange;
  const processed = await receive(exchange, 'process', processBatch);
  const { idLines, replayed } = processed;

  const headers: Record<string, string> = {};
  if (request.header('idempotency-key') !== undefined) headers['idempotency-replayed'] = String(replayed);
  if (receiptQuery(request).wantsReceipt) {
    const response = jsonResponse(200, { ids: splitIds(idLines) }, headers);
    return withResult(response, processed, call.engine.settings.extendedProblems);
  }
  headers['content-type'] = 'text/plain; charset=utf-8';
  return { status: 200, headers, body: idLines && `Processed: ${idLines.replaceAll('\n', '\nProcessed: ')}` };
}

/** `POST /jobs` */
export async function postJob(exchange: Exchange): Promise<EtlResponse> {
  const { jobRecordId, jobStatus, replayed } = await receive(exchange, 'jobs', submitBatch);
  const statusUrl = `${pathReference(exchange.request.path).replace(/\/$/, '')}/${jobRecordId}`;
  const headers = { location: statusUrl, 'idempotency-replayed': String(replayed) };
  return jsonResponse(202, { jobRecordId, jobStatus, statusUrl }, headers);
}

/** Identifies the caller and the key, reads the body, and hands both to the core. */
async function receive<T>(
  exchange: Exchange,
  endpoint: Endpoint,
  operation: (call: Call, request: BatchRequest) => Promise<T>,
): Promise<T> {
  const { call, request, uploads } = exchange;
  const { engine, correlationId, deadline } = call;
  const identity = await identify(exchange);
  const keyHash = identifyKey(
    engine.settings,
    endpoint,
    identity,
    request.header('idempotency-key'),
    parseIdempotencyKey,
  );
  checkLoad(engine, identity, keyHash);

  const { bytes, release } = await uploads.read(request, identity.principal, deadline);
  try {
    const body = describeBody(request, bytes, engine.settings.maxPayloadBytes);
    const { onInvalid } = receiptQuery(request);
    return await operation(call, { endpoint, identity, keyHash, body, onInvalid, correlationId });
  } finally {
    release();
  }
}

function describeBody(request: EtlRequest, bytes: Uint8Array, maxBytes: number): Body {
  const coding = request.header('content-encoding');
  // Another site's form can post with a visitor's cookies, but cannot label its body as JSON.
  const mayBeForm =
    request.header('origin') !== undefined && !JSON_MEDIA_TYPE.test(request.header('content-type') ?? '');
  return {
    bytes,
    decode: coding ? () => decodeContent(bytes, coding, maxBytes) : undefined,
    fault: mayBeForm ? refusal('etl_invalid_json', 'content_type') : undefined,
  };
}
