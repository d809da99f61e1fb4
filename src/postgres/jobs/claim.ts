import type { Deadline } from '../../internal/deadline.js';
import type { Claim, ClaimedJob, Verdict } from '../../store/job-store.js';
import type { Work } from '../../store/key-store.js';
import { sqlStateOf } from '../drivers/classify.js';
import type { TextRow } from '../drivers/driver.js';
import { CLAIM_LOST } from '../schema/codes.js';
import { RELEASE, restoreSettings } from '../transaction/after-work.js';
import { COMMIT, type Connection } from '../transaction/connection.js';
import type { Database } from '../transaction/database.js';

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
    this.ids = idList(jobs);
  }

  async complete(work: Work<Tx>, deadline: Deadline): Promise<boolean> {
    const { connection } = this;
    if (this.hasRun) await connection.send([{ text: 'ROLLBACK TO etl_work' }], deadline);
    this.hasRun = true;
    let isDone = true;
    try {
      const result = await connection.run(work, deadline);
      const complete = {
        text: `SELECT ${this.db.schema}.complete_job($1, $2, $3)`,
        values: [this.token, this.jobs[0]?.id, result],
        isHot: true,
      };
      await connection.send([RELEASE, restoreSettings(this.role), complete, COMMIT], deadline);
    } catch (error) {
      if (sqlStateOf(error) !== CLAIM_LOST) throw error;
      isDone = false;
    }
    await connection.close(deadline);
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
      await connection.close(deadline);
    }
  }
}

export function idList(jobs: readonly ClaimedJob[]): string {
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
