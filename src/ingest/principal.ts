import { isObject } from '../internal/options.js';
import { UsageError } from '../internal/usage-error.js';
import type { JsonValue } from '../json/exact-number.js';
import { stringifyElement } from '../json/stringify.js';
import { EtlProblem } from '../problems/problem.js';
import type { AnyContext, Caller } from '../records/types.js';
import { parseValue } from './stored/result.js';

type PrincipalId = string | null | undefined;

/**
 * What your `principal` function gives: the id that owns the request's keys and jobs, or that id with a `context`,
 * which is any JSON for the transform and the target.
 */
export type Principal<Context = AnyContext> = JsonValue extends Context
  ? PrincipalId | { readonly id: PrincipalId; readonly context?: unknown }
  : null | undefined | { readonly id: PrincipalId; readonly context: Context };

/** A checked answer of the host's `principal` function. */
export interface Identity {
  readonly principal: string | undefined;
  /** The context is kept as JSON text, so that a request's target gets the same as a job's would. */
  readonly contextJson: string | undefined;
}

const VALID_ID = /^[^\0\p{Cs}]{1,512}$/u;

export function toIdentity(answer: unknown): Identity {
  const { id, context } = isObject(answer) && 'id' in answer ? answer : { id: answer, context: undefined };
  if (id === undefined || id === null || (typeof id === 'string' && /^[\s\u0085]*$/.test(id))) {
    return { principal: undefined, contextJson: undefined };
  }
  if (typeof id !== 'string') {
    throw new UsageError(`principal must give a string or { id: string, context }, but the id is of type ${typeof id}`);
  }
  if (!VALID_ID.test(id)) {
    throw new UsageError('principal must give a well-formed id of at most 512 code points, without U+0000');
  }
  return { principal: id, contextJson: context === undefined ? undefined : printContext(context) };
}

function printContext(context: unknown): string {
  try {
    return stringifyElement(context);
  } catch (cause) {
    throw new UsageError('The context that principal gave is not JSON', { cause });
  }
}

export function requirePrincipal({ principal }: Identity): string {
  if (principal === undefined) throw new EtlProblem('etl_idempotency_principal_required');
  return principal;
}

export function callerOf({ principal, contextJson }: Identity): Caller {
  return { principal, context: parseValue(contextJson) };
}
