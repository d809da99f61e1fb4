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
  /** Cuts the current wait short. */
  private interrupt: ((reason: Error) => void) | undefined;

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
    const stopListening = deadline.onAbort(this.lose);
    try {
      replies = await new Promise((resolve, reject) => {
        this.interrupt = reject;
        this.session.batch(cleanUp ? [ROLLBACK, ...statements] : statements).then(resolve, reject);
      });
    } catch (error) {
      const classified = classify(error) ?? lostConnection(error);
      if (spoilsConnection(error)) this.lose(classified);
      throw classified;
    } finally {
      this.interrupt = undefined;
      stopListening();
    }
    if (endsWithCommit) this.isInTransaction = false;
    if (endsWithCommit && replies.at(-1)?.command === 'ROLLBACK') throw hiddenFailure();
    return cleanUp ? replies.slice(1) : replies;
  }

  /** Runs a target's work in the open transaction. */
  async run(work: Work<Tx>, deadline: Deadline, { hasKey = false } = {}): Promise<string | undefined> {
    this.check(deadline);
    // The work has a deadline of its own, so that it also learns when the connection is lost.
    const limit = deadline.child();
    const abort = (reason: Error): void => limit.abort(reason);
    this.interrupt = abort;
    try {
      return await this.session.run(work, limit, hasKey);
    } catch (error) {
      if (sqlStateOf(error) && spoilsConnection(error)) this.lose(error as Error);
      throw error;
    } finally {
      this.interrupt = undefined;
      limit.dispose();
      if (limit.reason) this.lose(limit.reason);
    }
  }

  /** Gives the connection back to its pool, after rolling back a transaction that is still open. */
  close(deadline: Deadline): Promise<void> | undefined {
    if (!this.isInTransaction || !this.isUsable) return void this.release(false);
    return this.send([ROLLBACK], deadline).then(() => this.release(false), this.lose);
  }

  /** Ends the current wait and closes the connection, since nobody knows what state it is in. */
  private readonly lose = (reason: Error): void => {
    this.lost ??= reason;
    this.interrupt?.(reason);
    if (this.session) this.release(true);
  };

  private release(discard: boolean): void {
    if (this.isClosed) return;
    this.isClosed = true;
    this.session.release(discard);
  }
}
