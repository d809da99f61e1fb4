import { parseItem, serializeItem } from 'structured-headers';
import { EtlProblem } from '../problems/problem.js';

export const KEY_PROFILE = /^[A-Za-z0-9._:-]{16,128}$/;
const QUOTED_KEY = new RegExp(`^"${KEY_PROFILE.source.slice(1, -1)}"$`);

/**
 * Reads an `Idempotency-Key` header: a string in quotes (RFC 9651), or the same characters without them.
 * Throws `etl_invalid_idempotency_key`, also for an absent, empty or repeated header.
 */
export function parseIdempotencyKey(header: string | readonly string[] | null | undefined): string {
  // Nearly every key comes in just this form, which needs no parser.
  if (typeof header === 'string' && QUOTED_KEY.test(header)) return header.slice(1, -1);
  const line = (typeof header === 'string' ? header : (header?.join(',') ?? '')).replace(/^[ \t]+/, '');
  const key = line.startsWith('"') ? unquote(line) : line.match(/^([^ \t]*)[ \t]*$/)?.[1];
  if (typeof key !== 'string' || !KEY_PROFILE.test(key)) throw new EtlProblem('etl_invalid_idempotency_key');
  return key;
}

/** Writes a key in the preferred, quoted form. Throws `etl_invalid_idempotency_key` if it is not a valid key. */
export function formatIdempotencyKey(key: string): string {
  if (typeof key !== 'string' || !KEY_PROFILE.test(key)) throw new EtlProblem('etl_invalid_idempotency_key');
  return serializeItem(key);
}

/** Checks a key that is given in code. It need not fit into a header, so any text of 1 to 512 characters will do. */
export function checkKey(key: unknown): string {
  if (typeof key !== 'string' || !/^\P{Cs}{1,512}$/u.test(key)) throw new EtlProblem('etl_invalid_idempotency_key');
  return key;
}

function unquote(line: string): unknown {
  try {
    return parseItem(line)[0];
  } catch {
    return undefined;
  }
}
