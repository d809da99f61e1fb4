import { type EtlProblem, MAX_INPUT_ERRORS } from './problem.js';

export const PROBLEM_MEDIA_TYPE = 'application/problem+json';

/** A response with one of these statuses always tells the client how long to wait. */
export const DELAY_STATUSES: readonly number[] = [429, 503, 504];

const DEFAULT_RETRY_AFTER = 1;

export interface RenderOptions {
  /** The path of the request, without its query. */
  readonly instance: string;
  /** With `extended`, this becomes the body's `correlation_id`. */
  readonly correlationId?: string;
  /** Adds `correlation_id`, `retry_after` and `errors` to the body. */
  readonly extended?: boolean;
  /** With `extended`, also adds `errors_truncated` and `offset`, which only a client that asks for a receipt gets. */
  readonly detailed?: boolean;
  /** The `WWW-Authenticate` header of a 401. The default is `Bearer`. */
  readonly wwwAuthenticate?: string;
}

export interface RenderedProblem {
  readonly status: number;
  /** The names of the headers are in lower case. */
  readonly headers: Record<string, string>;
  readonly body: string;
}

/** Makes the RFC 9457 response for a problem. The problem's `cause` is never part of it. */
export function renderProblem(problem: EtlProblem, options: RenderOptions): RenderedProblem {
  const { type, title, status, detail, errorCode, codeMember = 'errorCode', extensions = {} } = problem.definition;
  const announcesDelay = DELAY_STATUSES.includes(status);
  const retryAfter = problem.retryAfter ?? (announcesDelay ? DEFAULT_RETRY_AFTER : undefined);

  const headers: Record<string, string> = { 'content-type': PROBLEM_MEDIA_TYPE };
  if (retryAfter !== undefined) headers['retry-after'] = String(retryAfter);
  if (status === 401) headers['www-authenticate'] = options.wwwAuthenticate ?? 'Bearer';

  const { instance } = options;
  const body: Record<string, unknown> = { type, title, status, detail, instance, [codeMember]: errorCode };
  if (options.extended) {
    body.correlation_id = options.correlationId;
    if (announcesDelay) body.retry_after = retryAfter;
    if (problem.errors.length > 0) body.errors = problem.errors.slice(0, MAX_INPUT_ERRORS);
    if (options.detailed && problem.errors.length > MAX_INPUT_ERRORS) body.errors_truncated = true;
    if (options.detailed && problem.offset !== undefined) body.offset = problem.offset;
  }
  for (const name of Object.keys(extensions)) {
    if (!Object.hasOwn(body, name)) body[name] = problem.extensions[name];
  }
  return { status, headers, body: JSON.stringify(body) };
}
