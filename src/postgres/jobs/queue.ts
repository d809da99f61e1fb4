import { randomUUID } from 'node:crypto';
import type { Deadline } from '../../internal/deadline.js';
import { ATTEMPTS_EXHAUSTED } from '../../problems/catalog.js';
import {
  type Claim,
  type ClaimedJob,
  type ClaimRequest,
  type JobSummary,
  MAX_CRASHES,
  type QueueState,
} from '../../store/job-store.js';
import type { TextRow } from '../drivers/driver.js';
import { OWN_ROLE, SAVEPOINT } from '../transaction/after-work.js';
import { BEGIN, COMMIT, Connection } from '../transaction/connection.js';
import type { Database } from '../transaction/database.js';
import { idList, PostgresClaim } from './claim.js';

/** As in the schema. */
const LEASE_MS = 5_000;

/** A live worker times its own job out first, so that this is a transient failure and not a crash. */
const EVICTION_MARGIN_MS = 1_000;

/** A larger payload is read after the claim has committed, so that a worker that it kills has its crash counted. */
const SMALL_PAYLOAD = 'CASE WHEN octet_length(payload) <= 65536 THEN payload END';

const SUMMARY = 'id, attempts, record_count, correlation_id';

function toSummary([id, attempts, recordCount, correlationId]: TextRow): JobSummary {
  return {
    id: id as string,
    attemptCount: Number(attempts),
    recordCount: Number(recordCount),
    correlationId: correlationId as string,
  };
}

function toClaimedJob(row: TextRow): ClaimedJob {
  const [, , , , principal, context, payload, failures, failingForMs, skipsInvalid, result] = row;
  return {
    ...toSummary(row),
    principal: principal as string,
    context: context ?? undefined,
    payload: payload ?? '',
    skipsInvalid: skipsInvalid === 't',
    result: result ?? undefined,
    failures: Number(failures),
    failingForMs: Number(failingForMs),
  };
}

/** An idle queue costs one read-only statement. */
export function pollJobs(db: Database, api: string, deadline: Deadline): Promise<QueueState> {
  return db.use(deadline, async (connection) => {
    const state = { text: `SELECT * FROM ${db.schema}.queue_state($1)`, values: [api] };
    const [due, suspectDue, leaseEnding] = (await connection.send([state], deadline))[0]?.rows[0] ?? [];
    const recover = {
      text: `SELECT ${SUMMARY}, status FROM ${db.schema}.recover_jobs($1, $2, $3)`,
      values: [api, String(MAX_CRASHES), ATTEMPTS_EXHAUSTED],
    };
    // A job that stays due may be locked by a session that froze while it claimed or cancelled it.
    const [rows = []] = [due, suspectDue, leaseEnding].includes('t')
      ? await db.transactOn(connection, deadline, recover)
      : [];
    const recovered = rows.map((row) => ({ ...toSummary(row), status: row[4] as 'PENDING' | 'FAILED' }));
    return {
      due: due === 't',
      suspectDue: suspectDue === 't' || recovered.some((job) => job.status === 'PENDING'),
      recovered,
    };
  });
}

/** The connection is taken first, so that no claimed job ever waits for one. */
export async function claimJobs<Tx>(
  db: Database<Tx>,
  request: ClaimRequest,
  deadline: Deadline,
): Promise<Claim<Tx> | undefined> {
  const connection = await Connection.open(db.driver, deadline);
  let claim: PostgresClaim<Tx> | undefined;
  try {
    const token = randomUUID();
    const { jobs, role } = await takeJobs(db, connection, token, request, deadline);
    if (jobs.length > 0) claim = new PostgresClaim(db, connection, token, jobs, role);
    return claim;
  } finally {
    if (!claim) await connection.close(deadline);
  }
}

/**
 * In one round trip, commits the claim, so that a crash is counted, and opens the job's own transaction with the lock
 * that shows the worker to be alive.
 */
async function takeJobs(
  { schema }: Database,
  connection: Connection,
  token: string,
  { api, jobId, suspect, timeoutMs }: ClaimRequest,
  deadline: Deadline,
): Promise<{ jobs: ClaimedJob[]; role: TextRow }> {
  // A claim that a database crash undoes is harmless, so its commit need not wait for the disk.
  const prepare = {
    isHot: true,
    text: `SELECT ${schema}.limit_time($1), set_config('synchronous_commit', 'off', true)`,
    values: [String(deadline.remainingMs)],
  };
  const claim = {
    isHot: true,
    text: `SELECT ${SUMMARY}, principal, context, ${SMALL_PAYLOAD}, failures,
      1000 * extract(epoch FROM now() - failing_since), skips_invalid, result
      FROM ${schema}.claim_jobs($1, $2, $3, $4, $5) ORDER BY created_at`,
    values: [api, token, jobId, String(suspect), '1'],
  };
  const hold = {
    isHot: true,
    text: `SELECT ${OWN_ROLE}, pg_try_advisory_xact_lock(${schema}.lock_id($1)), ${schema}.limit_time($2)`,
    values: [token, String(timeoutMs + EVICTION_MARGIN_MS)],
  };

  const sentAt = performance.now();
  // Without the savepoint, a failed statement would drop the lock while the target still runs.
  const replies = await connection.send([BEGIN, prepare, claim, COMMIT, BEGIN, hold, SAVEPOINT], deadline);
  const role = replies[5]?.rows[0] ?? [];
  const jobs = role[2] === 't' ? (replies[2]?.rows.map(toClaimedJob) ?? []) : [];

  // Only a stall between the claim and the lock can have let the lease run out.
  const isPrompt = performance.now() - sentAt < LEASE_MS / 4;
  if (jobs.length === 0 || (isPrompt && jobs[0]?.payload)) return { jobs, role };
  const text = `SELECT id, payload FROM ${schema}.jobs WHERE claim = $1 AND id = ANY ($2::uuid[])`;
  const [held] = await connection.send([{ text, values: [token, idList(jobs)] }], deadline);
  const withPayloads = jobs.flatMap(
    (job) =>
      held?.rows.filter(([id]) => id === job.id).map(([, payload]) => ({ ...job, payload: payload as string })) ?? [],
  );
  return { jobs: withPayloads, role };
}
