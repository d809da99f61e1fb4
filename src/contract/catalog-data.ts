import {
  ATTEMPTS_EXHAUSTED,
  jobRouteCatalog,
  type ProblemDefinition,
  problemCatalog,
  type RetryClass,
} from '../problems/catalog.js';
import { FIRST_DELAY_MS, LONGEST_DELAY_MS, retryAdvice, retryByStatus, retryClassOf } from '../problems/retry.js';

/** What `retryAdvice` knows beyond the class of each code and status. */
export interface RetryRules {
  /** For a status that `retryByStatus` does not list. */
  readonly byStatusClass: Readonly<Record<'4xx' | '5xx' | 'other', RetryClass>>;
  /** For a request that got no answer. */
  readonly networkError: RetryClass;
  /** A request that may write and has no key keeps `backoff` only for these codes and statuses. */
  readonly unkeyed: {
    readonly retryCodes: readonly string[];
    readonly retryStatuses: readonly number[];
    readonly otherwise: RetryClass;
  };
  /** `jitter` is the share of each delay that is left to chance. */
  readonly backoff: Readonly<Record<'firstDelayMs' | 'factor' | 'longestDelayMs' | 'jitter', number>>;
}

/** The content of `catalog.json`. */
export interface CatalogData {
  readonly problems: readonly ProblemDefinition[];
  readonly jobRouteProblems: readonly ProblemDefinition[];
  readonly jobFailureCodes: readonly string[];
  readonly retryByStatus: Readonly<Record<number, RetryClass>>;
  readonly retryRules: RetryRules;
}

/** A target may throw any problem, so any of them can end a job. */
export const jobFailureCodes: readonly string[] = [...Object.keys(problemCatalog), ATTEMPTS_EXHAUSTED];

export function catalogData(): CatalogData {
  const problems = Object.values(problemCatalog);
  const jobRouteProblems = Object.values(jobRouteCatalog);
  const retryRules = describeRetries([...problems, ...jobRouteProblems]);
  return { problems, jobRouteProblems, jobFailureCodes, retryByStatus, retryRules };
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
