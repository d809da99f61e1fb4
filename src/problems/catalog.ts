// The catalog of built-in problems. Types, responses, catalog.json, the schemas and the OpenAPI document all come from
// these entries. docs/development.md has the steps for adding one.

/**
 * What a client should do about a problem. A program should retry only `backoff`.
 *
 * - `fix`: correct the request.
 * - `authenticate`: get valid credentials.
 * - `backoff`: wait, and send the same key and body again.
 * - `conflict`: send the key's original body, or use a new key for a new batch.
 * - `never`: give up, since the answer will not change.
 * - `operator`: tell whoever runs the server.
 */
export type RetryClass = 'fix' | 'authenticate' | 'backoff' | 'conflict' | 'never' | 'operator';

/** The JSON type of a further member in the body of one of your own problems. */
export type ExtensionType = 'string' | 'number' | 'integer' | 'boolean' | 'array' | 'object';

/** One entry of a catalog. */
export interface ProblemDefinition<Code extends string = string> {
  /** The code that clients branch on. */
  readonly errorCode: Code;
  /** The URI that identifies the problem (RFC 9457 §3.1.1). */
  readonly type: string;
  /** The HTTP status of the response, from 400 to 599. */
  readonly status: number;
  /** A short name of the problem, for people. */
  readonly title: string;
  /** What a person should check. It is the same in every response. */
  readonly detail: string;
  /** What a client should do about the problem. */
  readonly retry: RetryClass;
  /** The body member that carries the code, if that is not `errorCode`. */
  readonly codeMember?: string;
  /** The further members that the body may have, each with its type. */
  readonly extensions?: Readonly<Record<string, ExtensionType>>;
}

type Catalog<Code extends string> = { readonly [C in Code]: ProblemDefinition<C> };

function catalog<Code extends string>(
  entries: Record<Code, Pick<ProblemDefinition, 'status' | 'title' | 'detail' | 'retry'>>,
): Catalog<Code> {
  const definitions = (Object.keys(entries) as Code[]).map((errorCode) => {
    const type = `urn:mightyetl:problem:${errorCode.replaceAll('_', '-')}`;
    return [errorCode, Object.freeze({ errorCode, type, ...entries[errorCode] })];
  });
  return Object.freeze(Object.fromEntries(definitions));
}

/** The problems of the three main routes, by code. */
export const problemCatalog = catalog({
  etl_payload_too_large: {
    status: 413,
    title: 'ETL payload too large',
    detail: 'The body has more bytes than this server accepts, as sent or as decoded. Send smaller batches.',
    retry: 'fix',
  },
  etl_batch_too_large: {
    status: 413,
    title: 'ETL batch too large',
    detail: 'The batch has more records than this server accepts. Send fewer records in each request.',
    retry: 'fix',
  },
  etl_invalid_json: {
    status: 400,
    title: 'Invalid ETL JSON',
    detail:
      'The body must be one JSON array in UTF-8, nested at most 128 deep, with no member name twice in an object. ' +
      'Check that Content-Encoding fits the body, and from a browser send Content-Type: application/json.',
    retry: 'fix',
  },
  etl_invalid_record: {
    status: 422,
    title: 'Invalid ETL record',
    detail:
      'A record was refused, so nothing was stored. Check that each is an object with a valid id (a string, unless the API says otherwise), has no names that ' +
      'differ only in case, holds no U+0000, unpaired surrogate, prototype member or oversized number, and fits the ' +
      'schema and columns of this API.',
    retry: 'fix',
  },
  etl_invalid_idempotency_key: {
    status: 400,
    title: 'Invalid ETL idempotency key',
    detail: 'Send one Idempotency-Key header of 16 to 128 characters from A-Z a-z 0-9 . _ : - (a job requires it).',
    retry: 'fix',
  },
  etl_idempotency_principal_required: {
    status: 401,
    title: 'ETL idempotency authentication required',
    detail: 'The server could not tell who is calling. Check the credentials and send the request again.',
    retry: 'authenticate',
  },
  etl_idempotency_request_in_progress: {
    status: 409,
    title: 'ETL idempotency request in progress',
    detail: 'A request with this Idempotency-Key is still running. Wait, then send the same key and body again.',
    retry: 'backoff',
  },
  etl_idempotency_key_reused: {
    status: 422,
    title: 'ETL idempotency key reused',
    detail:
      'This Idempotency-Key already stored a different body. Send the original text, or a new key for a new batch.',
    retry: 'conflict',
  },
  etl_job_submission_in_progress: {
    status: 409,
    title: 'ETL job submission in progress',
    detail: 'The job for this Idempotency-Key is being created. Wait, then send the same key and body again.',
    retry: 'backoff',
  },
  etl_job_submission_key_reused: {
    status: 422,
    title: 'ETL job submission key reused',
    detail: 'The Idempotency-Key already identifies a different durable ETL job payload.',
    retry: 'conflict',
  },
  etl_job_not_found: {
    status: 404,
    title: 'ETL job not found',
    detail: 'No such job exists for this caller. Check the id, and use the credentials that submitted the job.',
    retry: 'never',
  },
  etl_target_unavailable: {
    status: 503,
    title: 'ETL target unavailable',
    detail:
      'The server or its database is busy or out of reach. Wait for Retry-After, then send the same request again.',
    retry: 'backoff',
  },
  etl_target_failure: {
    status: 500,
    title: 'ETL target failure',
    detail:
      'The database refused the batch, or did not confirm a write that had no Idempotency-Key. ' +
      'Give the Correlation-Id header to the operator before you send it again.',
    retry: 'operator',
  },
  etl_internal_error: {
    status: 500,
    title: 'ETL internal error',
    detail: 'The server failed while handling the request. Give the Correlation-Id header to the operator.',
    retry: 'operator',
  },
});

