import { Admission, OVERLOADED } from '../ingest/admission.js';
import { type RequestEvent, requestEvents } from '../ingest/events.js';
import { createMaintenance, type Maintenance } from '../ingest/maintenance.js';
import { report, toProblem } from '../ingest/report.js';
import { type EtlApiOptions, resolveSettings, type Settings } from '../ingest/settings.js';
import { Deadline } from '../internal/deadline.js';
import type { JsonObject } from '../json/exact-number.js';
import { renderProblem } from '../problems/render.js';
import type { AsJson, RecordOf } from '../records/types.js';
import { correlationIdOf } from './correlation.js';
import type { Exchange, Server } from './exchange.js';
import { cancelJob, getJob, listJobs } from './job-routes.js';
import { type EtlRequest, type EtlResponse, jsonResponse, pathReference } from './messages.js';
import { paceRefusal } from './pace.js';
import { processBatch } from './process.js';
import { createMatcher, type Route, type RouteDefinition, type RouteName, routesOf } from './routes.js';
import { submitJob } from './submit-job.js';
import { Uploads } from './uploads.js';

export interface EtlApi extends Maintenance {
  /** The options, with their defaults. */
  readonly settings: Settings;
  readonly routes: readonly RouteDefinition[];
  /** Finds the route for a path below the mount point. Anything else belongs to the host. */
  match(method: string, path: string): Route | undefined;
  /** Answers a matched request. Never rejects. */
  handle(route: Route, request: EtlRequest): Promise<EtlResponse>;
}

type InputOf<Schema> = [Schema] extends [never] ? JsonObject : RecordOf<Schema>;
type RowOf<Schema, Out> = [Out] extends [never] ? InputOf<Schema> : AsJson<Out>;

const MIB = 1_048_576;

const operations: Record<RouteName, (exchange: Exchange) => Promise<EtlResponse>> = {
  process: processBatch,
  submitJob,
  getJob,
  listJobs,
  cancelJob,
  describeProblem: async ({ server, parameter }) => jsonResponse(200, server.settings.problems.get(parameter) ?? {}),
};

/** Builds the framework-free API. Mount it with one of the adapters. */
export function createEtlApi<Tx, const Schema extends object = never, Out extends object = never>(
  options: EtlApiOptions<InputOf<Schema>, Out, RowOf<Schema, Out>, Tx> & { readonly schema?: Schema },
): EtlApi {
  const settings = resolveSettings(options as unknown as EtlApiOptions);
  const { maxConcurrentRequests, maxPayloadBytes } = settings;
  // A parsed batch takes several times its size, so far fewer bytes may be worked on than may be held.
  const server: Server = {
    settings,
    admission: new Admission(maxConcurrentRequests, Math.max(12 * MIB, 4 * maxPayloadBytes)),
    uploads: new Uploads(maxPayloadBytes, Math.max(40 * MIB, 8 * maxPayloadBytes)),
  };
  return {
    settings,
    routes: routesOf(settings),
    match: createMatcher(settings),
    handle: (route, request) => handle(server, route, request),
    ...createMaintenance(settings),
  };
}

async function handle(server: Server, route: Route, request: EtlRequest): Promise<EtlResponse> {
  const { settings } = server;
  const startedAt = performance.now();
  const correlationId = correlationIdOf(request);
  const deadline = Deadline.after(settings.timeoutMs);
  const exchange: Exchange = { server, request, parameter: route.parameter, correlationId, deadline, recordCount: 0 };

  let response: EtlResponse;
  let errorCode: string | undefined;
  try {
    response = await operations[route.name](exchange);
  } catch (error) {
    ({ response, errorCode } = answerFailure(exchange, error));
    if (error === OVERLOADED) await paceRefusal();
  }
  deadline.dispose();

  const { status, headers } = response;
  headers['cache-control'] = 'no-store';
  headers['x-content-type-options'] = 'nosniff';
  headers['correlation-id'] = correlationId;

  if (requestEvents.hasSubscribers) {
    requestEvents.publish({
      api: settings.name,
      route: route.name,
      outcome: outcomeOf(response),
      status,
      errorCode,
      durationMs: performance.now() - startedAt,
      recordCount: exchange.recordCount,
      correlationId,
    } satisfies RequestEvent);
  }
  return response;
}

function answerFailure(exchange: Exchange, error: unknown): { response: EtlResponse; errorCode: string } {
  const { server, request, correlationId } = exchange;
  const { extendedProblems: extended, wwwAuthenticate } = server.settings;
  const problem = toProblem(error);
  let response: EtlResponse;
  try {
    response = renderProblem(problem, {
      instance: pathReference(request.path),
      correlationId,
      extended,
      wwwAuthenticate,
    });
  } catch (unprintable) {
    // The owner's problem has an extension that is not JSON.
    return answerFailure(exchange, new TypeError('A problem could not be rendered', { cause: unprintable }));
  }
  report(server.settings, problem, { correlationId });
  return { response, errorCode: problem.errorCode };
}

function outcomeOf({ status, headers }: EtlResponse): RequestEvent['outcome'] {
  if (status >= 400) return status >= 500 ? 'failed' : 'refused';
  return headers['idempotency-replayed'] === 'true' ? 'replayed' : 'succeeded';
}
