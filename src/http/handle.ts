// Answers one HTTP request that an adapter has matched to a route. The routes that take a batch are here, and
// follow the steps that ingest/batch.ts lists. The routes that look at jobs are in job-routes.ts.
import { randomUUID } from 'node:crypto';
import { parseIdempotencyKey } from '../idempotency/key.js';
import {
  identifyBatch,
  KeyReusedProblem,
  type Processed,
  processBatch,
  type SubmittedJob,
  submitBatch,
} from '../ingest/batch.js';
import { Call, type Engine } from '../ingest/call.js';
import { CORRELATION_ID } from '../ingest/events.js';
import { report, toProblem } from '../ingest/report.js';
import type { Endpoint } from '../ingest/request.js';
import { splitIds } from '../ingest/stored/stored-ids.js';
import { addPart, submitLoad } from '../jobs/loads/intake.js';
import { MAX_PLAN_BYTES } from '../jobs/loads/plan.js';
import { renderProblem } from '../problems/render.js';
import type { BodyBudget } from './body/budget.js';
import { BodyReader } from './body/reader.js';
import { type Exchange, identify } from './exchange.js';
import { gather } from './gather.js';
import { cancelJob, getJob, listJobs } from './job-routes.js';
import { type EtlRequest, type EtlResponse, jsonResponse, pathReference } from './messages.js';
import { paceRefusal } from './pace.js';
import { receiptQuery, withResult } from './receipts.js';
import type { Route, RouteName } from './routes.js';

// W3C Trace Context §3.2: version ff and ids of all zeros are invalid, and only later versions may have more fields.
const TRACEPARENT = /^(?!ff|00-.{52}-)[0-9a-f]{2}-(?!0{32})([0-9a-f]{32})-(?!0{16})[0-9a-f]{16}-[0-9a-f]{2}(?:-|$)/;

const routes: Record<RouteName, (exchange: Exchange, budget: BodyBudget) => EtlResponse | Promise<EtlResponse>> = {
  process: (exchange, budget) => postBatch(exchange, budget, 'process'),
  dryRun: (exchange, budget) => postBatch(exchange, budget, 'process'),
  submitJob: (exchange, budget) => postBatch(exchange, budget, 'jobs'),
  addPart: (exchange, budget) => postBatch(exchange, budget, 'loads'),
  submitLoad: (exchange, budget) => postBatch(exchange, budget, 'loads'),
  getJob,
  listJobs,
  cancelJob,
  describeProblem: ({ call, parameter }) => jsonResponse(200, call.engine.settings.problems.get(parameter) ?? {}),
};

export async function handle(
  engine: Engine,
  budget: BodyBudget,
  route: Route,
  request: EtlRequest,
): Promise<EtlResponse> {
  const call = new Call(engine, route.name, correlationIdOf(request));
  const exchange: Exchange = { call, request, parameter: route.parameter };

  let response: EtlResponse;
  let errorCode: string | undefined;
  try {
    response = await routes[route.name](exchange, budget);
  } catch (error) {
    ({ response, errorCode } = renderFailure(exchange, error));
    if (response.status === 503) await paceRefusal();
  }

  const { status, headers } = response;
  headers['cache-control'] = 'no-store';
  headers['x-content-type-options'] = 'nosniff';
  headers['correlation-id'] = call.correlationId;
  call.end(status, errorCode, headers['idempotency-replayed'] === 'true');
  if (mayGather(engine, budget)) await gather();
  return response;
}

/**
 * Whether other batches are running, and all are small. Clients that are answered together send again together, and the database
 * would sit idle while their large batches are read.
 */
const mayGather = (engine: Engine, budget: BodyBudget): boolean => engine.requests.isInUse && !budget.hasLargeBodies;

function correlationIdOf(request: EtlRequest): string {
  const given = request.header('correlation-id');
  if (given !== undefined && CORRELATION_ID.test(given)) return given;
  return request.header('traceparent')?.match(TRACEPARENT)?.[1] ?? randomUUID();
}

