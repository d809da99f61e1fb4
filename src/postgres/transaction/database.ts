import type { Deadline } from '../../internal/deadline.js';
import { UsageError } from '../../internal/usage-error.js';
import { sqlStateOf } from '../../store/error-facts.js';
import { TargetFailureError } from '../../store/errors.js';
import type { Driver, Parameter, Reply, Statement, TextRow } from '../driver/driver.js';
import { quote } from '../identifier.js';
import { OTHER_ISOLATION } from '../sql/codes.js';
import { BEGIN, COMMIT, Connection } from './connection.js';

/** The connection that a request has checked out, and the time that it has for its transaction. */
export interface Checkout<Tx> {
  readonly db: Database<Tx>;
  readonly connection: Connection<Tx>;
  readonly deadline: Deadline;
}

/** The store's way to its database: a driver, and the schema that holds the store's tables and functions. */
export class Database<Tx = unknown> {
  /** The schema's name, quoted for SQL. */
  readonly schema: string;
  /** This is set once a target has left a setting that was in the store's way. after-work.ts explains it. */
  restoresSettings = false;
  /** This is set once a transaction without BEGIN has got another isolation level than READ COMMITTED. */
  private needsBegin = false;

  constructor(
    readonly driver: Driver<Tx>,
    private readonly schemaName: string,
  ) {
    this.schema = quote(schemaName);
  }

  /** Checks out a connection for as long as `work` runs. */
  async use<T>(deadline: Deadline, work: (connection: Connection<Tx>) => Promise<T>): Promise<T> {
    const connection = await Connection.open(this.driver, deadline);
    try {
      return await work(connection);
    } catch (error) {
      throw this.explain(error);
    } finally {
      const rollingBack = connection.close(deadline);
      if (rollingBack) await rollingBack;
    }
  }

  /** Forgetting to migrate is the usual first mistake, and the SQLSTATE of a missing schema or function would not say so. */
  private explain(error: unknown): unknown {
    const { cause } = (error ?? {}) as { cause?: Error };
    const isMissing = /^(3F000|42883)$/.test(sqlStateOf(error) ?? '');
    if (!isMissing || !cause?.message?.includes(this.schemaName)) return error;
    const hint = new UsageError(`The schema ${this.schema} is missing or out of date. Call store.migrate() first.`, {
      cause,
    });
    return new TargetFailureError('The store is not migrated', { cause: hint });
  }

  /** A statement cannot set its own timeout, so this one goes first in a transaction. */
  limitTime(timeoutMs: number): Statement {
    return { text: `SELECT ${this.schema}.limit_time($1::text)`, values: [String(timeoutMs)], isHot: true };
  }

  /**
   * Adds the driver's `callBeforeWork` to a SELECT whose first parameter is the time limit. A statement of its own would cost
   * an ORM a round trip.
   */
  beforeWork(statement: Statement): Statement {
    const name = this.driver.callBeforeWork;
    if (!name) return statement;
    return { ...statement, text: `${statement.text}, ${this.schema}.${name}($1::text::integer)` };
  }

  /**
   * Runs the statements as one transaction in one round trip. BEGIN and COMMIT are a few percent of the cost of a small
   * write, so they are left out where they change nothing. The first statement must therefore limit the time and refuse any
   * level but READ COMMITTED, as `limit_time` does.
   */
  async sendAndCommit(connection: Connection, statements: readonly Statement[], deadline: Deadline): Promise<Reply[]> {
    if (!this.needsBegin && connection.isBatchAtomic) {
      try {
        return await connection.send(statements, deadline);
      } catch (error) {
        if (sqlStateOf(error) !== OTHER_ISOLATION) throw error;
        this.needsBegin = true;
      }
    }
    return (await connection.send([BEGIN, ...statements, COMMIT], deadline)).slice(1, -1);
  }

  /** Runs the statements as one transaction within the deadline, and gives the rows of each. */
  async transactOn(
    connection: Connection,
    deadline: Deadline,
    ...statements: Statement[]
  ): Promise<(readonly TextRow[])[]> {
    const replies = await this.sendAndCommit(
      connection,
      [this.limitTime(deadline.remainingMs), ...statements],
      deadline,
    );
    return replies.slice(1).map((reply) => reply.rows);
  }

  transact(deadline: Deadline, ...statements: Statement[]): Promise<(readonly TextRow[])[]> {
    return this.use(deadline, (connection) => this.transactOn(connection, deadline, ...statements));
  }

  async rows(deadline: Deadline, text: string, values: readonly Parameter[]): Promise<readonly TextRow[]> {
    return (await this.transact(deadline, { text, values }))[0] ?? [];
  }
}
