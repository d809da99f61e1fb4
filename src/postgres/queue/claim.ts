import type { Deadline } from '../../internal/deadline.js';
import { sqlStateOf } from '../../store/error-facts.js';
import type { Claim, ClaimedJob, Completion, Verdict } from '../../store/job-queue.js';
import type { Work } from '../../store/key-store.js';
import type { Statement } from '../driver/driver.js';
import { CLAIM_LOST } from '../sql/codes.js';
import { timeAt } from '../times.js';
import { RELEASE, restoreSettings } from '../transaction/after-work.js';
import { COMMIT } from '../transaction/connection.js';
import { commitAndHold, type Held, type Holder, holdAnew } from './hold.js';
import { arrayOf, CLAIMED_JOB } from './job-rows.js';

/** Holds its connection until it is completed or released, or hands it on to its successor. */
export class PostgresClaim<Tx> implements Claim<Tx> {
  readonly jobs: readonly ClaimedJob[];
  successor: Claim<Tx> | undefined;

  private readonly ids: string;
  private hasRun = false;
  private hasAskedForNext = false;

  constructor(
    private readonly holder: Holder<Tx>,
    private readonly held: Held,
  ) {
    this.jobs = held.jobs;
    this.ids = arrayOf(held.jobs.map((job) => job.id));
  }

  async complete(work: Work<Tx>, deadline: Deadline, { results, wantsNext }: Completion = {}): Promise<boolean> {
    const { holder, held } = this;
    const { connection } = holder;
    if (this.hasRun && !(await this.undoWork(deadline))) {
      await connection.close(deadline);
      return false;
    }
    this.hasRun = true;
    let isDone = true;
    try {
      const result = await connection.run(work, deadline);
      this.hasAskedForNext = held.turnStart !== undefined && wantsNext?.() === true;
      await this.commit([RELEASE, restoreSettings(held.role)], results ?? [result], deadline);
    } catch (error) {
      if (sqlStateOf(error) !== CLAIM_LOST) throw error;
      isDone = false;
    }
    if (!this.successor) await connection.close(deadline);
    return isDone;
  }

  async release(verdict: Verdict, deadline: Deadline): Promise<boolean> {
    const { db, connection, token, request } = this.holder;
    const update = (which: string, value: string, [changes, ...values]: Changes): Statement => ({
      text: `UPDATE ${db.schema}.jobs SET claim = NULL, updated_at = clock_timestamp(), ${changes}
        WHERE claim = $1::text::uuid AND ${which} RETURNING status`,
      values: [token, value, ...values],
    });
    const own = update('id = ANY ($2::text::uuid[])', this.ids, changesFor(verdict));
    // A commit whose reply was lost may have started a successor.
    const unknown = update(`api = $2::text AND status = 'RUNNING'`, request.api, changesFor({ kind: 'hand_back' }));
    const updates = this.hasAskedForNext ? [own, unknown] : [own];
    // A backend that has not noticed its lost client would block the next attempt with its row locks.
    const evict = { text: `SELECT ${db.schema}.evict($1::text, true)::text`, values: [token] };
    try {
      const results = connection.isUsable
        ? await db.transactOn(connection, deadline, ...updates)
        : await db.transact(deadline, evict, ...updates);
      return results.at(-updates.length)?.length !== 0;
    } finally {
      await connection.close(deadline);
    }
  }

  /**
   * Undoes the last call of the target, so that the next gets a `tx` which no code of the last can still write through.
   * Gives `false` if the claim turns out to be lost.
   */
  private async undoWork(deadline: Deadline): Promise<boolean> {
    const { db, connection } = this.holder;
    if (db.driver.hasOneTxPerTransaction) return holdAnew(this.holder, this.jobs, deadline);
    await connection.send([{ text: 'ROLLBACK TO etl_work' }], deadline);
    return true;
  }

  private async commit(
    first: Statement[],
    results: readonly (string | undefined)[],
    deadline: Deadline,
  ): Promise<void> {
    const { db, connection, token, request } = this.holder;
    const turnStart = this.hasAskedForNext ? this.held.turnStart : undefined;
    const finish = {
      text: `SELECT ${CLAIMED_JOB} FROM ${db.schema}.finish_jobs($1::text::uuid, $2::text::uuid[], $3::text::jsonb,
        ${timeAt('$4::text')}, $5::text::boolean)`,
      values: [token, this.ids, JSON.stringify(results), turnStart, String(request.isOrdered)],
      isHot: true,
    };
    if (!turnStart) {
      await connection.send([...first, finish, COMMIT], deadline);
      return;
    }
    const next = await commitAndHold(this.holder, [...first, finish], deadline);
    if (!next?.jobs.length) return;
    this.successor = new PostgresClaim(this.holder, { ...next, turnStart: next.turnStart && turnStart });
  }
}

type Changes = [sql: string, ...values: string[]];

function changesFor(verdict: Verdict): Changes {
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
