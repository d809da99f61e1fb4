import type { EtlApi } from '../http/create-api.js';
import type { Principal } from '../ingest/principal.js';
import { aFunction, checkOptions, matching, type OptionRule } from '../internal/options.js';
import type { AnyContext } from '../records/types.js';

export interface AdapterOptions<Arguments extends unknown[], Context = AnyContext> {
  /**
   * Gives the id that owns the request's keys and jobs, such as the tenant's, or `{ id, context }`. It may be async.
   * The library does no authentication of its own. If this gives `undefined` or `null`, the request gets a 401.
   */
  readonly principal: (...request: Arguments) => Principal<Context> | PromiseLike<Principal<Context>>;
  /**
   * Set this to the part of the path that your framework or a proxy cuts off before the request gets here, such as the
   * `basePath` of Next.js. It is put back into the links of responses.
   */
  readonly strippedPrefix?: string;
}

export interface PrefixOption {
  /**
   * Serves the routes under this path, which comes before `basePath`. Use it where no router strips that part for you.
   */
  readonly prefix?: string;
}

const aPrefix = matching(/^(\/[^/?#]+)*$/, 'empty, or a path such as /v1');
export const prefixRules = { prefix: aPrefix };

export function checkAdapter(
  caller: string,
  api: EtlApi,
  options: unknown,
  rules: Record<string, OptionRule> = {},
): void {
  if (typeof api?.handle !== 'function')
    throw new TypeError(`${caller}: the first argument must come from createEtlApi`);
  checkOptions(caller, options, { principal: aFunction, strippedPrefix: aPrefix, ...rules }, ['principal']);
}

/**
 * Gives the part of `path` after `prefix`. For a path without that prefix it gives an empty one, which matches no
 * route.
 */
export function below(prefix: string | undefined, path: string): string {
  return path.startsWith(prefix ?? '') ? path.slice(prefix?.length) : '';
}

/**
 * A client that is still sending reads an early answer only if the server keeps reading for a while (RFC 9112 §9.6).
 * This is how long the rest of a refused body is thrown away before the connection is closed.
 */
export const DRAIN_MS = 5_000;
