import { isObject } from '../internal/options.js';
import type { InputError } from './problem.js';

/** A problem as received. Members of the wrong type count as absent (RFC 9457 §3.1). */
export interface ParsedProblem {
  readonly type: string;
  readonly title: string | undefined;
  readonly status: number | undefined;
  readonly detail: string | undefined;
  readonly instance: string | undefined;
  /** From `errorCode`, or else from `code`. It may be one that this release does not know. */
  readonly errorCode: string | undefined;
  readonly correlationId: string | undefined;
  readonly retryAfter: number | undefined;
  readonly errors: readonly InputError[];
  /** Whether the server found more errors than it named. */
  readonly errorsTruncated: boolean;
  /** Where a syntax error is, in bytes from the start of the decoded body. */
  readonly offset: number | undefined;
  /** The whole body, unknown members included. */
  readonly members: Readonly<Record<string, unknown>>;
}

const text = (value: unknown): string | undefined => (typeof value === 'string' ? value : undefined);
const amount = (value: unknown): number | undefined => (typeof value === 'number' && value >= 0 ? value : undefined);
const isInputError = (value: unknown): value is InputError =>
  isObject(value) && typeof value.pointer === 'string' && typeof value.rule === 'string';

/** Reads a response body, as text or parsed. Gives `undefined` for one that is no problem, such as a gateway's page. */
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
    errors: Array.isArray(members.errors) ? members.errors.filter(isInputError) : [],
    errorsTruncated: members.errors_truncated === true,
    offset: amount(members.offset),
    members,
  };
}
