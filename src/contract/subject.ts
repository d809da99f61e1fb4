import { type RouteDefinition, routesOf } from '../http/routes.js';
import { resolveSettings, type Settings } from '../ingest/settings.js';
import { highestLimits } from '../json/parse.js';
import type { ProblemDefinition } from '../problems/catalog.js';
import { memoryStore } from '../store/memory.js';

/** What a document describes. */
export interface Subject {
  readonly settings: Settings;
  readonly routes: readonly RouteDefinition[];
  /** Whether it stands for every server, so that what an owner may choose is left open. */
  readonly isGeneric: boolean;
  /** Begins the names of its operations and schemas, in a document that it shares with other APIs. */
  readonly label?: string;
  /** Whether it leaves out what only a request with `receipt` or `onInvalid` can get. */
  readonly isWithoutReceipts?: boolean;
}

/** Every route is on and every limit at its highest. */
export function anyServer(): Subject {
  const settings = resolveSettings({
    name: 'etl-contract',
    store: memoryStore(),
    target() {},
    ...highestLimits,
    jobListing: true,
    jobCancellation: true,
    problemDescriptions: true,
  });
  return { settings, routes: routesOf(settings), isGeneric: true };
}

export function ownProblems({ settings }: Subject): ProblemDefinition[] {
  return settings.catalogs.flatMap((catalog) => catalog.problems);
}