/** Answers each of the routes that take a body. */
async function postBatch(exchange: Exchange, budget: BodyBudget, endpoint: Endpoint): Promise<EtlResponse> {
  const { call, request } = exchange;
  const identified = identify(exchange);
  const identity = identified instanceof Promise ? await identified : identified;
  const isDryRun = call.route === 'dryRun';
  const givenKey = isDryRun ? undefined : request.header('idempotency-key');
  const keyHash = identifyBatch(call, endpoint, identity, givenKey, parseIdempotencyKey);

  const maxBytes = call.route === 'submitLoad' ? MAX_PLAN_BYTES : call.engine.settings.maxPayloadBytes;
  const reader = new BodyReader(request, identity.principal, maxBytes, budget);
  try {
    const body = reader.describe(await reader.read(call));
    const { onInvalid, wantsReceipt } = receiptQuery(exchange);
    const batch = { endpoint, identity, keyHash, body, onInvalid, isDryRun, correlationId: call.correlationId };
    if (call.route === 'addPart') return jsonResponse(200, { partId: await addPart(call, batch) });
    if (call.route === 'submitLoad') return renderJob(request, await submitLoad(call, batch));
    if (endpoint === 'jobs') return renderJob(request, await submitBatch(call, batch));
    // A write without a shortcut takes several round trips, and the running writes go on with theirs first. This must come
    // after the body is read, since a body that nobody listens for can be lost.
    if (!call.engine.settings.writer.shortcut && mayGather(call.engine, budget)) await gather();
    const processed = await processBatch(call, batch, wantsReceipt ? '' : 'Processed: ');
    return renderProcessed(call, processed, keyHash !== undefined, wantsReceipt);
  } finally {
    reader.release();
  }
}

function renderProcessed({ engine }: Call, processed: Processed, hasKey: boolean, wantsReceipt: boolean): EtlResponse {
  const { idLines, replayed } = processed;
  const headers: Record<string, string> = hasKey ? { 'idempotency-replayed': String(replayed) } : {};
  if (wantsReceipt) {
    const response = jsonResponse(200, { ids: splitIds(idLines) }, headers);
    return withResult(response, processed, engine.settings.extendedProblems);
  }
  headers['content-type'] = 'text/plain; charset=utf-8';
  return { status: 200, headers, body: idLines };
}

function renderJob(request: EtlRequest, { jobRecordId, jobStatus, replayed }: SubmittedJob): EtlResponse {
  const statusUrl = `${pathReference(request.path).replace(/\/[^/]+\/?$/, '')}/jobs/${jobRecordId}`;
  const headers = { location: statusUrl, 'idempotency-replayed': String(replayed) };
  return jsonResponse(202, { jobRecordId, jobStatus, statusUrl }, headers);
}

/** Renders the problem for an error, and reports it to `onError`. */
function renderFailure(exchange: Exchange, error: unknown): { response: EtlResponse; errorCode: string } {
  const { engine, correlationId, principal } = exchange.call;
  const { extendedProblems: extended, wwwAuthenticate } = engine.settings;
  const instance = pathReference(exchange.request.path);
  const detailed = receiptQuery(exchange).wantsReceipt;
  const problem = toProblem(error);
  let response: EtlResponse;
  try {
    response = renderProblem(problem, { instance, correlationId, extended, detailed, wwwAuthenticate });
  } catch (cause) {
    // The host has thrown a problem with an extension that is not JSON.
    return renderFailure(exchange, new TypeError('A problem could not be rendered', { cause }));
  }
  if (detailed && problem instanceof KeyReusedProblem) {
    response.headers['stored-record-count'] = String(problem.storedRecordCount);
  }
  report(engine.settings, problem, { correlationId, principal });
  return { response, errorCode: problem.errorCode };
}
