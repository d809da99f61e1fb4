import { isObject } from '../internal/options.js';
import type { InputError } from './problem.js';

/** A problem as a client received it. A member of the wrong type counts as absent (RFC 9457 §3.1). */
export interface ParsedProblem {
  /** The URI that identifies the problem. It is `about:blank` if the body has none. */
  readonly type: string;
  readonly title: string | undefined;
  readonly status: number | undefined;
  readonly detail: string | undefined;
  readonly instance: string | undefined;
  /** The body's `errorCode`, or else its `code`. It may be one that this release does not know. */
  readonly errorCode: string | undefined;
  /** The body's `correlation_id`, under which the operator can find the request in the logs. */
  readonly correlationId: string | undefined;
  /** The body's `retry_after`, which is the number of seconds to wait. */
  readonly retryAfter: number | undefined;
  /** Where the input is bad. A server sends these only with `extendedProblems`. */
  readonly errors: readonly InputError[];
  /** Whether the server found more errors than `errors` lists. */
  readonly errorsTruncated: boolean;
  /** The place of a syntax error, in bytes from the start of the decoded body. */
  readonly offset: number | undefined;
  /** The whole body, unknown members included. */
  readonly members: Readonly<Record<string, unknown>>;
}

const text = (value: unknown): string | undefined => (typeof value === 'string' ? value : undefined);
const amount = (value: unknown): number | undefined => (typeof value === 'number' && value >= 0 ? value : undefined);
const isInputError = (value: unknown): value is InputError =>
  isObject(value) && typeof value.pointer === 'string' && typeof value.rule === 'string';

const withTextDetail = ({ detail, ...error }: InputError): InputError =>
  typeof detail === 'string' ? { ...error, detail } : error;

/** Reads a response body, as text or parsed. Returns `undefined` if it is not a problem, such as a gateway's page. */
export function parseProblem(body: unknown): ParsedProblem | undefined {
  let members = body;
  try {
    if (typeof body === 'string') members = JSON.parse(body);
  } catch {
    return undefined;
  }
  if (!isObject(members)) return undefined;
  const errorCode = text(members.errorCode) ?? text(members.code);
  if ((text(members.type) ?? text(members.title) ?? errorCode) === undefined) return undefined;
  return {
    type: text(members.type) ?? 'about:blank',
    title: text(members.title),
    status: amount(members.status),
    detail: text(members.detail),
    instance: text(members.instance),
    errorCode,
    correlationId: text(members.correlation_id),
    retryAfter: amount(members.retry_after),
    errors: Array.isArray(members.errors) ? members.errors.filter(isInputError).map(withTextDetail) : [],
    errorsTruncated: members.errors_truncated === true,
    offset: amount(members.offset),
    members,
  };
}
