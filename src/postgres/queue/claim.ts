// A claim runs one principal's jobs on one connection, a group at a time. For each group there are three steps:
//
// 1. `start_jobs` makes it RUNNING. That is committed at once, so that a crash can be counted.
// 2. The target runs in a new transaction (hold.ts).
// 3. `finish_jobs` makes the group SUCCEEDED in that transaction. If the worker wants more, `continue_claim` picks the
//    next group, whose step 1 is then part of the same commit.
//
// If the target fails, `release` records the worker's verdict in place of step 3, and the claim ends.

import { randomUUID } from 'node:crypto';
import type { Deadline } from '../../internal/deadline.js';
import { sqlStateOf } from '../../store/error-facts.js';
import type { Claim, ClaimedJob, ClaimRequest, Completion, Verdict } from '../../store/job-queue.js';
import type { Work } from '../../store/key-store.js';
import type { Statement } from '../driver/driver.js';
import { CLAIM_LOST } from '../sql/codes.js';
import { afterWork } from '../transaction/after-work.js';
import { BEGIN, COMMIT, Connection } from '../transaction/connection.js';
import type { Database } from '../transaction/database.js';
import { finishGroup, handBackSuccessor, recordVerdict, startFirstGroup } from './claim-statements.js';
import { type HeldGroup, type Holder, holdAnew, startAndHold } from './hold.js';

/** The connection is taken first, so that no claimed job ever waits for one. */
export async function claimJobs<Tx>(
  db: Database<Tx>,
  request: ClaimRequest,
  deadline: Deadline,
): Promise<Claim<Tx> | undefined> {
  const holder = { db, connection: await Connection.open(db.driver, deadline), token: randomUUID(), request };
  let group: HeldGroup | undefined;
  try {
    do {
      group = await startAndHold(
        holder,
        [BEGIN, db.limitTime(deadline.remainingMs), startFirstGroup(holder)],
        deadline,
      );
    } while (group?.jobs.length === 0);
    return group && new PostgresClaim(holder, group);
  } finally {
    if (!group?.jobs.length) await holder.connection.close(deadline);
  }
}

/** A claim's hold on one group. It keeps the connection until it is completed or released, or passes it to its successor. */
class PostgresClaim<Tx> implements Claim<Tx> {
  readonly jobs: readonly ClaimedJob[];
  successor: Claim<Tx> | undefined;

  private hasRun = false;
  private hasAskedForNext = false;

  constructor(
    private readonly holder: Holder<Tx>,
    private readonly group: HeldGroup,
    /** When the claim's first group was started. It is `undefined` if no job waited that the claim could go on to. */
    private readonly claimStart = group.last?.startedAt,
  ) {
    this.jobs = group.jobs;
  }

  async complete(work: Work<Tx>, deadline: Deadline, completion: Completion = {}): Promise<boolean> {
    // Each call of the target gets a transaction of its own, so that no code of the last call can still write to it.
    const isHeld = !this.hasRun || (await holdAnew(this.holder, this.jobs, deadline));
    this.hasRun = true;
    const isDone = isHeld && (await this.runAndCommit(work, deadline, completion));
    if (!this.successor) await this.holder.connection.close(deadline);
    return isDone;
  }

  async release(verdict: Verdict, deadline: Deadline): Promise<boolean> {
    const { holder } = this;
    const { db, connection, token } = holder;
    const updates = [recordVerdict(holder, this.jobs, verdict)];
    // A commit whose reply was lost may have started a next group, of which the worker knows nothing.
    if (this.hasAskedForNext) updates.push(handBackSuccessor(holder));
    // A backend that has not noticed the loss of its connection would block the next attempt with its row locks.
    const evict = { text: `SELECT ${db.schema}.evict($1::text, true)::text`, values: [token] };
    try {
      const [released = []] = connection.isUsable
        ? await db.transactOn(connection, deadline, ...updates)
        : (await db.transact(deadline, evict, ...updates)).slice(1);
      return released.length > 0;
    } finally {
      await connection.close(deadline);
    }
  }

  /** Returns `false` if a job of the group was cancelled or taken over. */
  private async runAndCommit(work: Work<Tx>, deadline: Deadline, { results, wantsNext }: Completion): Promise<boolean> {
    const result = await this.holder.connection.run(work, deadline);
    this.hasAskedForNext = this.claimStart !== undefined && wantsNext?.() === true;
    const claimStart = this.hasAskedForNext ? this.claimStart : undefined;
    const finish = finishGroup(this.holder, this.group, results ?? [result], claimStart);
    const open = { db: this.holder.db, connection: this.holder.connection, role: this.group.role, hasSavepoint: true };
    try {
      await afterWork(open, deadline, (first) => this.commit([...first, finish], deadline));
      return true;
    } catch (error) {
      if (sqlStateOf(error) === CLAIM_LOST) return false;
      throw error;
    }
  }

  private async commit(statements: Statement[], deadline: Deadline): Promise<void> {
    const { holder } = this;
    if (!this.hasAskedForNext) {
      await holder.connection.send([...statements, COMMIT], deadline);
      return;
    }
    const next = await startAndHold(holder, statements, deadline);
    if (next?.jobs.length) this.successor = new PostgresClaim(holder, next, this.claimStart);
  }
}
