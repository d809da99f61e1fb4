import { AsyncResource } from 'node:async_hooks';
import {
  aBoolean,
  aDuration,
  aFunction,
  anInteger,
  anObject,
  checkOptions,
  matching,
  type OptionRule,
  oneOf,
  rule,
  withDefaults,
} from '../internal/options.js';
import type { JsonObject } from '../json/exact-number.js';
import { defaultLimits, limitRules } from '../json/parse.js';
import { jobRouteCatalog, type ProblemDefinition, problemCatalog } from '../problems/catalog.js';
import { aSchema } from '../records/schema.js';
import type { AnyContext, RecordId, Transform } from '../records/types.js';
import type { JobStore } from '../store/job-store.js';
import { aStore, type Store } from '../store/store.js';
import type { Around, Target } from '../store/target.js';
import type { Writer } from '../store/writer.js';
import { type ErrorReport, logToStderr } from './report.js';
import { type RetryOptions, resolveRetry } from './retry.js';
import { writerOf } from './target/writer-of.js';

/** `In` is a record that has passed the schema, `Out` the transform's result, and `Row` what the target gets. */
export interface EtlApiOptions<In = JsonObject, Out = object, Row = JsonObject, Tx = unknown, Context = AnyContext> {
  /** Keeps the keys and jobs of two APIs on one store apart. Under a new name, every old key can write again. */
  readonly name: string;
  readonly store: Store<Tx>;
  readonly target: Target<NoInfer<Row>, NoInfer<Tx>, Context>;
  /** Wraps every call of the target and of its `check`, inside the transaction. */
  readonly around?: Around<NoInfer<Tx>, Context>;
  /** A JSON Schema or a Standard Schema, such as one of Zod, for one record. */
  readonly schema?: object;
  readonly transform?: Transform<NoInfer<In>, Out, Context>;
  readonly recordId?: RecordId;
  /** Default `/api/etl`. May be empty. */
  readonly basePath?: string;
  /** Default 1 MiB, at most 64 MiB. */
  readonly maxPayloadBytes?: number;
  /** Default 1,000, at most 100,000. */
  readonly maxBatchRecords?: number;
  /** Requests that are worked on at once. More wait, and under lasting overload get a 503. Default 64. */
  readonly maxConcurrentRequests?: number;
  /** Lets `POST /process` without a key through when there is no principal. */
  readonly allowAnonymous?: boolean;
  /** The challenge that a 401 sends. Default `Bearer`. */
  readonly wwwAuthenticate?: string;
  /** Adds `correlation_id`, `retry_after` and `errors` to problem bodies. */
  readonly extendedProblems?: boolean;
  /** The limit for a whole request, upload and retries included. Default 30,000. */
  readonly timeoutMs?: number;
  readonly retry?: RetryOptions;
  /** Whether one principal's jobs take effect in the order of their acceptance. By default they do. */
  readonly jobOrder?: 'principal' | 'none';
  /** Turns on `GET /jobs`. */
  readonly jobListing?: boolean;
  /** Turns on `POST /jobs/{id}/cancellation`. */
  readonly jobCancellation?: boolean;
  /** Turns on `GET /problems/{code}`. */
  readonly problemDescriptions?: boolean;
  /** Your own problems from `defineCatalog`, for that route and for the OpenAPI document. */
  readonly catalogs?: readonly { readonly problems: readonly ProblemDefinition[] }[];
  /** Gets every problem and job failure. Replaces the default, which writes each 5xx to stderr. */
  readonly onError?: (report: ErrorReport) => unknown;
  /** Gets the id of each job that is ready to run, for a queue of your own. */
  readonly onJobDue?: (jobId: string) => unknown;
}

type WithoutDefault = 'around' | 'schema' | 'transform' | 'recordId' | 'onJobDue';

