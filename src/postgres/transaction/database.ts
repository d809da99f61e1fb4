import type { Deadline } from '../../internal/deadline.js';
import { UsageError } from '../../internal/usage-error.js';
import { TargetFailureError } from '../../store/errors.js';
import type { InlineInsert } from '../../store/target.js';
import { sqlStateOf } from '../drivers/classify.js';
import type { Driver, Parameter, Statement, TextRow } from '../drivers/driver.js';
import { BEGIN, COMMIT, Connection } from './connection.js';

/** A driver and the quoted name of the store's schema. */
export class Database {
  constructor(
    readonly driver: Driver,
    readonly schema: string,
  ) {}

  async use<T>(deadline: Deadline, work: (connection: Connection) => Promise<T>): Promise<T> {
    const connection = await Connection.open(this.driver, deadline);
    try {
      return await work(connection);
    } catch (error) {
      throw this.explain(error);
    } finally {
      await connection.close(deadline);
    }
  }

  /** Forgetting to migrate is the usual first mistake, and SQLSTATE 3F000 alone would not say so. */
  private explain(error: unknown): unknown {
    const { cause } = (error ?? {}) as { cause?: Error };
    if (sqlStateOf(error) !== '3F000' || !cause?.message?.includes(this.schema)) return error;
    const hint = new UsageError(`The schema ${this.schema} does not exist. Call store.migrate() first.`, { cause });
    return new TargetFailureError('The store is not migrated', { cause: hint });
  }

  /** A statement cannot set its own timeout, so this one goes first in every transaction. */
  limitTime(timeoutMs: number): Statement {
    return { text: `SELECT ${this.schema}.limit_time($1)`, values: [String(timeoutMs)], isHot: true };
  }

  /** Runs the statements as one transaction in one round trip, and gives the rows of each. */
  async transactOn(
    connection: Connection,
    deadline: Deadline,
    ...statements: Statement[]
  ): Promise<(readonly TextRow[])[]> {
    const replies = await connection.send(
      [BEGIN, this.limitTime(deadline.remainingMs), ...statements, COMMIT],
      deadline,
    );
    return replies.slice(2, -1).map((reply) => reply.rows);
  }

  transact(deadline: Deadline, ...statements: Statement[]): Promise<(readonly TextRow[])[]> {
    return this.use(deadline, (connection) => this.transactOn(connection, deadline, ...statements));
  }

  async rows(deadline: Deadline, text: string, values: readonly Parameter[]): Promise<readonly TextRow[]> {
    return (await this.transact(deadline, { text, values }))[0] ?? [];
  }
}

/** Makes a shared transaction give up soon, so that one blocked or slow member cannot hold up the others. */
export function impatience(ms: number): Statement {
  return {
    text: `SELECT set_config('statement_timeout', '${ms}', true), set_config('lock_timeout', '${ms}', true)`,
    isHot: true,
  };
}

/** Inserts each `record` of `source`, which is a FROM clause over the parameter `$1`. */
export function insertRecords(insert: InlineInsert, source: string, input: Parameter, principal: Parameter): Statement {
  const { table, jsonColumn, principalColumn } = insert;
  return principalColumn
    ? {
        text: `INSERT INTO ${table} (${jsonColumn}, ${principalColumn}) SELECT record, $2 FROM ${source}`,
        values: [input, principal],
      }
    : { text: `INSERT INTO ${table} (${jsonColumn}) SELECT record FROM ${source}`, values: [input] };
}

export const JSON_RECORDS = 'jsonb_array_elements($1::text::jsonb) AS record';
