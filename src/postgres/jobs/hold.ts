import type { Deadline } from '../../internal/deadline.js';
import type { ClaimedJob, ClaimRequest } from '../../store/job-queue.js';
import type { Statement, TextRow } from '../drivers/driver.js';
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
  const { db, connection, token, request } = holder;
  const hold = db.beforeWork({
    text: `SELECT ${OWN_ROLE}, ${db.schema}.limit_time($1::text::integer),
      pg_try_advisory_xact_lock(${db.schema}.lock_id($2::text))::text AS is_held`,
    values: [String(request.timeoutMs + EVICTION_MARGIN_MS), token],
    isHot: true,
  });
  const sentAt = performance.now();
  // Without the savepoint, a failed statement would drop the lock while the target still runs.
  const replies = await connection.send([...statements, COMMIT, BEGIN, hold, SAVEPOINT], deadline);
  const rows = replies[statements.length - 1]?.rows ?? [];
  const role = replies.at(-2)?.rows[0] ?? [];
  const [, , , isHeld] = role;
  if (rows.length === 0 || isHeld !== 'true') return undefined;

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
