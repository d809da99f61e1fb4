import type { Deadline } from '../../internal/deadline.js';
import { TransientError } from '../../internal/transient-error.js';
import type { ClaimedJob, ClaimRequest } from '../../store/job-queue.js';
import type { Statement, TextRow } from '../driver/driver.js';
import { OWN_ROLE, SAVEPOINT } from '../transaction/after-work.js';
import { BEGIN, COMMIT, type Connection } from '../transaction/connection.js';
import type { Database } from '../transaction/database.js';
import { arrayOf, toClaimedJob } from './job-rows.js';

/** As in the schema. */
const LEASE_MS = 5_000;

/** A live worker times its own job out first, so that this is a transient failure and not a crash. */
const EVICTION_MARGIN_MS = 1_000;

/** A worker's connection, and the token with which it claims jobs there. */
export interface Holder<Tx = unknown> {
  readonly db: Database;
  readonly connection: Connection<Tx>;
  readonly token: string;
  readonly request: ClaimRequest;
}

/** Jobs whose transaction is open. */
export interface Held {
  /** Empty if a new claim may find some. */
  readonly jobs: readonly ClaimedJob[];
  readonly role: TextRow;
  /** In microseconds. Set only if another job waits behind them, so that the turn may go on. */
  readonly turnStart: string | undefined;
}

/**
 * In one round trip, commits statements of which the last claims jobs, so that a crash is counted, and opens the jobs'
 * own transaction with the lock that shows the worker to be alive.
 */
export async function commitAndHold(
  holder: Holder,
  statements: readonly Statement[],
  deadline: Deadline,
): Promise<Held | undefined> {
  const sentAt = performance.now();
  const { rows, role, isLocked } = await commitAndLock(holder, statements, deadline);
  if (rows.length === 0 || !isLocked) return undefined;

  const jobs = rows.filter(([id]) => id !== null).map(toClaimedJob);
  // Only a stall between the claim and the lock can have let the lease run out.
  const isPrompt = performance.now() - sentAt < LEASE_MS / 4;
  const isWhole = isPrompt && jobs.every((job) => job.payload);
  return {
    jobs: isWhole ? jobs : await readHeld(holder, jobs, deadline),
    role,
    turnStart: rows[0]?.at(-1) ?? undefined,
  };
}

/**
 * Rolls the jobs' transaction back and opens a new one. The lock ends with the old transaction, so the lease is renewed
 * to cover the time until the new one has it. Gives `false` if one of the jobs was cancelled or taken over.
 */
export async function holdAnew(holder: Holder, jobs: readonly ClaimedJob[], deadline: Deadline): Promise<boolean> {
  const { db, token } = holder;
  const renew = {
    // A renewal that a database crash undoes is harmless, so its commit need not wait for the disk.
    text: `UPDATE ${db.schema}.jobs SET due_at = clock_timestamp() + interval '${LEASE_MS} ms'
      WHERE claim = $1::text::uuid AND id = ANY ($2::text::uuid[]) RETURNING set_config('synchronous_commit', 'off', true)`,
    values: [token, arrayOf(jobs.map((job) => job.id))],
  };
  const { rows, isLocked } = await commitAndLock(holder, [BEGIN, db.limitTime(deadline.remainingMs), renew], deadline);
  if (rows.length < jobs.length) return false;
  if (!isLocked) throw new TransientError('The earlier transaction of this job has not ended');
  return true;
}

/** Commits the statements, and opens a transaction that tries for the worker's lock. `rows` are those of the last statement. */
async function commitAndLock(
  { db, connection, token, request }: Holder,
  statements: readonly Statement[],
  deadline: Deadline,
): Promise<{ rows: readonly TextRow[]; role: TextRow; isLocked: boolean }> {
  const lock = db.beforeWork({
    text: `SELECT ${OWN_ROLE}, ${db.schema}.limit_time($1::text::integer),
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

/** Gives the jobs that the claim still has, with their payloads. */
async function readHeld(
  { db, connection, token }: Holder,
  jobs: readonly ClaimedJob[],
  deadline: Deadline,
): Promise<ClaimedJob[]> {
  const text = `SELECT id::text, payload FROM ${db.schema}.jobs WHERE claim = $1::text::uuid AND id = ANY ($2::text::uuid[])`;
  const [held] = await connection.send([{ text, values: [token, arrayOf(jobs.map((job) => job.id))] }], deadline);
  const payloads = new Map(held?.rows as [id: string, payload: string][]);
  return jobs.filter((job) => payloads.has(job.id)).map((job) => ({ ...job, payload: payloads.get(job.id) as string }));
}
