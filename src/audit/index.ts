import { isNamedBy } from '../lint/rules.js';
import { bodyChecks } from './body-checks.js';
import { type AuditCheck, Breach, Halt, NotJudged } from './check.js';
import { makeContact } from './first-contact.js';
import { jobChecks } from './job-checks.js';
import { keyChecks } from './key-checks.js';
import { type AuditOptions, checkAuditOptions } from './options.js';
import { principalChecks } from './principal-checks.js';
import { Probe } from './probe.js';
import { problemChecks } from './problem-checks.js';
import { receiptChecks } from './receipt-checks.js';
import { responseChecks } from './response-checks.js';
import type { RunnableCheck } from './runnable-check.js';
import { writeChecks } from './write-checks.js';

export interface AuditResult extends AuditCheck {
  readonly outcome: 'passed' | 'failed' | 'skipped';
  /** Why it failed or was skipped. It never holds a credential. */
  readonly message?: string;
}

export interface AuditReport {
  /** Whether the audit ran to its end, and no required check failed. */
  readonly ok: boolean;
  /** Why it did not run to its end, such as an unreachable server or refused credentials. */
  readonly stopped?: string;
  /** One for each of `auditChecks`, in that order. */
  readonly results: readonly AuditResult[];
}

type Verdict = Pick<AuditResult, 'outcome' | 'message'>;

// The last two groups judge the answers that the others got.
const checks = [
  bodyChecks,
  keyChecks,
  jobChecks,
  principalChecks,
  receiptChecks,
  writeChecks,
  responseChecks,
  problemChecks,
].flat();

const describe = ({ id, level, title }: AuditCheck): AuditCheck => ({ id, level, title });

/** What `auditServer` checks, in order. */
export const auditChecks: readonly AuditCheck[] = checks.map(describe);

/** Checks a live server against the contract. Rejects only for bad options, with a `TypeError`. */
export async function auditServer(options: AuditOptions): Promise<AuditReport> {
  checkAuditOptions(options, auditChecks);
  const probe = new Probe(options);
  const verdicts: Verdict[] = [];
  let stopped: string | undefined;
  try {
    await makeContact(probe);
    for (const check of checks) verdicts.push(await judge(check, probe));
  } catch (error) {
    if (!(error instanceof Halt || error instanceof Breach)) throw error;
    stopped = error.message;
  }

  const notRun: Verdict = { outcome: 'skipped', message: 'the audit stopped' };
  const results = auditChecks.map((check, index) => ({ ...check, ...(verdicts[index] ?? notRun) }));
  const ok = !stopped && !results.some(({ level, outcome }) => level === 'required' && outcome === 'failed');
  return { ok, ...(stopped && { stopped }), results };
}

async function judge(check: RunnableCheck, probe: Probe): Promise<Verdict> {
  if (probe.options.skip?.some((name) => isNamedBy(check.id, name))) {
    return { outcome: 'skipped', message: 'left out on request' };
  }
  try {
    probe.level = check.level;
    await check.run(probe);
    return { outcome: 'passed' };
  } catch (error) {
    if (error instanceof Breach) return { outcome: 'failed', message: error.message };
    if (error instanceof NotJudged) return { outcome: 'skipped', message: error.message };
    throw error;
  }
}
