import type { Deadline } from '../../internal/deadline.js';
import { UsageError } from '../../internal/usage-error.js';
import { sqlStateOf } from '../../store/error-facts.js';
import type { Work } from '../../store/key-store.js';
import { classify, lostConnection, spoilsConnection } from '../driver/classify.js';
import type { Driver, Reply, Session, Statement } from '../driver/driver.js';
import { hiddenFailure } from '../driver/guard.js';

/** The level is named whatever the database's default is, since each statement must see what others have committed meanwhile. */
export const BEGIN: Statement = { text: 'BEGIN ISOLATION LEVEL READ COMMITTED', isHot: true };
export const COMMIT: Statement = { text: 'COMMIT', isHot: true };
export const ROLLBACK: Statement = { text: 'ROLLBACK' };

/**
 * A checked-out connection. Every wait on it ends with its deadline, every error comes out classified, and it never
 * goes back to the pool with a statement running, or with a transaction that PostgreSQL is not already rolling back.
 */
export class Connection<Tx = unknown> {
  private session!: Session<Tx>;
  private lost: Error | undefined;
  private isInTransaction = false;
  private isClosed = false;
  /** The deadline of the current wait, which a lost connection cuts short. */
  private waiting: Deadline | undefined;

  static async open<Tx>(driver: Driver<Tx>, deadline: Deadline): Promise<Connection<Tx>> {
    deadline.check();
    const connection = new Connection<Tx>();
    try {
      connection.session = await driver.connect(deadline, (error) => connection.lose(lostConnection(error)));
    } catch (error) {
      throw error instanceof UsageError ? error : (classify(error) ?? lostConnection(error));
    }
    return connection;
  }

  get isUsable(): boolean {
    return !this.lost && !this.isClosed;
  }

  get isBatchAtomic(): boolean {
    return !this.isInTransaction && this.session.isBatchAtomic?.() === true;
  }

  /** Throws if nothing more can be sent in time. */
  check(deadline: Deadline): void {
    deadline.check();
    if (this.lost) throw this.lost;
  }

  /** Sends the statements in one round trip. If they start with BEGIN, a transaction that is still open is rolled back first. */
  async send(statements: readonly Statement[], deadline: Deadline): Promise<Reply[]> {
    this.check(deadline);
    const cleanUp = this.isInTransaction && statements[0] === BEGIN;
    const endsWithCommit = statements.at(-1) === COMMIT;
    this.isInTransaction ||= statements[0] === BEGIN;

    let replies: Reply[];
    try {
      replies = await this.wait(deadline, (limit) =>
        limit.race(this.session.batch(cleanUp ? [ROLLBACK, ...statements] : statements)),
      );
    } catch (error) {
      const classified = classify(error) ?? lostConnection(error);
      if (spoilsConnection(error)) this.lose(classified);
      throw classified;
    }
    if (endsWithCommit) this.isInTransaction = false;
    if (endsWithCommit && replies.at(-1)?.command === 'ROLLBACK') throw hiddenFailure();
    return cleanUp ? replies.slice(1) : replies;
  }

  /** Runs a target's work in the open transaction. */
  async run(work: Work<Tx>, deadline: Deadline): Promise<string | undefined> {
    this.check(deadline);
    try {
      return await this.wait(deadline, (limit) => this.session.run(work, limit));
    } catch (error) {
      if (sqlStateOf(error) && spoilsConnection(error)) this.lose(error as Error);
      throw error;
    }
  }

  /** Gives the connection back to its pool, after rolling back a transaction that is still open. */
  async close(deadline: Deadline): Promise<void> {
    if (this.isInTransaction && this.isUsable) {
      try {
        await this.send([ROLLBACK], deadline);
      } catch (error) {
        this.lose(error as Error);
      }
    }
    this.release(false);
  }

  private async wait<T>(deadline: Deadline, start: (limit: Deadline) => Promise<T>): Promise<T> {
    const limit = deadline.child();
    this.waiting = limit;
    try {
      return await start(limit);
    } finally {
      this.waiting = undefined;
      limit.dispose();
      if (limit.reason) this.lose(limit.reason);
    }
  }

  /** Ends the current wait and closes the connection, since nobody knows what state it is in. */
  private lose(reason: Error): void {
    this.lost ??= reason;
    this.waiting?.abort(reason);
    if (this.session) this.release(true);
  }

  private release(discard: boolean): void {
    if (this.isClosed) return;
    this.isClosed = true;
    this.session.release(discard);
  }
}
