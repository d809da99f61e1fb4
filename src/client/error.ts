import { brand } from '../internal/brand.js';
import type { JobRouteProblemCode, ProblemCode, RetryClass } from '../problems/catalog.js';
import type { ParsedProblem } from '../problems/parse.js';
import type { InputError } from '../problems/problem.js';

/** The codes of failures for which the server gave none. */
export type LocalErrorCode = 'network_error' | 'timeout' | 'aborted' | 'headers_failed' | 'unexpected_response';

/** Open to other strings, since a server may be newer or have problems of its own. */
export type ClientErrorCode = ProblemCode | JobRouteProblemCode | LocalErrorCode | (string & {});

/** What went wrong in one attempt. */
export interface Failure {
  readonly errorCode: ClientErrorCode;
  readonly message: string;
  readonly action: RetryClass;
  readonly status?: number | undefined;
  readonly correlationId?: string | undefined;
  readonly retryAfter?: number | undefined;
  readonly problem?: ParsedProblem | undefined;
  readonly errors?: readonly InputError[];
  readonly storedRecordCount?: number | undefined;
  readonly cause?: unknown;
}

/** A call that did not succeed. To resume it, send the same records with its `key`. */
export class EtlClientError extends Error {
  override readonly name: string;
  readonly errorCode: ClientErrorCode;
  /** What to do about it, in the catalog's terms. */
  readonly action: RetryClass;
  /** Absent where no whole response arrived. */
  readonly status: number | undefined;
  /** Absent for calls that only read. */
  readonly key: string | undefined;
  readonly correlationId: string | undefined;
  /** The seconds that the server asked to wait. */
  readonly retryAfter: number | undefined;
  readonly problem: ParsedProblem | undefined;
  /** The bad input that the server named. */
  readonly errors: readonly InputError[];
  /** Whether there was more than it named. */
  readonly errorsTruncated: boolean;
  /** Where a syntax error is, in bytes from the start of the body. */
  readonly offset: number | undefined;
  /** After `etl_idempotency_key_reused`, how many records the key's own batch had. */
  readonly storedRecordCount: number | undefined;

  constructor(failure: Failure, key?: string) {
    super(failure.message, failure.cause === undefined ? undefined : { cause: failure.cause });
    // Code that handles an AbortSignal commonly tests for this name.
    this.name = failure.errorCode === 'aborted' ? 'AbortError' : 'EtlClientError';
    this.errorCode = failure.errorCode;
    this.action = failure.action;
    this.status = failure.status;
    this.key = key;
    this.correlationId = failure.correlationId;
    this.retryAfter = failure.retryAfter;
    this.problem = failure.problem;
    this.errors = failure.errors ?? failure.problem?.errors ?? [];
    const { errors_truncated, offset } = failure.problem?.members ?? {};
    this.errorsTruncated = errors_truncated === true;
    this.offset = typeof offset === 'number' ? offset : undefined;
    this.storedRecordCount = failure.storedRecordCount;
  }
}
brand(EtlClientError, 'EtlClientError');
