import { brand } from '../internal/brand.js';
import type { BuiltInCode, RetryClass } from '../problems/catalog.js';
import type { ParsedProblem } from '../problems/parse.js';
import type { InputError } from '../problems/problem.js';

/** The client gives one of these codes to a failure for which the server gave none. */
export type LocalErrorCode =
  | 'network_error'
  | 'timeout'
  | 'aborted'
  | 'headers_failed'
  | 'unexpected_response'
  | 'too_many_parts'
  | 'job_cancelled';

/** Any other string is possible too, because a server may be newer than the client, or have codes of its own. */
export type ClientErrorCode = BuiltInCode | LocalErrorCode | (string & {});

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

/** The error of a call that failed. To try a write again without storing twice, send the same records with its `key`. */
export class EtlClientError extends Error {
  /** The name is `AbortError` if the call's signal aborted, and otherwise `EtlClientError`. */
  override readonly name: string;
  /** The code of the server's problem, or a `LocalErrorCode` if the server gave none. */
  readonly errorCode: ClientErrorCode;
  /** What you should do about the error. Only `backoff` means that the same call may succeed later. */
  readonly action: RetryClass;
  /** The HTTP status. It is `undefined` if no complete response arrived. */
  readonly status: number | undefined;
  /** The idempotency key that the call was sent with. It is `undefined` for a call that only reads. */
  readonly key: string | undefined;
  /** The id under which the server's operator can find the request in the logs. */
  readonly correlationId: string | undefined;
  /** How many seconds the server asked you to wait. */
  readonly retryAfter: number | undefined;
  /** The parsed body of the response, if it was an RFC 9457 problem. */
  readonly problem: ParsedProblem | undefined;
  /** Where the input is bad, and which rule it broke. The server sends these only with `extendedProblems`. */
  readonly errors: readonly InputError[];
  /** Whether the server found more errors than `errors` lists. */
  readonly errorsTruncated: boolean;
  /** The place of a syntax error, in bytes from the start of the body. */
  readonly offset: number | undefined;
  /** After `etl_idempotency_key_reused`, this is the number of records that were first sent with the key. */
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
    this.errorsTruncated = failure.problem?.errorsTruncated ?? false;
    this.offset = failure.problem?.offset;
    this.storedRecordCount = failure.storedRecordCount;
  }
}
brand(EtlClientError, 'EtlClientError');
