import type { Deadline } from '../../internal/deadline.js';
import type { Claim, ClaimedJob, Verdict } from '../../store/job-queue.js';
import type { Work } from '../../store/key-store.js';
import { sqlStateOf } from '../drivers/classify.js';
import type { TextRow } from '../drivers/driver.js';
import { CLAIM_LOST } from '../schema/codes.js';
import { RELEASE, restoreSettings } from '../transaction/after-work.js';
import { COMMIT, type Connection } from '../transaction/connection.js';
import type { Database } from '../transaction/database.js';
import { arrayOf } from './job-rows.js';

/** Holds its connection until it is completed or released. */
export class PostgresClaim<Tx> implements Claim<Tx> {
  private readonly ids: string;
  private hasRun = false;

  constructor(
    private readonly db: Database,
    private readonly connection: Connection<Tx>,
    private readonly token: string,
    readonly jobs: readonly ClaimedJob[],
    private readonly role: TextRow,
  ) {
    this.ids = arrayOf(jobs.map((job) => job.id));
  }

  async complete(work: Work<Tx>, deadline: Deadline, results?: readonly (string | undefined)[]): Promise<boolean> {
    const { connection } = this;
    if (this.hasRun) await connection.send([{ text: 'ROLLBACK TO etl_work' }], deadline);
    this.hasRun = true;
    let isDone = true;
    try {
      const result = await connection.run(work, deadline);
      const finish = {
        text: `SELECT ${this.db.schema}.finish_jobs($1::text::uuid, $2::text::uuid[], $3::text::jsonb)`,
        values: [this.token, this.ids, JSON.stringify(results ?? [result])],
        isHot: true,
      };
      await connection.send([RELEASE, restoreSettings(this.role), finish, COMMIT], deadline);
    } catch (error) {
      if (sqlStateOf(error) !== CLAIM_LOST) throw error;
      isDone = false;
    }
    await connection.close(deadline);
    return isDone;
  }

  async release(verdict: Verdict, deadline: Deadline): Promise<boolean> {
    const { db, connection, token } = this;
    const [changes, ...values] = changesFor(verdict);
    const update = {
      text: `UPDATE ${db.schema}.jobs SET claim = NULL, updated_at = clock_timestamp(), ${changes}
        WHERE claim = $1::text::uuid AND id = ANY ($2::text::uuid[]) RETURNING status`,
      values: [token, this.ids, ...values],
    };
    // A backend that has not noticed its lost client would block the next attempt with its row locks.
    const evict = { text: `SELECT ${db.schema}.evict($1::text, true)::text`, values: [token] };
    try {
      const results = connection.isUsable
        ? await db.transactOn(connection, deadline, update)
        : await db.transact(deadline, evict, update);
      return results.at(-1)?.length !== 0;
    } finally {
      await connection.close(deadline);
    }
  }
}

function changesFor(verdict: Verdict): [sql: string, ...values: string[]] {
  switch (verdict.kind) {
    case 'fail':
      return [
        `status = 'FAILED', failure = $3::text, failure_code = $4::text, due_at = clock_timestamp()`,
        verdict.failure,
        verdict.failureCode,
      ];
    case 'retry':
      return [
        `status = 'PENDING', failure = $3::text, failures = failures + 1, failing_since = coalesce(failing_since, now()),
          due_at = now() + $4::text::float8 * interval '1 ms'`,
        verdict.failure,
        String(verdict.delayMs),
      ];
    case 'hand_back':
      return [`status = 'PENDING', attempts = attempts - 1, due_at = least(created_at, now())`];
  }
}
