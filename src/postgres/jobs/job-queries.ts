import { type JobStatus, jobStatuses } from '../../store/job-status.js';
import type { Job, JobStore } from '../../store/job-store.js';
import type { TextRow } from '../drivers/driver.js';
import { ago, microseconds, timeAt } from '../times.js';
import type { Database } from '../transaction/database.js';

type JobQueries = Omit<JobStore, 'submitJob' | 'pollJobs' | 'claimJobs'>;

const JOB = `id, status, attempts, failure_code, skips_invalid, ${microseconds('created_at')}, ${microseconds('updated_at')}`;

function toJob([id, status, attempts, failureCode, skipsInvalid, createdAt, updatedAt]: TextRow): Job {
  return {
    id: id as string,
    status: status as JobStatus,
    attemptCount: Number(attempts),
    failureCode: failureCode ?? undefined,
    skipsInvalid: skipsInvalid === 't',
    createdAt: Number(createdAt),
    updatedAt: Number(updatedAt),
  };
}

export function createJobQueries(db: Database): JobQueries {
  const jobs = `${db.schema}.jobs`;
  const keys = `${db.schema}.keys`;
  // IS TRUE leaves the primary key as the only index that fits, whatever the statistics say.
  const owned = `id = $1 AND (owner = decode($2, 'hex')) IS TRUE`;
  const findSql = `SELECT ${JOB} FROM ${jobs} WHERE ${owned}`;

  return {
    async findJob({ id, owner }, deadline) {
      return (await db.rows(deadline, findSql, [id, owner])).map(toJob)[0];
    },

    async findResult({ id, owner }, deadline) {
      return (await db.rows(deadline, `SELECT result FROM ${jobs} WHERE ${owned}`, [id, owner]))[0]?.[0] ?? undefined;
    },

    // One short index scan for each status, so that one index serves the filtered and the whole list.
    async listJobs({ owner, status, before, limit }, deadline) {
      const newest = 'ORDER BY created_at DESC, id DESC LIMIT $3';
      const rows = await db.rows(
        deadline,
        `SELECT ${JOB} FROM unnest($2::text[]) AS wanted, LATERAL (
          SELECT id, status, attempts, failure_code, skips_invalid, created_at, updated_at FROM ${jobs}
          WHERE owner = decode($1, 'hex') AND status = wanted
            ${before ? `AND (created_at, id) < (${timeAt('$4')}, $5::uuid)` : ''} ${newest}
        ) page ${newest}`,
        [
          owner,
          `{${status ?? jobStatuses.join()}}`,
          String(limit),
          ...(before ? [String(before.createdAt), before.id] : []),
        ],
      );
      return rows.map(toJob);
    },

    // Completion updates the same row, so the row's lock decides which of the two wins.
    async cancelJob({ id, owner, updatedAt }, deadline) {
      const cancel = `UPDATE ${jobs} SET status = 'CANCELLED', claim = NULL, principal = NULL, context = NULL,
          payload = NULL, updated_at = clock_timestamp(), due_at = clock_timestamp()
        WHERE ${owned} AND status IN ('PENDING', 'RUNNING') AND ($3::bigint IS NULL OR updated_at = ${timeAt('$3')})
        RETURNING id`;
      const [changed = [], found = []] = await db.transact(
        deadline,
        { text: cancel, values: [id, owner, updatedAt?.toString()] },
        { text: findSql, values: [id, owner] },
        { text: `SELECT ${db.schema}.await_standby()` },
      );
      return found[0] && { job: toJob(found[0]), changed: changed.length > 0 };
    },

    async requeueJobs({ api, jobId, olderThanMs, limit }, deadline) {
      const rows = await db.rows(
        deadline,
        `UPDATE ${jobs} SET status = 'PENDING', failure_code = NULL, crashes = 0, failures = 0, failing_since = NULL,
          updated_at = clock_timestamp(), due_at = created_at
        WHERE id = ANY (ARRAY(
          SELECT id FROM ${jobs} WHERE api = $1 AND status = 'FAILED' AND due_at <= ${ago('$2')}
            AND ($4::uuid IS NULL OR id = $4) LIMIT $3 FOR UPDATE
        )) RETURNING id`,
        [api, String(olderThanMs), String(limit), jobId],
      );
      return { count: rows.length };
    },

    async pruneJobs({ api, olderThanMs, limit }, deadline) {
      const [counts] = await db.rows(
        deadline,
        `WITH old_jobs AS (
          DELETE FROM ${jobs} WHERE id = ANY (ARRAY(
            SELECT id FROM ${jobs} WHERE api = $1 AND status IN ('SUCCEEDED', 'FAILED', 'CANCELLED')
              AND due_at <= ${ago('$2')} ORDER BY status, due_at LIMIT $3 FOR UPDATE SKIP LOCKED
          )) RETURNING key_hash
        ), their_keys AS (
          DELETE FROM ${keys} WHERE hash = ANY (ARRAY(SELECT key_hash FROM old_jobs))
        )
        SELECT count(*) FROM old_jobs`,
        [api, String(olderThanMs), String(limit)],
      );
      return { count: Number(counts?.[0]) };
    },

    async queueStats(api, deadline) {
      const [row = []] = await db.rows(
        deadline,
        `SELECT count(*) FILTER (WHERE status = 'PENDING'), count(*) FILTER (WHERE status = 'RUNNING'),
          count(*) FILTER (WHERE status = 'FAILED'),
          1000 * extract(epoch FROM clock_timestamp() - min(created_at) FILTER (WHERE status = 'PENDING'))
        FROM ${jobs} WHERE api = $1 AND status IN ('PENDING', 'RUNNING', 'FAILED')`,
        [api],
      );
      const [pending = 0, running = 0, failed = 0, oldestPendingMs = 0] = row.map(Number);
      return { pending, running, failed, oldestPendingMs };
    },
  };
}
