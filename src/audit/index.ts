// The audit sends a live server refused and empty batches, and compares its answers with the contract. The checks are
// in checks/, and `AuditedServer` sends their requests.
import { isNamedBy } from '../lint/rules.js';
import type { Credentials } from './answer.js';
import { AuditedServer } from './audited-server.js';
import { type AuditCheck, AuditStopped, CheckFailed, CheckSkipped } from './check.js';
import { bodyChecks } from './checks/bodies.js';
import type { RunnableCheck } from './checks/define.js';
import { dryRunChecks } from './checks/dry-runs.js';
import { jobChecks } from './checks/jobs.js';
import { keyChecks } from './checks/keys.js';
import { loadChecks } from './checks/loads.js';
import { principalChecks } from './checks/principals.js';
import { problemChecks } from './checks/problems.js';
import { receiptChecks } from './checks/receipts.js';
import { responseChecks } from './checks/responses.js';
import { writeChecks } from './checks/writes.js';
import { type AuditOptions, checkAuditOptions } from './options.js';

export interface AuditResult extends AuditCheck {
  readonly outcome: 'passed' | 'failed' | 'skipped';
  /** Why the check failed or was skipped. It never holds a credential. */
  readonly message?: string;
}

export interface AuditReport {
  /** Whether the audit ran to its end, and no required check failed. */
  readonly ok: boolean;
  /** Why the audit did not run to its end, such as an unreachable server or refused credentials. */
  readonly stopped?: string;
  /** There is one result for each of `auditChecks`, in that order. */
  readonly results: readonly AuditResult[];
}

type Outcome = Pick<AuditResult, 'outcome' | 'message'>;

// The last two groups must stay last, since they examine the answers that the others got.
const checks = [
  bodyChecks,
  keyChecks,
  jobChecks,
  principalChecks,
  receiptChecks,
  dryRunChecks,
  loadChecks,
  writeChecks,
  responseChecks,
  problemChecks,
].flat();

const describe = ({ id, level, title }: AuditCheck): AuditCheck => ({ id, level, title });

/** These are the checks that `auditServer` runs, in order. */
export const auditChecks: readonly AuditCheck[] = checks.map(describe);

/** Checks a live server against the contract. It rejects only for bad options, with a `TypeError`. */
export async function auditServer(options: AuditOptions): Promise<AuditReport> {
  checkAuditOptions(options, auditChecks);
  const server = new AuditedServer(options);
  const outcomes: Outcome[] = [];
  let stopped: string | undefined;
  try {
    await tryCredentials(server, 'first', 'the credentials');
    if (options.otherHeaders) await tryCredentials(server, 'second', "the second principal's credentials");
    for (const check of checks) outcomes.push(await runCheck(check, server));
  } catch (error) {
    if (!(error instanceof AuditStopped || error instanceof CheckFailed)) throw error;
    stopped = error.message;
  }

  const notRun: Outcome = { outcome: 'skipped', message: 'the audit stopped' };
  const results = auditChecks.map((check, index) => ({ ...check, ...(outcomes[index] ?? notRun) }));
  const ok = !stopped && !results.some(({ level, outcome }) => level === 'required' && outcome === 'failed');
  return { ok, ...(stopped && { stopped }), results };
}

/** Stops the audit where every check would fail for one reason that is not the API's fault, such as a wrong URL. */
async function tryCredentials(server: AuditedServer, as: Credentials, whose: string): Promise<void> {
  // The request has a key, because a server may accept one without a key from anyone.
  const { status, summary } = await server.post('/process', { as });
  if (status === 401 || status === 403) throw new AuditStopped(`The server refused ${whose} (${summary}).`);
  if (status === 404 || status === 405) {
    throw new AuditStopped(
      `There is no POST /process at this URL (${status}). It must end in the base path, such as /api/etl.`,
    );
  }
  if (status >= 300 && status < 400) {
    throw new AuditStopped(
      `The server redirects (${status}), and the audit follows no redirect. Check the URL and ${whose}.`,
    );
  }
  if ([429, 502, 503, 504].includes(status)) throw new AuditStopped(`The server is unavailable (${summary}).`);
}

async function runCheck(check: RunnableCheck, server: AuditedServer): Promise<Outcome> {
  if (server.options.skip?.some((name) => isNamedBy(check.id, name))) {
    return { outcome: 'skipped', message: 'left out on request' };
  }
  try {
    server.level = check.level;
    await check.run(server);
    return { outcome: 'passed' };
  } catch (error) {
    if (error instanceof CheckFailed) return { outcome: 'failed', message: error.message };
    if (error instanceof CheckSkipped) return { outcome: 'skipped', message: error.message };
    throw error;
  }
}
