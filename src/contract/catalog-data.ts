import {
  ATTEMPTS_EXHAUSTED,
  jobRouteCatalog,
  loadCatalog,
  type ProblemDefinition,
  problemCatalog,
  type RetryClass,
} from '../problems/catalog.js';
import { FIRST_DELAY_MS, LONGEST_DELAY_MS, retryAdvice, retryByStatus, retryClassOf } from '../problems/retry.js';

/** The further rules of `retryAdvice` as data, so that a client in another language can follow them. */
export interface RetryRules {
  /** The retry class of a status that `retryByStatus` does not list. */
  readonly byStatusClass: Readonly<Record<'4xx' | '5xx' | 'other', RetryClass>>;
  /** The retry class of a request that got no answer. */
  readonly networkError: RetryClass;
  /** A request that may write and has no key keeps `backoff` only for these codes and statuses. */
  readonly unkeyed: {
    readonly retryCodes: readonly string[];
    readonly retryStatuses: readonly number[];
    readonly otherwise: RetryClass;
  };
  /** How the delay grows from one attempt to the next. `jitter` is the share of each delay that is random. */
  readonly backoff: Readonly<Record<'firstDelayMs' | 'factor' | 'longestDelayMs' | 'jitter', number>>;
}

/** The content of `catalog.json`. */
export interface CatalogData {
  /** The problems of the three endpoints. */
  readonly problems: readonly ProblemDefinition[];
  /** The problems of the optional routes that list and cancel jobs. */
  readonly jobRouteProblems: readonly ProblemDefinition[];
  /** The problems of the optional routes of loads. One with `onlyInJobs` is a `failureCode`, and never a response. */
  readonly loadProblems: readonly (ProblemDefinition & { readonly onlyInJobs?: true })[];
  /** The built-in codes that a `FAILED` job can have as its `failureCode`. */
  readonly jobFailureCodes: readonly string[];
  /** The retry class of a response that has no known code, by its status. */
  readonly retryByStatus: Readonly<Record<number, RetryClass>>;
  readonly retryRules: RetryRules;
}

/** A target may throw any problem, so any of them can end a job. */
export const jobFailureCodes: readonly string[] = [
  ...Object.keys(problemCatalog),
  'etl_snapshot_not_offered',
  'etl_snapshot_too_many_missing',
  ATTEMPTS_EXHAUSTED,
];

export function catalogData(): CatalogData {
  const problems = Object.values(problemCatalog);
  const jobRouteProblems = Object.values(jobRouteCatalog);
  const loadProblems = Object.values(loadCatalog).map((problem) =>
    problem === loadCatalog.etl_snapshot_too_many_missing ? { ...problem, onlyInJobs: true as const } : problem,
  );
  const retryRules = describeRetries([...problems, ...jobRouteProblems, ...loadProblems]);
  return { problems, jobRouteProblems, loadProblems, jobFailureCodes, retryByStatus, retryRules };
}

/** Asks `retryAdvice` itself, so that the rules are written down once. */
function describeRetries(definitions: readonly ProblemDefinition[]): RetryRules {
  const isSafeUnkeyed = (status: number, errorCode?: string): boolean =>
    retryAdvice({ status, errorCode, keyed: false }).retry;
  return {
    byStatusClass: { '4xx': retryClassOf(499), '5xx': retryClassOf(599), other: retryClassOf(399) },
    networkError: retryAdvice({ keyed: true }).action,
    unkeyed: {
      retryCodes: definitions
        .filter(({ status, errorCode }) => isSafeUnkeyed(status, errorCode))
        .map(({ errorCode }) => errorCode),
      retryStatuses: Object.keys(retryByStatus)
        .map(Number)
        .filter((status) => isSafeUnkeyed(status)),
      otherwise: retryAdvice({ keyed: false }).action,
    },
    backoff: { firstDelayMs: FIRST_DELAY_MS, factor: 2, longestDelayMs: LONGEST_DELAY_MS, jitter: 0.5 },
  };
}
