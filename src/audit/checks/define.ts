// A check is a function that throws `CheckFailed` or `CheckSkipped`, as a test does. It passes if it returns.
import type { Answer } from '../answer.js';
import type { AuditedServer } from '../audited-server.js';
import { type AuditCheck, CheckSkipped } from '../check.js';

export interface RunnableCheck extends AuditCheck {
  run(server: AuditedServer): Promise<void> | void;
}

const atLevel =
  (level: AuditCheck['level']) =>
  (id: string, title: string, run: RunnableCheck['run']): RunnableCheck => ({ id, level, title, run });

export const required = atLevel('required');
export const recommended = atLevel('recommended');

/** Makes a check that sends nothing. It runs `check` on each answer that earlier checks got and that `applies` to it. */
export function forEachAnswer(
  applies: (answer: Answer) => boolean,
  check: (answer: Answer, server: AuditedServer) => unknown,
): RunnableCheck['run'] {
  return (server) => {
    const answers = server.answers.filter(applies);
    if (answers.length === 0) throw new CheckSkipped('the server gave no such response');
    for (const answer of answers) check(answer, server);
  };
}

/**
 * Whether an answer must have the contract's form. One without an `errorCode` need not if it may come from a gateway or
 * a login filter in front of the API, or if it answers a request that the server need not support.
 */
export function mustKeepContract({ json, request, status }: Answer): boolean {
  const mayBeFromFront = request.as === 'nobody' || [429, 502, 503, 504].includes(status);
  return json.errorCode !== undefined || !(mayBeFromFront || request.level === 'recommended');
}
