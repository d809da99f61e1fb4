import { setTimeout as sleep } from 'node:timers/promises';
import type { Deadline } from '../internal/deadline.js';
import { UsageError } from '../internal/usage-error.js';
import { classify, isEcho, lostConnection } from '../postgres/driver/classify.js';
import type { Reply, Session, Statement } from '../postgres/driver/driver.js';
import { BEGIN, COMMIT, ROLLBACK } from '../postgres/transaction/connection.js';
import { sqlStateOf } from '../store/error-facts.js';
import { TargetFailureError } from '../store/errors.js';
import type { Work } from '../store/key-store.js';
import { type RunStatements, registerGuard } from '../store/tx-lookup.js';
import type { Transact } from './orm.js';
import { OrmTransaction } from './transaction.js';

const NO_ROWS: Reply = { command: '', rows: [] };

/** Both succeed only in the very transaction that `guard_work` ran in, and only if nothing in that has failed. */
const END_GUARD: Statement = { text: 'CLOSE etl_guard' };
/** Leaves the guard in place, for a transaction that must not commit. */
const TOUCH_GUARD: Statement = { text: 'MOVE 0 IN etl_guard' };

/** The store's statements on an ORM, which does the BEGIN, COMMIT and ROLLBACK itself. */
export class OrmSession<Tx> implements Session<Tx> {
  private current: OrmTransaction<Tx> | undefined;
  private isReleased = false;

  /** PostgreSQL ends a statement after this time. */
  private readonly statementLimitMs: number;

  constructor(
    private readonly transact: Transact<Tx>,
    private readonly deadline: Deadline,
  ) {
    this.statementLimitMs = deadline.remainingMs;
  }

  async batch(statements: readonly Statement[]): Promise<Reply[]> {
    if (this.current?.gate.isBusy) await this.current.gate.drain();
    const replies: Reply[] = [];
    for (const statement of statements) {
      replies.push(await this.execute(statement));
    }
    return replies;
  }

  async run(work: Work<Tx>, deadline: Deadline): Promise<string | undefined> {
    const transaction = this.current as OrmTransaction<Tx>;
    const { tx, gate } = transaction;
    const run: RunStatements = async (statements) => {
      gate.check();
      return transaction.sendAll(statements);
    };
    registerGuard(tx as object, {
      get queryCount() {
        return gate.queryCount;
      },
      withStatements: (use) => gate.passBatch(() => use(run, false)),
    });

    let outcome: { result: string | undefined } | { error: unknown };
    gate.open();
    try {
      outcome = { result: await deadline.race(work(tx, deadline)) };
      if (gate.isBusy) throw new UsageError('The target returned while it was still using tx. Await every query.');
    } catch (error) {
      const known = deadline.reason ?? (isEcho(error) || gate.misuse ? undefined : classify(error));
      if (known) throw known;
      outcome = { error };
    } finally {
      gate.close();
    }

    if (gate.misuse) throw new TargetFailureError('The target spoiled its transaction', { cause: gate.misuse });
    // Only the database can tell whether the target hid a failure, or whether its error came of a lost connection.
    const look = 'error' in outcome ? TOUCH_GUARD : END_GUARD;
    await deadline.race(transaction.send(look)).catch((error) => Promise.reject(explain(error, gate.failure)));
    if ('error' in outcome) throw outcome.error;
    return outcome.result;
  }

  /** No ORM can be made to close its connection, so this rolls back as soon as the connection is free. */
  release(): void {
    this.isReleased = true;
    const rolledBack = this.end()?.rollBack();
    if (!rolledBack || !this.deadline.reason) return;
    const limit = sleep(this.statementLimitMs, undefined, { ref: false });
    this.deadline.cleanUp = Promise.race([rolledBack, limit]);
  }

  private async execute(statement: Statement): Promise<Reply> {
    if (this.isReleased) throw new Error('The session was released');
    if (statement.text === BEGIN.text) await this.begin();
    else if (statement.text === COMMIT.text) await this.end()?.commit();
    else if (statement.text === ROLLBACK.text) await this.end()?.rollBack();
    else return this.current ? this.current.send(statement) : this.executeAlone(statement);
    return NO_ROWS;
  }

  /** Outside a transaction, an ORM might send the statement to a read replica. */
  private async executeAlone(statement: Statement): Promise<Reply> {
    try {
      return (await this.batch([BEGIN, statement, COMMIT]))[1] as Reply;
    } finally {
      await this.end()?.rollBack();
    }
  }

  private async begin(): Promise<void> {
    this.current = await OrmTransaction.begin(this.transact);
    // The deadline ended while the ORM waited for a connection.
    if (this.isReleased) this.release();
  }

  private end(): OrmTransaction<Tx> | undefined {
    const { current } = this;
    this.current = undefined;
    return current;
  }
}

/** Why the guard could not be reached. */
function explain(error: unknown, lastFailure: unknown): Error {
  const isGone = sqlStateOf(error) === '34000';
  if (!isGone && !isEcho(error)) return classify(error) ?? lostConnection(error);
  const cause = new UsageError(
    isGone
      ? 'The target ended the transaction of tx by itself'
      : 'A statement on tx failed, and the target did not pass its error on',
  );
  return classify(lastFailure) ?? new TargetFailureError('The target spoiled its transaction', { cause });
}