/** The options of an API, checked and with their defaults. */
export interface Settings
  extends Required<Omit<EtlApiOptions, WithoutDefault | 'retry'>>,
    Pick<EtlApiOptions, WithoutDefault> {
  readonly retry: Required<RetryOptions>;
  /** @internal `target` and `around`, as the library itself calls them. */
  readonly writer: Writer;
  /** The built-in problems and the owner's, by code. */
  readonly problems: ReadonlyMap<string, ProblemDefinition>;
}

export const aName: OptionRule = matching(/^(?=.*\S)[^\p{Cc}\p{Cs}]{1,128}$/u, 'a name of 1 to 128 characters');
export const DEFAULT_TIMEOUT_MS = 30_000;

const rules = {
  name: aName,
  store: aStore,
  target: aFunction,
  around: aFunction,
  schema: aSchema,
  transform: aFunction,
  recordId: rule(
    'a member name, a function or false',
    (id) => id === false || typeof id === 'function' || (typeof id === 'string' && !!id),
  ),
  basePath: matching(/^(\/(?!\.\.?(\/|$))[\w.~-]+)*\/?$/, 'empty, or a path such as /api/etl'),
  ...limitRules,
  maxConcurrentRequests: anInteger(1, 100_000),
  allowAnonymous: aBoolean,
  wwwAuthenticate: matching(/^[!-~][ -~]*$/, 'a challenge such as Bearer, in printable ASCII'),
  extendedProblems: aBoolean,
  timeoutMs: aDuration,
  retry: anObject,
  jobOrder: oneOf('principal', 'none'),
  jobListing: aBoolean,
  jobCancellation: aBoolean,
  problemDescriptions: aBoolean,
  catalogs: rule(
    'an array of results of defineCatalog',
    (catalogs) => Array.isArray(catalogs) && catalogs.every((catalog) => Array.isArray(catalog?.problems)),
  ),
  onError: aFunction,
  onJobDue: aFunction,
};

const defaults = {
  ...defaultLimits,
  basePath: '/api/etl',
  maxConcurrentRequests: 64,
  allowAnonymous: false,
  wwwAuthenticate: 'Bearer',
  extendedProblems: false,
  timeoutMs: DEFAULT_TIMEOUT_MS,
  jobOrder: 'principal' as Settings['jobOrder'],
  jobListing: false,
  jobCancellation: false,
  problemDescriptions: false,
  catalogs: [] as Settings['catalogs'],
  onError: logToStderr as Settings['onError'],
};

export function resolveSettings(options: EtlApiOptions): Settings {
  checkOptions('createEtlApi', options, rules, ['name', 'store', 'target']);
  const settings = withDefaults(defaults, options);
  const needsJobs = (['jobListing', 'jobCancellation', 'onJobDue'] as const).find((name) => settings[name]);
  if (needsJobs && !settings.store.jobs)
    throw new TypeError(`createEtlApi: option "${needsJobs}" needs a store with jobs`);

  const problems = new Map<string, ProblemDefinition>(Object.entries({ ...problemCatalog, ...jobRouteCatalog }));
  for (const problem of settings.catalogs.flatMap((catalog) => catalog.problems)) {
    if (problems.has(problem.errorCode)) {
      throw new TypeError(`createEtlApi: option "catalogs" defines "${problem.errorCode}" twice`);
    }
    problems.set(problem.errorCode, problem);
  }

  return Object.freeze({
    ...settings,
    basePath: settings.basePath.replace(/\/$/, ''),
    retry: resolveRetry('createEtlApi', options.retry),
    problems,
    writer: writerOf(options.target, options.around),
    // The hook may run the job, which must not take on the tenant or the trace of whoever made it due.
    onJobDue: options.onJobDue && AsyncResource.bind(options.onJobDue),
  });
}

export function jobStoreOf({ store }: Settings, caller: string): JobStore {
  if (!store.jobs) throw new TypeError(`${caller}: the store of this API has no jobs`);
  return store.jobs;
}
