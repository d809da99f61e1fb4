import type { Probe } from './probe.js';

export interface AuditCheck {
  /** Stable between releases. */
  readonly id: string;
  /** `required` is what mightyETL itself promises. A `recommended` check never fails the audit. */
  readonly level: 'required' | 'recommended';
  readonly title: string;
}

export interface RunnableCheck extends AuditCheck {
  run(probe: Probe): Promise<void> | void;
}

const atLevel =
  (level: AuditCheck['level']) =>
  (id: string, title: string, run: RunnableCheck['run']): RunnableCheck => ({ id, level, title, run });

export const required = atLevel('required');
export const recommended = atLevel('recommended');

/** The server broke the rule. */
export class Breach extends Error {}

/** The rule cannot be judged on this server with these options. */
export class NotJudged extends Error {}

/** No further check can tell anything. */
export class Halt extends Error {}

export function ensure(holds: unknown, message: string): asserts holds {
  if (!holds) throw new Breach(message);
}
