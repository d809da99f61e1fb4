import { type RouteDefinition, routesOf } from '../http/routes.js';
import { resolveSettings, type Settings } from '../ingest/settings.js';
import { highestLimits } from '../json/parse.js';
import type { ProblemDefinition } from '../problems/catalog.js';
import { memoryStore } from '../store/memory.js';

/** The API that a schema or an OpenAPI document describes. */
export interface DescribedApi {
  readonly settings: Settings;
  readonly routes: readonly RouteDefinition[];
  /** Whether it stands for any server, as in the published files. Whatever a host can configure is then left open. */
  readonly isGeneric: boolean;
  /** In a document of several APIs, this is the prefix of the names of its operations and schemas. */
  readonly label?: string;
}

/** The API of the published files, which has every route turned on and every limit at its highest. */
export function anyServer(): DescribedApi {
  const settings = resolveSettings({
    name: 'etl-contract',
    store: memoryStore(),
    target() {},
    ...highestLimits,
    dryRun: true,
    loads: true,
    jobListing: true,
    jobCancellation: true,
    problemDescriptions: true,
  });
  return { settings, routes: routesOf(settings), isGeneric: true };
}

/** Returns the problems that the host has declared with `defineCatalog`. */
export function hostProblems({ settings }: DescribedApi): ProblemDefinition[] {
  return settings.catalogs.flatMap((catalog) => catalog.problems);
}
