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

/** `Context` is what its principals must come with. */
// biome-ignore lint/suspicious/noExplicitAny: the plain `EtlApi` stands for an API of any context
export interface EtlApi<Context = any> extends BatchCalls<Context>, JobLookup, Maintenance {
  /** The options, with their defaults. */
  readonly settings: Settings;
  readonly routes: readonly RouteDefinition[];
  /** Finds the route for a path below the mount point. Anything else belongs to the host. */
  match(method: string, path: string): Route | undefined;
  /** Answers a matched request. Never rejects. */
  handle(route: Route, request: EtlRequest): Promise<EtlResponse>;
}

type InputOf<Schema> = [Schema] extends [never] ? JsonObject : RecordOf<Schema>;
type RowOf<Schema, Out> = [Out] extends [never]
  ? [OutputOf<Schema>] extends [never]
    ? InputOf<Schema>
    : AsDelivered<OutputOf<Schema>>
  : AsDelivered<Out>;

/** Builds the framework-free API. Mount it with one of the adapters. */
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
