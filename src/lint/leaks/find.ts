import { holdsAddress } from './addresses.js';
import { CONNECTION_STRING, SQL, STACK_TRACE } from './patterns.js';

export const leakNames = {
  'stack-trace': 'a stack trace or an exception',
  sql: 'SQL or a database error',
  address: 'a network or memory address',
  'connection-string': 'a connection string',
} as const;

export type LeakKind = keyof typeof leakNames;

export interface Leak {
  readonly kind: LeakKind;
  /** The member names and indexes that lead to it. */
  readonly steps: readonly string[];
}

const TRACE_MEMBER = /^(stack_?trace|back_?trace|traceback)$/i;

/** Finds what a response body should not show, in a text or at any depth of a value. `name` is its member's name. */
export function findLeaks(value: unknown, name = ''): Leak[] {
  const leaks: Leak[] = [];
  const seen = new Set<unknown>();
  const pending = [{ value, name, steps: [] as string[] }];
  for (const each of pending) {
    for (const kind of kindsIn(each.value, each.name)) leaks.push({ kind, steps: each.steps });
    if (typeof each.value !== 'object' || each.value === null || seen.has(each.value)) continue;
    seen.add(each.value);
    // A list of stack frames is one leak, and not one for each frame.
    if (isTrace(each.value, each.name)) continue;
    for (const [key, member] of Object.entries(each.value)) {
      // The steps stop at a depth of 32, so that a deeply nested body does not take quadratic time.
      pending.push({ value: member, name: key, steps: each.steps.length < 32 ? [...each.steps, key] : each.steps });
    }
  }
  return leaks;
}

const isTrace = (value: unknown, name: string): boolean =>
  TRACE_MEMBER.test(name) && (typeof value === 'string' || Array.isArray(value)) && value.length > 0;

function kindsIn(value: unknown, name: string): LeakKind[] {
  if (isTrace(value, name)) return ['stack-trace'];
  if (typeof value !== 'string') return [];
  const matches = (patterns: readonly RegExp[]): boolean => patterns.some((pattern) => pattern.test(value));
  const kinds: LeakKind[] = [];
  // A type is an identifier, whatever host or class it is named after.
  const isType = name === 'type' && !/\s/.test(value);
  if (!isType && matches(STACK_TRACE)) kinds.push('stack-trace');
  if (matches(SQL)) kinds.push('sql');
  if (matches(CONNECTION_STRING)) kinds.push('connection-string');
  else if (!isType && holdsAddress(value, name)) kinds.push('address');
  return kinds;
}
