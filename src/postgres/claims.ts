import { randomUUID } from 'node:crypto';
import { ATTEMPTS_EXHAUSTED } from '../problems/catalog.js';
import type { Deadline } from '../store/deadline.js';
import {
  type Claim,
  type ClaimedJob,
  type ClaimRequest,
  type JobSummary,
  MAX_CRASHES,
  type QueueState,
  type Verdict,
  type Work,
} from '../store/store.js';
import type { InlineInsert } from '../store/target.js';
import { sqlStateOf } from './classify.js';
import { BEGIN, COMMIT, Connection } from './connection.js';
import { type Database, insertRecords } from './database.js';
import type { Statement, TextRow } from './driver.js';
import type { PostgresTx } from './guarded-tx.js';
import { CLAIM_LOST, LEASE_MS } from './schema-v1.js';

const GROUP_SIZE = 32;

/** A live worker times its own job out first, so that this is a transient failure and not a crash. */
const EVICTION_MARGIN_MS = 1_000;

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
  const [, , , , principal, context, payload, failures, failingForMs] = row;
  return {
    ...toSummary(row),
    principal: principal as string,
    context: context ?? undefined,
    payload: payload as string,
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
    const [rows = []] = leaseEnding === 't' ? await db.transactOn(connection, deadline, recover) : [];
    const recovered = rows.map((row) => ({ ...toSummary(row), status: row[4] as 'PENDING' | 'FAILED' }));
    return {
      due: due === 't',
      suspectDue: suspectDue === 't' || recovered.some((job) => job.status === 'PENDING'),
      recovered,
    };
  });
}

/**
 * In one round trip, commits the claim, so that a crash is counted, and opens the job's own transaction with the lock
 * that shows the worker to be alive. The connection is taken first, so no claimed job ever waits for one.
 */
export async function claimJobs(
  db: Database,
  request: ClaimRequest,
  deadline: Deadline,
): Promise<Claim<PostgresTx> | undefined> {
  const { api, jobId, suspect, inline } = request;
  const token = randomUUID();
  const timeoutMs = String(request.timeoutMs + EVICTION_MARGIN_MS);
  // A claim that a database crash undoes is harmless, so its commit need not wait for the disk.
  const prepare = {
    isHot: true,
    text: `SELECT ${db.schema}.limit_time($1), set_config('synchronous_commit', 'off', true)`,
    values: [String(deadline.remainingMs)],
  };
  const claim = {
    isHot: true,
    text: `SELECT ${SUMMARY}, principal, context, ${inline ? "''" : 'payload'}, failures,
      1000 * extract(epoch FROM now() - failing_since) FROM ${db.schema}.claim_jobs($1, $2, $3, $4, $5) ORDER BY created_at`,
    values: [api, token, jobId, String(suspect), String(inline ? GROUP_SIZE : 1)],
  };
  const hold = {
    isHot: true,
    text: `SELECT ${db.schema}.try_hold($1, $2), ${db.schema}.limit_time($2)`,
    values: [token, timeoutMs],
  };

  await db.driver.jobSlots.take(deadline);
  let connection: Connection | undefined;
  try {
    connection = await Connection.open(db.driver, deadline);
    const sentAt = performance.now();
    const replies = await connection.send([BEGIN, prepare, claim, COMMIT, BEGIN, hold], deadline);
    const jobs = replies[2]?.rows.map(toClaimedJob) ?? [];
    // Only a stall between the claim and the lock can have let the lease run out.
    const isPrompt = performance.now() - sentAt < LEASE_MS / 4;
    if (jobs.length > 0 && replies[5]?.rows[0]?.[0] === 't') {
      const claimed = new PostgresClaim(db, connection, token, jobs, inline);
      if (isPrompt || (await claimed.isHeld(deadline))) return claimed;
    }
  } catch (error) {
    await connection?.close(deadline);
    db.driver.jobSlots.give();
    throw error;
  }
  await connection.close(deadline);
  db.driver.jobSlots.give();
  return undefined;
}

