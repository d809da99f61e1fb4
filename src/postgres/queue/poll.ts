import type { Deadline } from '../../internal/deadline.js';
import type { PollRequest, QueueState } from '../../store/job-queue.js';
import type { TextRow } from '../driver/driver.js';
import type { Database } from '../transaction/database.js';
import { SUMMARY, toSummary } from './job-rows.js';

/** Polling an idle queue costs one read-only statement. Only if that finds something are crashed jobs recovered. */
export function pollJobs(db: Database, request: PollRequest, deadline: Deadline): Promise<QueueState> {
  const { api, isOrdered, maxCrashes, exhaustedCode } = request;
  const look = {
    text: `SELECT due::text, crashed_id::text, to_json(bookmark) #>> '{}' AS bookmark, lease_ending::text
      FROM ${db.schema}.poll_queue($1::text, $2::text::boolean)`,
    values: [api, String(isOrdered)],
  };
  const recover = {
    text: `SELECT ${SUMMARY}, status FROM ${db.schema}.recover_jobs($1::text, $2::text::integer, $3::text)`,
    values: [api, String(maxCrashes), exhaustedCode],
  };
  return db.use(deadline, async (connection) => {
    const first = (await connection.send([look], deadline))[0]?.rows[0] ?? [];
    const state = toState(first, []);
    if (!state.due && !state.crashedJobId && first.at(-1) === 'false') return state;

    // `recover_jobs` runs even if no lease is ending, because it also ends frozen sessions. A job that stays due may be
    // locked by one that froze while it was claiming or cancelling it.
    const [taken = [], [second = []] = []] = await db.transactOn(connection, deadline, recover, look);
    const recovered = taken.map((row) => ({ ...toSummary(row), status: row.at(-1) as 'PENDING' | 'FAILED' }));
    return toState(second, recovered);
  });
}

function toState([due, crashedJobId, bookmark]: TextRow, recovered: QueueState['recovered']): QueueState {
  return { due: due === 'true', crashedJobId: crashedJobId ?? undefined, bookmark: bookmark ?? undefined, recovered };
}

export async function leaseRecovery(
  db: Database,
  { holder, ms }: { holder: string; ms: number },
  deadline: Deadline,
): Promise<boolean> {
  const lease = `SELECT ${db.schema}.lease_recovery($1::text::uuid, $2::text::integer)::text`;
  return (await db.rows(deadline, lease, [holder, String(ms)]))[0]?.[0] === 'true';
}
