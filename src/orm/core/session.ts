// A session of an ORM's store. The store's BEGIN, COMMIT and ROLLBACK are not sent as they are: they start and end a
// transaction of the ORM, which also takes a connection from its pool and gives it back.
import { setTimeout as sleep } from 'node:timers/promises';
import type { Deadline } from '../../internal/deadline.js';
import type { Reply, Session, Statement } from '../../postgres/driver/driver.js';
import { spoiledBy } from '../../postgres/driver/guard.js';
import { BEGIN, COMMIT, ROLLBACK } from '../../postgres/transaction/connection.js';
import type { Work } from '../../store/key-store.js';
import { checkTransaction, type Hidden, needsCheck } from './check-transaction.js';
import { OrmTransaction, type Transact } from './transaction.js';

const NO_ROWS: Reply = { command: '', rows: [] };

/** Resolves once no other promise can go on without I/O or a timer. */
const afterPromises = (): Promise<void> => new Promise((resolve) => process.nextTick(resolve));

const isControl = ({ text }: Statement): boolean =>
  text === BEGIN.text || text === COMMIT.text || text === ROLLBACK.text;

export class OrmSession<Tx> implements Session<Tx> {
  private current: OrmTransaction<Tx> | undefined;
  /** Unlike `current`, this stays while its transaction commits or rolls back. */
  private latest: OrmTransaction<Tx> | undefined;
  private isReleased = false;

  /** PostgreSQL ends a statement after this time. */
  private readonly statementLimitMs: number;

  constructor(
    private readonly transact: Transact<Tx>,
    private readonly hidden: Hidden | undefined,
    private readonly deadline: Deadline,
  ) {
    this.statementLimitMs = deadline.remainingMs;
  }

  async batch(statements: readonly Statement[]): Promise<Reply[]> {
    await this.current?.guard.drain();
    const replies: Reply[] = [];
    while (replies.length < statements.length) {
      if (this.isReleased) throw new Error('The session was released');
      const rest = statements.slice(replies.length);
      const controlAt = rest.findIndex(isControl);
      if (controlAt === 0) replies.push(await this.control(rest[0] as Statement));
      else replies.push(...(await this.send(controlAt < 0 ? rest : rest.slice(0, controlAt))));
    }
    return replies;
  }

  async run(work: Work<Tx>, deadline: Deadline, hasKey: boolean): Promise<string | undefined> {
    const transaction = this.current as OrmTransaction<Tx>;
    const { guard } = transaction;
    // An ORM wraps or rewrites the error of a refused query, so the guard's own is reported in its place.
    const explained: Work<Tx> = (...args) =>
      work(...args).catch((error) => Promise.reject(guard.misuse ? spoiledBy(guard.misuse) : error));
    const outcome = await guard.call(explained, transaction, deadline);
    if (deadline.reason) throw deadline.reason;
    // A query that the target has started but not awaited may still be on its way through the ORM. Either wait lets it reach
    // the guard, which refuses it and so fails the batch.
    const { hidden } = this;
    if (hidden && needsCheck(hidden, guard, outcome, hasKey))
      await deadline.race(checkTransaction(hidden, transaction, outcome));
    else await afterPromises();
    return guard.conclude(outcome);
  }

  /** The connection is the ORM's, so even with `discard` this only rolls back, as soon as the running query is over. */
  release(discard: boolean): void {
    this.isReleased = true;
    const rolledBack = this.takeCurrent()?.rollBack();
    if (!discard) return;
    const limit = sleep(this.statementLimitMs, undefined, { ref: false });
    // PostgreSQL has ended any query by then, but a stream that the target has left open would block the ROLLBACK for good.
    if (this.latest?.guard.hasAdmitted) void limit.then(this.latest.disconnect);
    if (rolledBack && this.deadline.reason) this.deadline.cleanUp = Promise.race([rolledBack, limit]);
  }

  private async control({ text }: Statement): Promise<Reply> {
    if (text === COMMIT.text) await this.takeCurrent()?.commit();
    else if (text === ROLLBACK.text) await this.takeCurrent()?.rollBack();
    else {
      this.current = this.latest = await OrmTransaction.begin(this.transact);
      // The deadline may have ended while the ORM waited for a connection.
      if (this.isReleased) this.release(true);
    }
    return NO_ROWS;
  }

  /** Statements outside a transaction get one of their own, since an ORM might otherwise send them to a read replica. */
  private async send(statements: readonly Statement[]): Promise<Reply[]> {
    if (this.current) return this.current.send(statements);
    try {
      return (await this.batch([BEGIN, ...statements, COMMIT])).slice(1, -1);
    } finally {
      await this.takeCurrent()?.rollBack();
    }
  }

  private takeCurrent(): OrmTransaction<Tx> | undefined {
    const { current } = this;
    this.current = undefined;
    return current;
  }
}
