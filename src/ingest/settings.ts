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
import { jobRouteCatalog, loadCatalog, type ProblemDefinition, problemCatalog } from '../problems/catalog.js';
import { aSchema, keptDepthOf } from '../records/schema.js';
import type { AnyContext, RecordId, Transform } from '../records/types.js';
import type { JobStore } from '../store/job-store.js';
import type { LoadStore } from '../store/load-store.js';
import { aStore, type Store } from '../store/store.js';
import type { Around, Target } from '../store/target.js';
import type { Writer } from '../store/writer.js';
import { type ErrorReport, logToStderr } from './report.js';
import { type RetryOptions, resolveRetry } from './retry.js';
import { writerOf } from './target/writer-of.js';

/**
 * The options of `createEtlApi`. `In` is a record that has passed the schema, `Out` is what the transform returns, and
 * `Row` is what the target gets.
 */
export interface EtlApiOptions<In = JsonObject, Out = object, Row = JsonObject, Tx = unknown, Context = AnyContext> {
  /**
   * Keeps this API's keys and jobs apart from others in the same store. Do not change it later: under a new name, every
   * old key can write again.
   */
  readonly name: string;
  /** Keeps the keys and jobs, and opens the transactions that the target writes in. */
  readonly store: Store<Tx>;
  /** Writes one batch. Use `tableTarget`, or a function of your own that writes through `tx`. */
  readonly target: Target<NoInfer<Row>, NoInfer<Tx>, Context>;
  /**
   * Wraps every call of the target and of its `check`, inside the transaction. Use it to set the tenant for row-level
   * security.
   */
  readonly around?: Around<NoInfer<Tx>, Context>;
  /**
   * Checks each record. It is a JSON Schema, or a Standard Schema such as one of Zod, whose output then replaces the
   * record.
   */
  readonly schema?: object;
  /**
   * Makes the record that the target gets from each one that has passed the schema. It runs before the transaction
   * begins.
   */
  readonly transform?: Transform<NoInfer<In>, Out, Context>;
  /**
   * Says which id the response gives for each record: a member's name, a function, or `false` for the record's index.
   * The default is the member `id`.
   */
  readonly recordId?: RecordId;
  /** The routes are served under this path, which may be empty. The default is `/api/etl`. */
  readonly basePath?: string;
  /**
   * A body with more bytes than this, as sent or decompressed, gets a 413. The default is 1 MiB, and the most is 64
   * MiB.
   */
  readonly maxPayloadBytes?: number;
  /** A batch with more records than this gets a 413. The default is 1,000, and the most is 100,000. */
  readonly maxBatchRecords?: number;
  /**
   * At most this many requests are worked on at once, and a large batch counts as several. Others wait, and get a 503
   * if the overload lasts. The default is 64.
   */
  readonly maxConcurrentRequests?: number;
  /** Accepts `POST /process` without a principal, as long as it has no key. By default that gets a 401. */
  readonly allowAnonymous?: boolean;
  /** A 401 sends this as its `WWW-Authenticate` header. The default is `Bearer`. */
  readonly wwwAuthenticate?: string;
  /**
   * Adds `correlation_id`, `retry_after` and `errors` to error answers, so that a client sees which member of which
   * record is wrong.
   */
  readonly extendedProblems?: boolean;
  /**
   * A request that takes more milliseconds than this, including its upload and retries, gets a 503. The default is
   * 30,000.
   */
  readonly timeoutMs?: number;
  /** Says how often a request's transaction is tried if it meets a transient failure, such as a deadlock. */
  readonly retry?: RetryOptions;
  /**
   * By default one principal's jobs take effect in the order in which they were accepted. With `'none'` they may run
   * side by side.
   */
  readonly jobOrder?: 'principal' | 'none';
  /**
   * Serves `POST /process/dry-run`, which calls the target and then rolls back. A target that has effects outside `tx`
   * must leave them out when its context has `isDryRun`.
   */
  readonly dryRun?: boolean;
  /** Serves `POST /loads/parts` and `POST /loads`, with which a client sends many batches that commit together. */
  readonly loads?: boolean;
  /** The parts of one principal's unfinished loads may have this many bytes. A further part gets a 413. The default is 1 GiB. */
  readonly maxLoadBytes?: number;
  /** Serves `GET /jobs`, which lists a principal's own jobs. */
  readonly jobListing?: boolean;
  /** Serves `POST /jobs/{id}/cancellation`, with which a principal cancels its own job. */
  readonly jobCancellation?: boolean;
  /** Serves `GET /problems/{code}`, which describes an error code. */
  readonly problemDescriptions?: boolean;
  /**
   * List your results of `defineCatalog` here, so that `GET /problems/{code}` and the OpenAPI document describe your
   * own problems too.
   */
  readonly catalogs?: readonly { readonly problems: readonly ProblemDefinition[] }[];
  /**
   * This is called for every error answer and every failure of a job. It replaces the default, which writes each 5xx
   * and each failure of a job to stderr.
   */
  readonly onError?: (report: ErrorReport) => unknown;
  /**
   * This is called with the id of each job that is ready to run. Use it to feed a queue of your own, whose consumer
   * calls `runJob`.
   */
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
  /** The built-in problems and those of `catalogs`, by their codes. */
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
  dryRun: aBoolean,
  loads: aBoolean,
  maxLoadBytes: anInteger(1, Number.MAX_SAFE_INTEGER),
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
  dryRun: false,
  loads: false,
  maxLoadBytes: 1_073_741_824,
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
  if (settings.loads && !settings.store.jobs?.loads)
    throw new TypeError('createEtlApi: option "loads" needs a store whose jobs have loads');
  if (settings.dryRun && typeof settings.store.dryRun !== 'function')
    throw new TypeError('createEtlApi: option "dryRun" needs a store with the operation dryRun');

  const problems = new Map<string, ProblemDefinition>(
    Object.entries({ ...problemCatalog, ...jobRouteCatalog, ...loadCatalog }),
  );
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
    writer: writerOf(options.target, options.around, keptDepthOf(options)),
    // The hook may run the job, which must not inherit the async context of the request that made it due.
    onJobDue: options.onJobDue && AsyncResource.bind(options.onJobDue),
  });
}

export function jobStoreOf({ store }: Settings, caller: string): JobStore {
  if (!store.jobs) throw new TypeError(`${caller}: the store of this API has no jobs`);
  return store.jobs;
}

export function loadStoreOf({ store }: Settings): LoadStore {
  if (!store.jobs?.loads) throw new TypeError('The store of this API has no loads');
  return store.jobs.loads;
}
