// The operations of the job store that read jobs, and cancellation.

import type { JobRef, JobScope, JobStore } from '../../store/job-store.js';
import { timeAt } from '../times.js';
import type { Database } from '../transaction/database.js';
import { JOB, NO_ID, toJob } from './job-rows.js';

type JobQueries = Pick<
  JobStore,
  'findJob' | 'findResult' | 'findFirstInLine' | 'listJobs' | 'cancelJob' | 'queueStats'
>;

/** Returns an SQL condition for the jobs in the scope, and the value of its $1. */
function within(scope: JobScope): [sql: string, value: string] {
  return 'owner' in scope ? [`owner = decode($1::text, 'hex')`, scope.owner] : ['api = $1::text', scope.api];
}

/**
 * Returns an SQL condition for one job, and the values of its $1 and $2. IS TRUE leaves the primary key as the only index
 * that fits, whatever the statistics say.
 */
function identify(ref: JobRef): [sql: string, values: string[]] {
  const [isWithin, scope] = within(ref);
  return [`id = $2::text::uuid AND (${isWithin}) IS TRUE`, [scope, ref.id]];
}

export function createJobQueries(db: Database): JobQueries {
  const jobs = `${db.schema}.jobs`;
  return {
    async findJob(ref, deadline) {
      const [isThisJob, values] = identify(ref);
      return (await db.rows(deadline, `SELECT ${JOB} FROM ${jobs} WHERE ${isThisJob}`, values)).map(toJob)[0];
    },

    async findResult(ref, deadline) {
      const [isThisJob, values] = identify(ref);
      return (await db.rows(deadline, `SELECT result FROM ${jobs} WHERE ${isThisJob}`, values))[0]?.[0] ?? undefined;
    },

    async findFirstInLine(ref, deadline) {
      const [isThisJob, values] = identify(ref);
      const [row] = await db.rows(
        deadline,
        `SELECT ${JOB}, (status = 'PENDING' AND due_at <= now())::text AS is_due
        FROM (SELECT owner AS line FROM ${jobs} WHERE ${isThisJob}) named, ${db.schema}.first_in_line(line)`,
        values,
      );
      return row && { job: toJob(row), isDue: row.at(-1) === 'true' };
    },

    async listJobs(query, deadline) {
      const { status, before, limit } = query;
      const scope = 'owner' in query ? [query.owner, undefined] : [undefined, query.api];
      const [rows = []] = await db.transact(deadline, {
        text: `SELECT ${JOB} FROM ${db.schema}.list_jobs(decode($1::text, 'hex'), $2::text, $3::text,
          coalesce(${timeAt('$4::text')}, 'infinity'), $5::text::uuid, $6::text::integer)`,
        values: [...scope, status, before?.createdAt.toString(), before?.id ?? NO_ID, String(limit)],
        isHot: true,
      });
      return rows.map(toJob);
    },

    // `finish_jobs` updates the same row, so the row's lock decides whether a running job succeeds or is cancelled.
    async cancelJob(ref, deadline) {
      const [isThisJob, values] = identify(ref);
      const cancel = `UPDATE ${jobs} SET status = 'CANCELLED', claim_token = NULL, principal = NULL, context = NULL,
          payload = NULL, result = NULL, failure = NULL, updated_at = clock_timestamp(), due_at = clock_timestamp()
        WHERE ${isThisJob} AND status IN ('PENDING', 'RUNNING') AND ($3::text IS NULL OR updated_at = ${timeAt('$3::text')})
        RETURNING status`;
      const [changed = [], found = []] = await db.transact(
        deadline,
        { text: cancel, values: [...values, ref.updatedAt?.toString()] },
        { text: `SELECT ${JOB} FROM ${jobs} WHERE ${isThisJob}`, values },
        { text: `SELECT ${db.schema}.await_standby()::text` },
      );
      return found[0] && { job: toJob(found[0]), changed: changed.length > 0 };
    },

    async queueStats(api, deadline) {
      const count = (status: string): string => `(count(*) FILTER (WHERE status = '${status}'))::text AS ${status}`;
      const [row = []] = await db.rows(
        deadline,
        `SELECT ${['PENDING', 'RUNNING', 'FAILED'].map(count).join()},
          (1000 * extract(epoch FROM clock_timestamp() - min(created_at) FILTER (WHERE status = 'PENDING')))::text AS age
        FROM ${jobs} WHERE api = $1::text AND status IN ('PENDING', 'RUNNING', 'FAILED')`,
        [api],
      );
      const [pending = 0, running = 0, failed = 0, oldestPendingMs = 0] = row.map(Number);
      return { pending, running, failed, oldestPendingMs };
    },
  };
}
