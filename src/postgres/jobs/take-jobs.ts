import { randomUUID } from 'node:crypto';
import type { Deadline } from '../../internal/deadline.js';
import type { Claim, ClaimedJob, ClaimRequest } from '../../store/job-queue.js';
import type { Statement } from '../drivers/driver.js';
import { OWN_ROLE, SAVEPOINT } from '../transaction/after-work.js';
import { BEGIN, COMMIT, Connection } from '../transaction/connection.js';
import type { Database } from '../transaction/database.js';
import { PostgresClaim } from './claim.js';
import { arrayOf, CLAIMED_JOB, toClaimedJob } from './job-rows.js';

/** As in the schema. */
const LEASE_MS = 5_000;

/** A live worker times its own job out first, so that this is a transient failure and not a crash. */
const EVICTION_MARGIN_MS = 1_000;

/** The connection is taken first, so that no claimed job ever waits for one. */
export async function claimJobs<Tx>(
  db: Database<Tx>,
  request: ClaimRequest,
  deadline: Deadline,
): Promise<Claim<Tx> | undefined> {
  const connection = await Connection.open(db.driver, deadline);
  let claim: Claim<Tx> | undefined;
  try {
    claim = await takeJobs(db, connection, request, deadline);
    return claim;
  } finally {
    if (!claim) await connection.close(deadline);
  }
}

/**
 * In one round trip, commits the claim, so that a crash is counted, and opens the job's own transaction with the lock
 * that shows the worker to be alive.
 */
async function takeJobs<Tx>(
  db: Database<Tx>,
  connection: Connection<Tx>,
  request: ClaimRequest,
  deadline: Deadline,
): Promise<Claim<Tx> | undefined> {
  const token = randomUUID();
  const claiming = [BEGIN, db.limitTime(deadline.remainingMs), take(db, token, request), COMMIT];
  // Without the savepoint, a failed statement would drop the lock while the target still runs.
  const opening = [BEGIN, hold(db, token, request), SAVEPOINT];
  const sentAt = performance.now();
  const [, , taken, , , held] = await connection.send([...claiming, ...opening], deadline);
  const role = held?.rows[0] ?? [];
  if (!taken?.rows[0] || role.at(-1) !== 'true') return undefined;
  if (taken.rows[0][0] === null) return takeJobs(db, connection, request, deadline);

  let jobs = taken.rows.map(toClaimedJob);
  // Only a stall between the claim and the lock can have let the lease run out.
  const isPrompt = performance.now() - sentAt < LEASE_MS / 4;
  if (!isPrompt || !jobs[0]?.payload) jobs = await readHeld(db, connection, token, jobs, deadline);
  return jobs.length > 0 ? new PostgresClaim(db, connection, token, jobs, role) : undefined;
}

function take({ schema }: Database, token: string, { api, isOrdered, jobId, isAlone, group }: ClaimRequest): Statement {
  return {
    text: `SELECT ${CLAIMED_JOB} FROM ${schema}.take_jobs($1::text, $2::text::uuid, $3::text::uuid, $4::text::boolean,
      $5::text::boolean, $6::text::integer, $7::text::integer) ORDER BY created_at, id`,
    values: [api, token, jobId, ...[isOrdered, isAlone, group?.maxJobs ?? 1, group?.maxRecords ?? 0].map(String)],
    isHot: true,
  };
}

function hold({ schema }: Database, token: string, { timeoutMs }: ClaimRequest): Statement {
  return {
    text: `SELECT ${OWN_ROLE}, ${schema}.limit_time($2::text::integer),
      pg_try_advisory_xact_lock(${schema}.lock_id($1::text))::text AS is_held`,
    values: [token, String(timeoutMs + EVICTION_MARGIN_MS)],
    isHot: true,
  };
}

/** Gives the jobs that the claim still has, with their payloads. */
async function readHeld(
  { schema }: Database,
  connection: Connection,
  token: string,
  jobs: readonly ClaimedJob[],
  deadline: Deadline,
): Promise<ClaimedJob[]> {
  const text = `SELECT id::text, payload FROM ${schema}.jobs WHERE claim = $1::text::uuid AND id = ANY ($2::text::uuid[])`;
  const [held] = await connection.send([{ text, values: [token, arrayOf(jobs.map((job) => job.id))] }], deadline);
  const payloads = new Map(held?.rows as [id: string, payload: string][]);
  return jobs.filter((job) => payloads.has(job.id)).map((job) => ({ ...job, payload: payloads.get(job.id) as string }));
}
