// Opens the transaction in which claimed jobs run. While it is open, it holds an advisory lock on the claim's token. That
// lock tells `recover_jobs` that the worker is alive, and vanishes with the connection if the worker dies.

import type { Deadline } from '../../internal/deadline.js';
import { TransientError } from '../../internal/transient-error.js';
import type { ClaimedJob, ClaimRequest } from '../../store/job-queue.js';
import type { Statement, TextRow } from '../driver/driver.js';
import { OWN_ROLE, SAVEPOINT } from '../transaction/after-work.js';
import { BEGIN, COMMIT, type Connection } from '../transaction/connection.js';
import type { Database } from '../transaction/database.js';
import { idsOf, type StartedJob, toStartedJob } from './job-rows.js';

/** This is the lease that `start_jobs` and `recover_jobs` give. */
const LEASE_MS = 5_000;

/** The database's time limit is this much longer than the worker's, so that a slow job is not counted as a crash. */
const EVICTION_MARGIN_MS = 1_000;

/** What stays the same from the first group of a claim to its last. */
export interface Holder<Tx = unknown> {
  readonly db: Database;
  readonly connection: Connection<Tx>;
  readonly token: string;
  readonly request: ClaimRequest;
}

/** A group of RUNNING jobs whose transaction is open. */
export interface HeldGroup {
  /** It is empty if no job has started although another try may start one. */
  readonly jobs: readonly ClaimedJob[];
  /** The last job that was started, from which the claim goes on. */
  readonly last: StartedJob | undefined;
  /** The database role of the transaction before the target ran. */
  readonly role: TextRow;
}

/**
 * Commits statements of which the last calls `start_jobs`, and opens the transaction of those jobs in the same round
 * trip. Returns `undefined` if no job was picked.
 */
export async function startAndHold(
  holder: Holder,
  statements: readonly Statement[],
  deadline: Deadline,
): Promise<HeldGroup | undefined> {
  const sentAt = performance.now();
  const { rows, role, isLocked } = await commitAndLock(holder, statements, deadline);
  if (rows.length === 0 || !isLocked) return undefined;

  const started = rows
    .filter(([facts]) => facts !== null)
    .map(toStartedJob)
    .sort((a, b) => a.place - b.place);
  const jobs = started.map(({ job }) => job);
  // If the round trip stalled between the commit and the lock, the lease may have ended and the jobs may be gone.
  const hasStalled = performance.now() - sentAt > LEASE_MS / 4;
  const lacksPayload = jobs.some((job) => !job.payload);
  return {
    jobs: hasStalled || lacksPayload ? await readAgain(holder, jobs, deadline) : jobs,
    last: started.at(-1),
    role,
  };
}

/**
 * Rolls the jobs' transaction back and opens a new one. The lock ends with the old transaction, so the lease is renewed
 * to cover the time until the new one has it. Returns `false` if one of the jobs was cancelled or taken over.
 */
export async function holdAnew(holder: Holder, jobs: readonly ClaimedJob[], deadline: Deadline): Promise<boolean> {
  const { db, token } = holder;
  const renew = {
    // A renewal that a database crash undoes is harmless, so its commit need not wait for the disk.
    text: `UPDATE ${db.schema}.jobs SET due_at = clock_timestamp() + interval '${LEASE_MS} ms'
      WHERE claim_token = $1::text::uuid AND id = ANY ($2::text::uuid[])
      RETURNING set_config('synchronous_commit', 'off', true)`,
    values: [token, idsOf(jobs)],
  };
  const { rows, isLocked } = await commitAndLock(holder, [BEGIN, db.limitTime(deadline.remainingMs), renew], deadline);
  if (rows.length < jobs.length) return false;
  if (!isLocked) throw new TransientError('The earlier transaction of this job has not ended');
  return true;
}

/** Commits the statements, and opens a transaction that tries to get the lock. `rows` are those of the last statement. */
async function commitAndLock(
  { db, connection, token, request }: Holder,
  statements: readonly Statement[],
  deadline: Deadline,
): Promise<{ rows: readonly TextRow[]; role: TextRow; isLocked: boolean }> {
  const lock = db.beforeWork({
    text: `SELECT ${OWN_ROLE}, ${db.schema}.limit_time($1::text),
      pg_try_advisory_xact_lock(${db.schema}.lock_id($2::text))::text AS is_locked`,
    values: [String(request.timeoutMs + EVICTION_MARGIN_MS), token],
    isHot: true,
  });
  // Without the savepoint, a failed statement would drop the lock while the target still runs.
  const replies = await connection.send([...statements, COMMIT, BEGIN, lock, SAVEPOINT], deadline);
  const role = replies.at(-2)?.rows[0] ?? [];
  const [, , , isLocked] = role;
  return { rows: replies[statements.length - 1]?.rows ?? [], role, isLocked: isLocked === 'true' };
}

/** Returns those of the jobs that the claim still has, with their payloads. */
async function readAgain(
  { db, connection, token }: Holder,
  jobs: readonly ClaimedJob[],
  deadline: Deadline,
): Promise<ClaimedJob[]> {
  const text = `SELECT id::text, payload FROM ${db.schema}.jobs
    WHERE claim_token = $1::text::uuid AND id = ANY ($2::text::uuid[])`;
  const [held] = await connection.send([{ text, values: [token, idsOf(jobs)] }], deadline);
  const payloads = new Map(held?.rows as [id: string, payload: string][]);
  return jobs.filter((job) => payloads.has(job.id)).map((job) => ({ ...job, payload: payloads.get(job.id) as string }));
}
