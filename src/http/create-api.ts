import { createEngine } from '../ingest/call.js';
import { type BatchCalls, createBatchCalls } from '../ingest/from-code.js';
import { type EtlApiOptions, resolveSettings, type Settings } from '../ingest/settings.js';
import { createJobLookup, type JobLookup } from '../jobs/admin/job-lookup.js';
import { createMaintenance, type Maintenance } from '../jobs/admin/maintenance.js';
import type { JsonObject } from '../json/exact-number.js';
import type { AnyContext, AsDelivered, OutputOf, RecordOf } from '../records/types.js';
import { BodyBudget } from './body/budget.js';
import { handle } from './handle.js';
import type { EtlRequest, EtlResponse } from './messages.js';
import { createMatcher, type Route, type RouteDefinition, routesOf } from './routes.js';

/**
 * An API that `createEtlApi` has built. `Context` is the type of the context that your `principal` function must give.
 */
// biome-ignore lint/suspicious/noExplicitAny: the plain `EtlApi` stands for an API of any context
export interface EtlApi<Context = any> extends BatchCalls<Context>, JobLookup, Maintenance {
  /** These are the options, with their defaults filled in. */
  readonly settings: Settings;
  /** These are the routes that the API serves, for an adapter that must register each one. */
  readonly routes: readonly RouteDefinition[];
  /** Finds the route for a path below the mount point. It gives `undefined` for a request that is not for this API. */
  match(method: string, path: string): Route | undefined;
  /** Answers a request that `match` has found a route for. It never rejects, since every failure becomes a response. */
  handle(route: Route, request: EtlRequest): Promise<EtlResponse>;
}

type InputOf<Schema> = [Schema] extends [never] ? JsonObject : RecordOf<Schema>;
type RowOf<Schema, Out> = [Out] extends [never]
  ? [OutputOf<Schema>] extends [never]
    ? InputOf<Schema>
    : AsDelivered<OutputOf<Schema>>
  : AsDelivered<Out>;

/**
 * Builds an API that stores each keyed batch exactly once. Mount it in your server with one of the adapters, or call
 * `process` and `submitJob` from code.
 */
export function createEtlApi<Tx, const Schema extends object = never, Out extends object = never, Context = AnyContext>(
  options: EtlApiOptions<InputOf<Schema>, Out, RowOf<Schema, Out>, Tx, Context> & { readonly schema?: Schema },
): EtlApi<Context> {
  const settings = resolveSettings(options as unknown as EtlApiOptions);
  const engine = createEngine(settings);
  const budget = new BodyBudget(settings.maxPayloadBytes);
  return {
    settings,
    routes: routesOf(settings),
    match: createMatcher(settings),
    handle: (route, request) => handle(engine, budget, route, request),
    ...createBatchCalls<Context>(engine),
    ...createJobLookup(settings),
    ...createMaintenance(settings),
  };
}
