import { isErrorStatus } from '../problems/problem.js';
import type { Context } from './context.js';
import { findLeaks, leakNames } from './leaks.js';
import type { Spot } from './spot.js';

export const CODE_MEMBERS: readonly string[] = ['errorCode', 'code', 'error_code'];

/** The type of any problem that means no more than its status (RFC 9457 §4.2.1), so many codes may share it. */
export const BLANK_TYPE = 'about:blank';

/** The code of a catalog entry or a body. Some teams number theirs. */
export function codeOf(problem: Spot): string | undefined {
  const code = problem.first(CODE_MEMBERS)?.value;
  return typeof code === 'number' || (typeof code === 'string' && code.trim() !== '') ? String(code) : undefined;
}

/** Reads 404 and "404" alike. */
export function errorStatusOf(value: unknown): number | undefined {
  const status = typeof value === 'string' ? Number(value) : value;
  return isErrorStatus(status) ? (status as number) : undefined;
}

export function checkAbsoluteType({ report }: Context, type: Spot): void {
  if (type.text === undefined || /^[a-z][a-z0-9+.-]*:/i.test(type.text)) return;
  report('type.relative', type, `"${type.text}" is relative; make it absolute or pass --allow-relative-type`);
}

/** The finding never quotes the text, which may hold a password. */
export function checkLeaks({ report }: Context, spot: Spot, memberName = spot.key): void {
  for (const { kind, steps } of findLeaks(spot.value, memberName)) {
    const at = steps.reduce((holder, step) => holder.get(step), spot);
    report(`leak.${kind}`, at, `shows the caller ${leakNames[kind]}`);
  }
}
