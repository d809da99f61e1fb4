import type { RouteName } from '../ingest/events.js';
import type { Settings } from '../ingest/settings.js';

export type { RouteName };

export interface RouteDefinition {
  readonly name: RouteName;
  readonly method: 'GET' | 'POST';
  /** The path begins with `basePath`, and has `{id}` or `{code}` for a variable segment. */
  readonly path: string;
}

export interface Route {
  readonly name: RouteName;
  /** This is the value of the variable segment, or empty if the route has none. */
  readonly parameter: string;
}

export function routesOf(settings: Settings): RouteDefinition[] {
  const hasJobs = settings.store.jobs !== undefined;
  const all: [boolean, RouteName, 'GET' | 'POST', string][] = [
    [true, 'process', 'POST', '/process'],
    [settings.dryRun, 'dryRun', 'POST', '/process/dry-run'],
    [hasJobs, 'submitJob', 'POST', '/jobs'],
    [hasJobs, 'getJob', 'GET', '/jobs/{id}'],
    [settings.loads, 'addPart', 'POST', '/loads/parts'],
    [settings.loads, 'submitLoad', 'POST', '/loads'],
    [settings.jobListing, 'listJobs', 'GET', '/jobs'],
    [settings.jobCancellation, 'cancelJob', 'POST', '/jobs/{id}/cancellation'],
    [settings.problemDescriptions, 'describeProblem', 'GET', '/problems/{code}'],
  ];
  return all
    .filter(([isOn]) => isOn)
    .map(([, name, method, path]) => ({ name, method, path: settings.basePath + path }));
}

export function createMatcher(settings: Settings): (method: string, path: string) => Route | undefined {
  const patterns = routesOf(settings).map(({ name, method, path }) => {
    const pattern = new RegExp(`^${path.replaceAll('.', '\\.').replace(/\{\w+\}/, '([^/]+)')}$`);
    return { name, method, pattern };
  });
  return (requestMethod, path) => {
    for (const { name, method, pattern } of patterns) {
      const match = method === requestMethod && pattern.exec(path);
      if (!match) continue;
      const parameter = match[1] ?? '';
      return name === 'describeProblem' && !settings.problems.has(parameter) ? undefined : { name, parameter };
    }
    return undefined;
  };
}
