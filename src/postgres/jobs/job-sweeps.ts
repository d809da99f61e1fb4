import type { Deadline } from '../../internal/deadline.js';
import type { JobStore } from '../../store/job-store.js';
import type { Sweep, Swept } from '../../store/key-store.js';
import { ago, microseconds, timeAt } from '../times.js';
import type { Database } from '../transaction/database.js';

const CUTOFF = ago('$2::text');
const FROM = timeAt('$4::text');
const LIMIT = 'LIMIT $3::text::integer';

export function createJobSweeps(db: Database): Pick<JobStore, 'requeueJobs' | 'pruneJobs'> {
  const jobs = `${db.schema}.jobs`;

  /** `changes` defines `swept`, with the `time` of each job that it took. */
  async function step(changes: string, sweep: Sweep, deadline: Deadline, ...more: string[]): Promise<Swept> {
    const { api, olderThanMs, limit, from = 0 } = sweep;
    const [[count, reached] = []] = await db.rows(
      deadline,
      `WITH ${changes} SELECT count(*)::text, ${microseconds('max(time)')}::text AS reached FROM swept`,
      [api, String(olderThanMs), String(limit), String(from), ...more],
    );
    return { count: Number(count), reached: Number(reached) };
  }

  return {
    requeueJobs(sweep, deadline) {
      const isFailed = `api = $1::text AND status = 'FAILED' AND created_at >= ${FROM}`;
      // IS TRUE keeps a condition from choosing the index.
      const wanted = sweep.jobId ? `id = $5::text::uuid AND (${isFailed}) IS TRUE` : isFailed;
      const requeue = `swept AS (
        UPDATE ${jobs} SET status = 'PENDING', failure_code = NULL, crashes = 0, failures = 0, failing_since = NULL,
          updated_at = clock_timestamp(), due_at = least(created_at, now())
        WHERE id = ANY (ARRAY(
          SELECT id FROM ${jobs} WHERE ${wanted} AND (due_at <= ${CUTOFF}) IS TRUE ORDER BY created_at, id ${LIMIT} FOR UPDATE
        )) RETURNING created_at AS time)`;
      return step(requeue, sweep, deadline, ...(sweep.jobId ? [sweep.jobId] : []));
    },

    // The oldest of all three statuses go first, so that one time says how far the sweep has come.
    pruneJobs(sweep, deadline) {
      const prune = `swept AS (
        DELETE FROM ${jobs} WHERE id = ANY (ARRAY(
          SELECT id FROM unnest('{SUCCEEDED,FAILED,CANCELLED}'::text[]) AS finished, LATERAL (
            SELECT id, due_at FROM ${jobs} WHERE api = $1::text AND status = finished AND due_at BETWEEN ${FROM} AND ${CUTOFF}
            ORDER BY due_at ${LIMIT} FOR UPDATE SKIP LOCKED
          ) oldest ORDER BY due_at ${LIMIT}
        )) RETURNING key_hash, due_at AS time
      ), their_keys AS (
        DELETE FROM ${db.schema}.keys WHERE hash = ANY (ARRAY(SELECT key_hash FROM swept))
      )`;
      return step(prune, sweep, deadline);
    },
  };
}
