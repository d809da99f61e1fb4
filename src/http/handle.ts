import { type Engine, endCall, startCall } from '../ingest/call.js';
import { OVERLOADED } from '../ingest/limits/admission.js';
import { KeyReused } from '../ingest/operations.js';
import { report, toProblem } from '../ingest/report.js';
import { renderProblem } from '../problems/render.js';
import { postJob, postProcess } from './batch-routes.js';
import { correlationIdOf } from './correlation.js';
import type { Exchange } from './exchange.js';
import { cancelJob, getJob, listJobs } from './job-routes.js';
import { type EtlRequest, type EtlResponse, jsonResponse, pathReference } from './messages.js';
import { paceRefusal } from './pace.js';
import { receiptQuery } from './receipts.js';
import type { Route, RouteName } from './routes.js';
import type { Uploads } from './uploads.js';

const operations: Record<RouteName, (exchange: Exchange) => Promise<EtlResponse>> = {
  process: postProcess,
  submitJob: postJob,
  getJob,
  listJobs,
  cancelJob,
  describeProblem: async ({ call, parameter }) => jsonResponse(200, call.engine.settings.problems.get(parameter) ?? {}),
};

export async function handle(
  engine: Engine,
  uploads: Uploads,
  route: Route,
  request: EtlRequest,
): Promise<EtlResponse> {
  const call = startCall(engine, correlationIdOf(request));
  const exchange: Exchange = { call, request, parameter: route.parameter, uploads };

  let response: EtlResponse;
  let errorCode: string | undefined;
  try {
    response = await operations[route.name](exchange);
  } catch (error) {
    ({ response, errorCode } = answerFailure(exchange, error));
    if (error === OVERLOADED) await paceRefusal();
  }

  const { status, headers } = response;
  headers['cache-control'] = 'no-store';
  headers['x-content-type-options'] = 'nosniff';
  headers['correlation-id'] = call.correlationId;
  endCall(call, { route: route.name, status, errorCode, replayed: headers['idempotency-replayed'] === 'true' });
  return response;
}

function answerFailure(exchange: Exchange, error: unknown): { response: EtlResponse; errorCode: string } {
  const { engine, correlationId } = exchange.call;
  const { extendedProblems: extended, wwwAuthenticate } = engine.settings;
  const instance = pathReference(exchange.request.path);
  const detailed = receiptQuery(exchange.request).wantsReceipt;
  const problem = toProblem(error);
  let response: EtlResponse;
  try {
    response = renderProblem(problem, { instance, correlationId, extended, detailed, wwwAuthenticate });
  } catch (unprintable) {
    // The owner's problem has an extension that is not JSON.
    return answerFailure(exchange, new TypeError('A problem could not be rendered', { cause: unprintable }));
  }
  if (detailed && problem instanceof KeyReused)
    response.headers['stored-record-count'] = String(problem.storedRecordCount);
  report(engine.settings, problem, { correlationId });
  return { response, errorCode: problem.errorCode };
}
