// The operations of the job store that go through many jobs. Each call does one step of limited size.

import type { JobStore } from '../../store/job-store.js';
import { ago, microseconds, timeAt } from '../times.js';
import type { Database } from '../transaction/database.js';
import { arrayOf, NO_ID } from './job-rows.js';

const LIMIT = 'LIMIT $2::text::integer';

export function createJobSweeps(db: Database): Pick<JobStore, 'requeueJobs' | 'pruneJobs'> {
  const jobs = `${db.schema}.jobs`;
  return {
    async requeueJobs({ api, jobId, after = { createdAt: 0, id: NO_ID }, limit, evenIfOvertaken }, deadline) {
      const isFailed = `api = $1::text AND status = 'FAILED' AND (created_at, id) > (${timeAt('$3::text')}, $4::text::uuid)`;
      // IS TRUE leaves the primary key as the only index that fits.
      const isWanted = jobId ? `id = $6::text::uuid AND (${isFailed}) IS TRUE` : isFailed;
      const rows = await db.rows(
        deadline,
        `WITH failed AS (
          SELECT id, created_at, correlation_id FROM ${jobs} WHERE ${isWanted} ORDER BY created_at, id ${LIMIT} FOR UPDATE
        ), requeued AS MATERIALIZED (
          SELECT ${db.schema}.requeue_jobs(ARRAY(SELECT id FROM failed), $5::text::boolean) AS ids
        ) SELECT id::text AS job_id, ${microseconds('created_at')}::text AS created, correlation_id,
          (id <> ALL (ids))::text AS is_overtaken
        FROM failed, requeued ORDER BY created_at, id`,
        [api, String(limit), String(after.createdAt), after.id, String(evenIfOvertaken), ...(jobId ? [jobId] : [])],
      );
      return rows.map(([id, createdAt, correlationId, isOvertaken]) => ({
        id: id as string,
        createdAt: Number(createdAt),
        correlationId: correlationId as string,
        isOvertaken: isOvertaken === 'true',
      }));
    },

    // A step takes the oldest jobs across all the statuses, so that a single time tells the next step where to go on.
    // The trigger `on_delete` removes their keys.
    async pruneJobs({ api, olderThanMs, limit, from = 0, failed }, deadline) {
      const statuses = ['SUCCEEDED', 'CANCELLED', ...(failed ? ['FAILED'] : [])];
      const [[count, reached] = []] = await db.rows(
        deadline,
        `WITH pruned AS (
          DELETE FROM ${jobs} WHERE id = ANY (ARRAY(
            SELECT id FROM unnest($5::text::text[]) AS finished, LATERAL (
              SELECT id, due_at FROM ${jobs}
              WHERE api = $1::text AND status = finished AND due_at BETWEEN ${timeAt('$3::text')} AND ${ago('$4::text')}
              ORDER BY due_at ${LIMIT} FOR UPDATE SKIP LOCKED
            ) oldest ORDER BY due_at ${LIMIT}
          )) RETURNING due_at
        ) SELECT count(*)::text, ${microseconds('max(due_at)')}::text AS reached FROM pruned`,
        [api, String(limit), String(from), String(olderThanMs), arrayOf(statuses)],
      );
      const isLastStep = Number(count) < limit;
      if (isLastStep) await db.rows(deadline, `SELECT ${db.schema}.tidy_lines($1::text)::text`, [api]);
      return { count: Number(count), reached: Number(reached) };
    },
  };
}
