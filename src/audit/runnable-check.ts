import type { AuditCheck } from './check.js';
import type { Probe } from './probe.js';

export interface RunnableCheck extends AuditCheck {
  run(probe: Probe): Promise<void> | void;
}

const atLevel =
  (level: AuditCheck['level']) =>
  (id: string, title: string, run: RunnableCheck['run']): RunnableCheck => ({ id, level, title, run });

export const required = atLevel('required');
export const recommended = atLevel('recommended');
