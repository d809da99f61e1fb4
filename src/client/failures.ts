// Describes each way in which an attempt can fail, with the message and the advice that the user gets.
import type { Deadline } from '../internal/deadline.js';
import { TimeLimitError } from '../internal/transient-error.js';
import { type ParsedProblem, parseProblem } from '../problems/parse.js';
import { retryAdvice, retryAfterMs } from '../problems/retry.js';
import type { Failure } from './error.js';
import { type Answer, isSuccess } from './responses.js';

/** Describes a response that is an error, a redirect, or a 2xx that is not the API's. `option` turns the route on. */
export function refused({ status, headers, text }: Answer, option?: string): Failure {
  const problem = status >= 400 ? parseProblem(text) : undefined;
  const errorCode = problem?.errorCode ?? 'unexpected_response';
  const correlationId = headers.get('correlation-id') ?? problem?.correlationId;
  const retryAfter = Math.max(retryAfterMs(headers) / 1000, problem?.retryAfter ?? 0) || undefined;
  const common = { errorCode, status, correlationId, retryAfter, problem };

  if (status < 400) {
    // A browser shows a redirect as status 0.
    const what = isSuccess({ status }) ? `a ${status} that is not the API's` : 'a redirect, which is not followed';
    return { ...common, action: 'fix', message: `The answer was ${what}. Check the base URL and the credentials.` };
  }

  // The host answers for a route that is off, with or without a problem of its own.
  if (option && (status === 404 || status === 405)) {
    const message = `${status}: the server does not have this route. It needs the option ${option}, and the base URL must end in the base path.`;
    return { ...common, action: 'never', message };
  }

  const message = [
    problem ? `${status} ${problem.errorCode ?? problem.type}:` : `${status}`,
    problem ? (problem.detail ?? problem.title) : withoutProblem(status),
    problem && describeErrors(problem),
  ];
  const { action } = retryAdvice({ status, errorCode, keyed: true });
  const count = headers.get('stored-record-count') ?? '';
  return {
    ...common,
    action,
    message: message.filter(Boolean).join(' '),
    storedRecordCount: /^\d+$/.test(count) ? Number(count) : undefined,
  };
}

function describeErrors({ errorCode, errors, errorsTruncated, offset }: ParsedProblem): string {
  const [first] = errors;
  if (!first) return errorCode === 'etl_invalid_record' ? 'With extendedProblems on, the server would say where.' : '';
  const place = first.pointer || (offset === undefined ? 'the body' : `byte ${offset}`);
  const others = `${errorsTruncated ? 'over ' : ''}${errors.length - 1}`;
  return `At fault: ${place} (${first.rule})${others === '0' ? '' : `, and ${others} more`}.`;
}

function withoutProblem(status: number): string {
  return status === 404
    ? 'from outside the API. The base URL must end in the base path, and the server must have turned this route on.'
    : 'without a problem body, from a gateway or a middleware in front of the API.';
}

/** Describes an attempt that got no whole response. `headers` are those that arrived before it broke. */
export function unanswered(cause: unknown, limit: Deadline, headers: Headers | undefined): Failure {
  const common = {
    action: 'backoff',
    correlationId: headers?.get('correlation-id') ?? undefined,
    retryAfter: retryAfterMs(headers) / 1000 || undefined,
    cause,
  } as const;
  if (limit.reason) return { ...common, errorCode: 'timeout', message: `No answer came. ${limit.reason.message}.` };

  // Node's fetch says only "fetch failed", and puts the reason into the error's `cause`.
  const reason = ((cause as Error | undefined)?.cause ?? cause) as { message?: string; code?: string } | undefined;
  return { ...common, errorCode: 'network_error', message: `The request failed: ${reason?.message || reason?.code}.` };
}

/** Describes a call that its signal or its deadline ended. */
export function interrupted(reason: Error, cause?: unknown): Failure {
  return reason instanceof TimeLimitError
    ? { errorCode: 'timeout', action: 'backoff', message: `The call did not finish. ${reason.message}.`, cause }
    : { errorCode: 'aborted', action: 'never', message: 'The call was aborted.', cause: reason.cause };
}
