import type { Deadline } from '../../internal/deadline.js';
import type { Claim, ClaimedJob, Verdict, Work } from '../../store/store.js';
import type { InlineInsert } from '../../store/target.js';
import { sqlStateOf } from '../drivers/classify.js';
import type { Statement } from '../drivers/driver.js';
import type { PostgresTx } from '../drivers/guarded-tx.js';
import { CLAIM_LOST } from '../schema/v1.js';
import { COMMIT, type Connection } from '../transaction/connection.js';
import { type Database, impatience, insertRecords } from '../transaction/database.js';

const GROUP_PATIENCE = impatience(2_000);

/** Holds its connection and its job slot until it is completed or released. */
export class PostgresClaim implements Claim<PostgresTx> {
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
    const inserts = principals.map((principal) => {
      const jobs = this.jobs.filter((job) => principal === undefined || job.principal === principal);
      return insertRecords(insert, source, idList(jobs), principal);
    });
    return this.jobs.length > 1 ? [GROUP_PATIENCE, ...inserts] : inserts;
  }

  private async close(deadline: Deadline): Promise<void> {
    await this.connection.close(deadline);
    if (this.hasSlot) this.db.driver.jobSlots.give();
    this.hasSlot = false;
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
