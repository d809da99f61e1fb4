import type { EtlApi } from '../http/create-api.js';
import type { Principal } from '../ingest/principal.js';
import { aFunction, checkOptions, matching, type OptionRule } from '../internal/options.js';
import type { AnyContext } from '../records/types.js';

export interface AdapterOptions<Arguments extends unknown[], Context = AnyContext> {
  /** Says who is calling. The host authenticates; this only reads the result. */
  readonly principal: (...request: Arguments) => Principal<Context> | PromiseLike<Principal<Context>>;
  /** A path that the host or a proxy has cut off, such as the `basePath` of Next.js. Links get it back. */
  readonly strippedPrefix?: string;
}

export interface PrefixOption {
  /** A path in front of `basePath`, for a host that has no router to strip it. */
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

/** The part of `path` after `prefix`, or an empty path that matches no route. */
export function below(prefix: string | undefined, path: string): string {
  return path.startsWith(prefix ?? '') ? path.slice(prefix?.length) : '';
}

/**
 * A client that is still sending reads an early answer only if the server keeps reading for a while (RFC 9112 §9.6).
 * This is how long the rest of a refused body is thrown away before the connection is closed.
 */
export const DRAIN_MS = 5_000;