/** The problems of the optional listing and cancellation routes, by code. */
export const jobRouteCatalog = catalog({
  etl_invalid_job_page_limit: {
    status: 400,
    title: 'Invalid ETL job page limit',
    detail: 'Give limit at most once, as a whole number from 1 to 100.',
    retry: 'fix',
  },
  etl_invalid_job_page_cursor: {
    status: 400,
    title: 'Invalid ETL job page cursor',
    detail: 'Pass nextCursor on unchanged, with the status filter of the page that it came from.',
    retry: 'fix',
  },
  etl_invalid_job_page_filter: {
    status: 400,
    title: 'Invalid ETL job page filter',
    detail: 'Give status at most once, as PENDING, RUNNING, SUCCEEDED, FAILED or CANCELLED.',
    retry: 'fix',
  },
  etl_job_already_succeeded: {
    status: 409,
    title: 'ETL job already succeeded',
    detail: 'The job has stored its records and can no longer be cancelled.',
    retry: 'never',
  },
  etl_job_already_failed: {
    status: 409,
    title: 'ETL job already failed',
    detail: 'The job has failed and stored nothing. Its status names the failure.',
    retry: 'never',
  },
  etl_job_precondition_failed: {
    status: 412,
    title: 'ETL job precondition failed',
    detail: 'The job has changed since the ETag in If-Match. Read its status again before you cancel it.',
    retry: 'fix',
  },
});

/** The problems of the optional routes of loads, by code. */
export const loadCatalog = catalog({
  etl_invalid_load: {
    status: 400,
    title: 'Invalid ETL load',
    detail:
      'Submit a JSON object with "parts", a list of at most 10,000 part ids, and for a snapshot "snapshot", an object ' +
      'that may have the whole number "maxMissing". A load takes no other member, and no onInvalid=skip.',
    retry: 'fix',
  },
  etl_load_part_not_found: {
    status: 422,
    title: 'ETL load part not found',
    detail:
      'A listed part was not sent with these credentials and this Idempotency-Key, or has expired. ' +
      'Send the parts again, and then the load.',
    retry: 'fix',
  },
  etl_load_too_large: {
    status: 413,
    title: 'ETL load too large',
    detail:
      "With this part, the caller's unfinished loads would have more bytes than this server keeps. " +
      'Wait for the other loads to finish or expire, or ask the operator for a higher limit.',
    retry: 'fix',
  },
  etl_snapshot_not_offered: {
    status: 422,
    title: 'ETL snapshot not offered',
    detail: 'This API takes no snapshots. Submit the load without "snapshot", or ask the operator to turn them on.',
    retry: 'fix',
  },
  etl_snapshot_too_many_missing: {
    status: 422,
    title: 'ETL snapshot has too many missing rows',
    detail:
      'The snapshot would remove more rows than maxMissing allows, so nothing was changed. Check that the export is ' +
      'whole. If it is, send it under a new Idempotency-Key with a higher maxMissing.',
    retry: 'fix',
  },
});

export type ProblemCode = keyof typeof problemCatalog;
export type JobRouteProblemCode = keyof typeof jobRouteCatalog;
export type LoadProblemCode = keyof typeof loadCatalog;
export type BuiltInCode = ProblemCode | JobRouteProblemCode | LoadProblemCode;

/** The one `failureCode` that is not a problem code: the job's process died on every try. */
export const ATTEMPTS_EXHAUSTED = 'etl_worker_attempts_exhausted';

const builtIn: ReadonlyMap<string, ProblemDefinition> = new Map(
  Object.entries({ ...problemCatalog, ...jobRouteCatalog, ...loadCatalog }),
);

export function findDefinition(errorCode: string): ProblemDefinition | undefined {
  return builtIn.get(errorCode);
}
