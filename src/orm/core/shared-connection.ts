// Drizzle, Kysely, Knex and TypeORM run on a `pg` client that the store can reach. The ORM is given a stand-in for that
// client, so every query of a target passes the guard, however the ORM has made it. The store sends its own statements on
// the client itself, as `postgresStore` does. The ORM's BEGIN is held back, and goes out in one round trip with the first of them.
import { controlIn } from '../../postgres/driver/control-statements.js';
import type { Reply, Statement } from '../../postgres/driver/driver.js';
import { type Guard, hiddenFailure } from '../../postgres/driver/guard.js';
import { sendBatch } from '../../postgres/driver/pg-batch.js';
import type { PgClient } from '../../postgres/driver/pg-client.js';
import { guardedQuery, type Queryable, type QueryResult, resultOfSkipped } from '../../postgres/driver/postgres-tx.js';
import { BEGIN, COMMIT, ROLLBACK } from '../../postgres/transaction/connection.js';
import type { RunStatements } from '../../store/tx-lookup.js';
import { ANY_STATEMENT } from './check-transaction.js';
import { oneByOne } from './one-by-one.js';
import type { Body } from './transaction.js';

/** What is used of a client. Only `query` is there if the ORM runs on something else that has the interface of `pg`. */
export type OrmClient = Queryable & Partial<Omit<PgClient, 'query'>>;

/** What the ORM is doing, which decides whether a query is its own or the target's. */
type Stage = 'starting' | 'working' | 'committing' | 'rolling_back' | 'over';

export class SharedConnection {
  private stage: Stage = 'starting';
  private isBeginHeld = false;
  private readonly sendNow: RunStatements;

  /** `isInTransaction` is true at first if the ORM has sent its BEGIN before the store could reach the client. */
  constructor(
    private readonly client: OrmClient,
    private readonly guard: Guard,
    private isInTransaction = false,
  ) {
    // pg-native has no `connection` that a batch could be written to.
    this.sendNow = client.connection
      ? (statements) => sendBatch(client as PgClient, statements)
      : oneByOne(async (text, values) => ((await client.query(text, values)) as QueryResult<object>).rows);
    client.on?.('error', guard.lose);
  }

  /** Makes the stand-in for the client. While `isUnguarded` gives true, the ORM may send queries of its own. */
  standIn(isUnguarded?: () => boolean): object {
    const query = guardedQuery(this.client, this.guard, (sql, forward) => this.execute(sql, forward, isUnguarded?.()));
    return new Proxy(this.client, { get: (client, name) => (name === 'query' ? query : Reflect.get(client, name)) });
  }

  /** Takes a query that the ORM wants to send. `forward` sends it as it is. */
  execute(sql: string, forward: () => Promise<unknown>, isUnguarded = false): Promise<unknown> {
    if (this.stage === 'starting') return this.start(sql, forward);
    if (this.stage === 'committing' || this.stage === 'rolling_back') {
      const control = controlIn(sql);
      if (control === 'rollback') return this.close().then(() => resultOfSkipped(control));
      if (control === 'commit' && this.stage === 'committing') return this.commit();
    }
    return isUnguarded ? forward() : this.guard.pass(sql, forward);
  }

  /** Call this in the ORM's transaction, and let the ORM commit or roll back as it settles. */
  async run<Tx>(body: Body<Tx>, tx: Tx): Promise<void> {
    this.isBeginHeld = !this.isInTransaction;
    this.stage = 'working';
    try {
      await body({ tx, send: (statements) => this.send(statements), disconnect: () => this.disconnect() });
      if (this.stage === 'working') this.stage = 'committing';
    } catch (error) {
      if (this.stage === 'working') this.stage = 'rolling_back';
      throw error;
    }
  }

  /** Rolls back what is still open. This must be over before the client goes back to its pool. */
  async close(): Promise<void> {
    this.stage = 'over';
    this.isBeginHeld = false;
    try {
      if (this.isInTransaction) await this.sendNow([ROLLBACK]);
      this.client.off?.('error', this.guard.lose);
    } catch {
      // The transaction may still be open, so nobody else may get this connection.
      this.disconnect();
    }
    this.isInTransaction = false;
  }

  private disconnect(): void {
    if (this.isInTransaction) this.client.connection?.stream.destroy();
  }

  private async start(sql: string, forward: () => Promise<unknown>): Promise<unknown> {
    // TypeORM sets the isolation level in a query of its own, which the store's BEGIN makes needless.
    if (controlIn(sql) === 'begin' || sql === 'SET TRANSACTION ISOLATION LEVEL READ COMMITTED') {
      this.isBeginHeld = !this.isInTransaction;
      return resultOfSkipped('begin');
    }
    // A subscriber of TypeORM may query as soon as it hears that the transaction has begun.
    if (this.isBeginHeld) await this.send([]);
    return forward();
  }

  private async send(statements: readonly Statement[]): Promise<Reply[]> {
    if (!this.isBeginHeld) return this.sendNow(statements);
    this.isBeginHeld = false;
    this.isInTransaction = true;
    return (await this.sendNow([BEGIN, ...statements])).slice(1);
  }

  private async commit(): Promise<unknown> {
    // The guard does not see the errors of a stream. PostgreSQL answers the COMMIT of a failed transaction with ROLLBACK,
    // but only a batch shows that answer. Without one, any other statement fails in such a transaction.
    const replies = await this.send(this.client.connection ? [COMMIT] : [ANY_STATEMENT, COMMIT]);
    this.isInTransaction = false;
    if (replies[0]?.command === 'ROLLBACK') throw hiddenFailure();
    await this.close();
    return resultOfSkipped('commit');
  }
}
