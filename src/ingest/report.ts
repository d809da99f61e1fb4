// Turns whatever was thrown into the problem that the client gets, and tells the host's `onError` of it.
import { TimeLimitError, TransientError } from '../internal/transient-error.js';
import { UsageError } from '../internal/usage-error.js';
import { EtlProblem, type InputError, MAX_INPUT_ERRORS } from '../problems/problem.js';
import { sqlStateOf } from '../store/error-facts.js';
import { CommitInDoubtError, TargetFailureError } from '../store/errors.js';

/**
 * `onError` gets one of these for each failure. The message of `cause` may quote the request, so take care where you
 * log it.
 */
export interface ErrorReport {
  readonly api: string;
  readonly errorCode: string;
  readonly status: number;
  /**
   * A job has the correlation id of the request that submitted it. It is empty for a worker's failure that belongs to
   * no job.
   */
  readonly correlationId: string;
  /** Whose request or job it was. It is `undefined` if that is not known, as for a 401 or a job whose process died. */
  readonly principal: string | undefined;
  /** This is what was thrown. If the library itself refused the request, it is the `EtlProblem`. */
  readonly cause: unknown;
  /** For bad input, these say where it is, which rule it broke and what to change. */
  readonly errors: readonly InputError[];
  /** This is set if the report is about a job. */
  readonly jobId?: string;
}

export function toProblem(error: unknown): EtlProblem {
  if (error instanceof EtlProblem) return error;
  if (error instanceof TransientError) return new EtlProblem('etl_target_unavailable', { cause: error.cause ?? error });
  if (!(error instanceof TargetFailureError)) return new EtlProblem('etl_internal_error', { cause: error });
  // The host must see that a commit is in doubt, so that error is not replaced by its own cause.
  const cause = error instanceof CommitInDoubtError ? error : (error.cause ?? error);
  return new EtlProblem('etl_target_failure', { cause });
}

interface Reporter {
  readonly name: string;
  readonly onError: (report: ErrorReport) => unknown;
}

type Subject = Pick<ErrorReport, 'correlationId' | 'jobId'> & Partial<Pick<ErrorReport, 'principal'>>;

export function report(api: Reporter, problem: EtlProblem, { principal, ...about }: Subject): void {
  const { errorCode, status } = problem;
  const errors = problem.errors.slice(0, MAX_INPUT_ERRORS);
  const event: ErrorReport = {
    api: api.name,
    errorCode,
    status,
    errors,
    cause: problem.cause ?? problem,
    principal,
    ...about,
  };
  callSafely(
    () => api.onError(event),
    (failure) => {
      logToStderr(event);
      console.error(`etl-contract: onError threw\n${describe(failure)}`);
    },
  );
}

/** Calls a hook of the host. If it throws or rejects, the error goes to `onFailure` and nowhere else. */
export function callSafely(hook: () => unknown, onFailure: (error: unknown) => void): void {
  try {
    const result = hook();
    if (result !== undefined) Promise.resolve(result).catch(onFailure);
  } catch (error) {
    onFailure(error);
  }
}

/** The default `onError`. It leaves out the principal, and error messages, which often quote it, the key or a record. */
export function logToStderr({ api, errorCode, status, correlationId, cause, jobId }: ErrorReport): void {
  if (status < 500 && !jobId) return;
  const job = jobId ? ` job=${jobId}` : '';
  console.error(
    `etl-contract: ${status} ${errorCode} api=${api} correlation_id=${correlationId}${job}\n${describe(cause)}`,
  );
}

const MAX_CAUSES = 5;

/** Members that name a kind of failure or a part of the schema. PostgreSQL's SQLSTATE is in `code`. */
const SAFE_MEMBERS = ['code', 'syscall', 'routine', 'table', 'column', 'constraint'];

/** The log leaves messages out, so the errors that are common during a first set-up get a hint instead, by SQLSTATE. */
const SET_UP_HINTS = new Map([
  ['28P01', 'the password was refused'],
  ['3D000', 'the database does not exist'],
  ['42501', 'the role lacks a grant, or a row security policy refused'],
  ['42703', 'a column does not exist; names are case-sensitive'],
  ['42804', 'a column has another type'],
  ['42P01', 'a table does not exist; names are case-sensitive'],
  ['42P10', 'no unique index has the columns of the conflict key'],
]);

function describe(error: unknown, depth = 0): string {
  const indent = depth === 0 ? '  ' : '  caused by ';
  if (!(error instanceof Error)) return `${indent}a thrown ${typeof error}`;

  const hasSafeMessage = error instanceof UsageError || error instanceof EtlProblem || error instanceof TimeLimitError;
  const facts = SAFE_MEMBERS.flatMap((name) => {
    const value: unknown = Reflect.get(error, name);
    return typeof value === 'string' && /^[\w.$-]{1,63}$/.test(value) ? [` ${name}=${value}`] : [];
  });
  // Prisma has a code of its own, and no cause.
  const state = error.cause ? Reflect.get(error, 'code') : sqlStateOf(error);
  if (state && state !== Reflect.get(error, 'code')) facts.push(` sqlstate=${state}`);
  const hint = SET_UP_HINTS.get(state) ?? '(only onError gets the message)';
  const lines = [`${indent}${error.constructor.name}${facts.join('')}: ${hasSafeMessage ? error.message : hint}`];
  if (!(error instanceof EtlProblem)) lines.push(...stackFrames(error));
  if (error.cause !== undefined && depth < MAX_CAUSES) lines.push(describe(error.cause, depth + 1));
  return lines.join('\n');
}

/** The message is cut off first, since it may have lines that look like frames. */
function stackFrames({ stack, message }: Error): string[] {
  if (typeof stack !== 'string') return [];
  const messageAt = stack.indexOf(message);
  const lines = stack.slice(messageAt < 0 ? 0 : messageAt + message.length).split('\n');
  return lines.slice(lines.findLastIndex((line) => !/^ {4}at [^\p{Cc}]+[\d)>]$/u.test(line)) + 1);
}
