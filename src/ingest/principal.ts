import { isObject } from '../internal/options.js';
import { UsageError } from '../internal/usage-error.js';
import type { JsonValue } from '../json/exact-number.js';
import { readJsonArray } from '../json/parse.js';
import { stringify } from '../json/stringify.js';

type PrincipalId = string | null | undefined;

/** Who is calling: an id that owns keys and jobs, alone or with JSON for the transform and the target. */
export type Principal = PrincipalId | { readonly id: PrincipalId; readonly context?: unknown };

export interface Identity {
  readonly principal: string | undefined;
  /** As JSON text, which is how a job stores it. */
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
    // Inside an array, as it is read back, so that the depth limit is met here and not when a job runs.
    return stringify([context]).slice(1, -1);
  } catch (cause) {
    throw new UsageError('The context that principal gave is not JSON', { cause });
  }
}

export function parseContext(contextJson: string | undefined): JsonValue | undefined {
  if (contextJson === undefined) return undefined;
  return readJsonArray(Buffer.from(`[${contextJson}]`)).elements[0];
}
