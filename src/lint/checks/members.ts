import { isErrorStatus } from '../../problems/problem.js';
import type { Context } from '../context.js';
import { findLeaks, leakNames } from '../leaks/find.js';
import type { FileNode } from '../reading/file-node.js';

export const CODE_MEMBERS: readonly string[] = ['errorCode', 'code', 'error_code'];

/** This type says that a problem means no more than its status (RFC 9457 §4.2.1), so many codes may share it. */
export const BLANK_TYPE = 'about:blank';

/** Returns the code of a catalog entry or a body. Some APIs have numbers as codes. */
export function codeOf(problem: FileNode): string | undefined {
  const code = problem.first(CODE_MEMBERS)?.value;
  return typeof code === 'number' || (typeof code === 'string' && code.trim() !== '') ? String(code) : undefined;
}

/** Reads 404 and "404" alike. */
export function errorStatusOf(value: unknown): number | undefined {
  const status = typeof value === 'string' ? Number(value) : value;
  return isErrorStatus(status) ? (status as number) : undefined;
}

export function checkAbsoluteType({ report }: Context, type: FileNode): void {
  if (type.text === undefined || /^[a-z][a-z0-9+.-]*:/i.test(type.text)) return;
  report('type.relative', type, `"${type.text}" is relative; make it absolute or pass --allow-relative-type`);
}

/** The finding never quotes the text, which may hold a password. */
export function checkLeaks({ report }: Context, node: FileNode, memberName = node.key): void {
  for (const { kind, steps } of findLeaks(node.value, memberName)) {
    const at = steps.reduce((holder, step) => holder.get(step), node);
    report(`leak.${kind}`, at, `shows the caller ${leakNames[kind]}`);
  }
}