class PostgresClaim implements Claim<PostgresTx> {
  private readonly ids: string;
  private hasSlot = true;

  constructor(
    private readonly db: Database,
    private readonly connection: Connection,
    private readonly token: string,
    readonly jobs: readonly ClaimedJob[],
    private readonly inline: InlineInsert | undefined,
  ) {
    this.ids = idList(jobs);
  }

  async isHeld(deadline: Deadline): Promise<boolean> {
    const text = `SELECT 1 FROM ${this.db.schema}.jobs WHERE claim = $1 AND id = ANY ($2::uuid[])`;
    const [held] = await this.connection.send([{ text, values: [this.token, this.ids] }], deadline);
    return held?.rows.length !== 0;
  }

  async complete(work: Work<PostgresTx>, deadline: Deadline): Promise<boolean> {
    const { connection, inline } = this;
    const complete = {
      text: `SELECT ${this.db.schema}.complete_jobs($1, $2)`,
      values: [this.token, this.ids],
      isHot: true,
    };
    let isDone = true;
    try {
      if (!inline) await connection.run(work, deadline);
      await connection.send([...(inline ? this.moveRecords(inline) : []), complete, COMMIT], deadline);
    } catch (error) {
      // The rest of a group is still claimed, and must be released.
      if (sqlStateOf(error) !== CLAIM_LOST || this.jobs.length > 1) throw error;
      isDone = false;
    }
    await this.close(deadline);
    return isDone;
  }

  async release(verdict: Verdict, deadline: Deadline): Promise<boolean> {
    const { db, connection, token } = this;
    const [changes, value] = changesFor(verdict);
    const update = {
      text: `UPDATE ${db.schema}.jobs SET claim = NULL, updated_at = clock_timestamp(), ${changes}
        WHERE claim = $1 AND id = ANY ($2::uuid[]) RETURNING id`,
      values: [token, this.ids, ...value],
    };
    // A backend that has not noticed its lost client would block the next attempt with its row locks.
    const evict = { text: `SELECT ${db.schema}.evict($1, true)`, values: [token] };
    try {
      const results = connection.isUsable
        ? await db.transactOn(connection, deadline, update)
        : await db.transact(deadline, evict, update);
      return results.at(-1)?.length !== 0;
    } finally {
      await this.close(deadline);
    }
  }

  /** The records go from the jobs' payloads to the table without leaving the database. */
  private moveRecords(insert: InlineInsert): Statement[] {
    const source = `unnest($1::uuid[]) AS job_id,
      jsonb_array_elements((SELECT payload::jsonb FROM ${this.db.schema}.jobs WHERE id = job_id)) AS record`;
    const principals = insert.principalColumn ? [...new Set(this.jobs.map((job) => job.principal))] : [undefined];
    return principals.map((principal) => {
      const jobs = this.jobs.filter((job) => principal === undefined || job.principal === principal);
      return insertRecords(insert, source, idList(jobs), principal);
    });
  }

  private async close(deadline: Deadline): Promise<void> {
    await this.connection.close(deadline);
    if (this.hasSlot) this.db.driver.jobSlots.give();
    this.hasSlot = false;
  }
}

function idList(jobs: readonly ClaimedJob[]): string {
  return `{${jobs.map((job) => job.id).join()}}`;
}

function changesFor(verdict: Verdict): [sql: string, value: string[]] {
  switch (verdict.kind) {
    case 'fail':
      return [`status = 'FAILED', failure_code = $3, due_at = clock_timestamp()`, [verdict.failureCode]];
    case 'retry':
      return [
        `status = 'PENDING', failures = failures + 1, failing_since = coalesce(failing_since, now()), groupable = false,
          due_at = now() + $3::float8 * interval '1 ms'`,
        [String(verdict.delayMs)],
      ];
    case 'hand_back':
      return [`status = 'PENDING', attempts = attempts - 1, groupable = false, due_at = created_at`, []];
  }
}
