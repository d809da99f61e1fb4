import type { Deadline } from '../../internal/deadline.js';
import { UsageError } from '../../internal/usage-error.js';
import { TargetFailureError } from '../../store/errors.js';
import type { Work } from '../../store/key-store.js';
import { registerGuard, type UseStatements } from '../../store/tx-lookup.js';
import { classify, isEcho } from './classify.js';
import { controlIn } from './control-statements.js';
import type { Driver, QueryConfig, QueryResult, Reply, Session, Statement } from './driver.js';

/** The open transaction, as a target gets it. */
export interface PostgresTx {
  /** Takes what `query` of a `pg` client takes. */
  // biome-ignore lint/suspicious/noExplicitAny: as in pg, rows are untyped until the caller names a type
  query<Row = any>(query: string | QueryConfig, values?: readonly unknown[]): Promise<QueryResult<Row>>;
  query<Stream extends { submit(connection: never): void }>(stream: Stream): Stream;
}

/** A connection that takes the queries of `pg`. */
export interface Queryable extends Pick<Session, 'batch'>, Pick<Driver, 'takesBinary'> {
  /** Gives a promise, or for a cursor or stream that object itself, as `pg` does. */
  query(config: string | QueryConfig, values?: readonly unknown[]): unknown;
}

type Callback = (error: unknown, result?: unknown) => void;

/**
 * Runs a target's work so that it cannot end the transaction, hide a failure in it or outlive it.
 * Resolves only if everything that the work wrote is there and ready to commit.
 */
export async function runGuarded(
  session: Queryable,
  work: Work<PostgresTx>,
  deadline: Deadline,
): Promise<string | undefined> {
  const guard = new Guard(session, deadline);
  const tx = new Tx(guard.query as PostgresTx['query']);
  registerGuard(tx, guard);
  let result: string | undefined;
  try {
    result = await deadline.race(work(tx, deadline));
  } catch (error) {
    throw guard.blame(error);
  } finally {
    guard.isOpen = false;
  }
  guard.checkFinished();
  return result;
}

/** `pg`, Knex and postgres.js read the password of what they take for settings, and would then open a pool of their own. */
class Tx implements PostgresTx {
  constructor(readonly query: PostgresTx['query']) {}

  get password(): never {
    throw new UsageError(
      'tx is an open transaction, not connection settings. An ORM made from it would write through a connection of ' +
        'its own, apart from the idempotency key. Use the store for your ORM: prismaStore, drizzleStore, ' +
        'kyselyStore, knexStore, typeormStore or postgresJsStore (docs/orms.md).',
    );
  }
}

class Guard {
  isOpen = true;
  queryCount = 0;

  /** The first failed query that no ROLLBACK TO SAVEPOINT has undone. */
  private failure: { error: unknown } | undefined;
  /** Why the transaction can no longer commit, whatever the target does next. */
  private misuse: UsageError | undefined;
  private openBegins = 0;
  private pendingQueries = 0;
  private lastQuery: Promise<unknown> = Promise.resolve();

  constructor(
    private readonly session: Queryable,
    private readonly deadline: Deadline,
  ) {}

  readonly query = (config: string | QueryConfig, ...rest: unknown[]): unknown => {
    const text = typeof config === 'string' ? config : (config?.text ?? '');
    if (typeof config === 'object' && config && 'submit' in config) {
      this.checkUsable();
      if (controlIn(text)) throw this.refuse('A cursor or stream on tx cannot control the transaction');
      this.queryCount++;
      return this.session.query(config);
    }
    const result = this.enqueue(() => this.execute(text, config, rest.find(Array.isArray)));
    const callback = rest.find((argument) => typeof argument === 'function') as Callback | undefined;
    if (!callback) return result;
    return void result.then((value) => callback(null, value), callback).catch((error) => this.fail(error));
  };

  withStatements<T>(use: UseStatements<T>): Promise<T> {
    return this.enqueue(() => use(this.batch, this.session.takesBinary ?? false));
  }

  /** Only from within `enqueue`. */
  readonly batch = async (statements: readonly Statement[]): Promise<Reply[]> => {
    this.checkUsable();
    if (statements[0]?.text.startsWith('ROLLBACK TO ')) this.failure = undefined;
    try {
      return await this.session.batch(statements);
    } catch (error) {
      this.fail(error);
      throw error;
    }
  };

  /** The error to report for work that threw. A query's failure explains more than what the target made of it. */
  blame(error: unknown): unknown {
    return (isEcho(error) ? undefined : classify(error)) ?? classify(this.failure?.error) ?? classify(error) ?? error;
  }

  checkFinished(): void {
    if (this.failure) throw classify(this.failure.error) ?? this.failure.error;
    if (this.misuse) throw new TargetFailureError('The target spoiled its transaction', { cause: this.misuse });
    if (this.pendingQueries > 0 || this.openBegins > 0) {
      throw new UsageError('The target returned while it was still using tx. Await every query and transaction.');
    }
  }

  /** Queries run one after another, as on a `pg` client, and each is checked when its turn comes. */
  enqueue<T>(query: () => Promise<T>): Promise<T> {
    const run = async (): Promise<T> => {
      try {
        return await query();
      } finally {
        this.pendingQueries--;
      }
    };
    this.queryCount++;
    const result = this.pendingQueries++ === 0 ? run() : this.lastQuery.then(run);
    // This handler also keeps a query that nobody awaits from ending the process.
    this.lastQuery = result.catch(() => {});
    return result;
  }

  /** An ORM's transaction helper joins the open transaction: its BEGIN and COMMIT never reach the server. */
  private async execute(text: string, config: string | QueryConfig, values: unknown[] | undefined): Promise<unknown> {
    const control = controlIn(text);
    if (control === 'rollback') {
      // It resolves even on a dead transaction, so that the helper goes on to throw the error that caused it.
      this.refuse('The target sent ROLLBACK through tx, which fails the whole batch. Use a savepoint to undo a part.');
      return skipped(control);
    }
    this.checkUsable();
    if (control === 'forbidden') {
      throw this.refuse(
        'tx is already in a READ COMMITTED transaction. It takes BEGIN and COMMIT only as queries of their own, ' +
          'and no other isolation level or two-phase commit.',
      );
    }
    if (control === 'begin' || control === 'commit') {
      this.openBegins = Math.max(0, this.openBegins + (control === 'begin' ? 1 : -1));
      return skipped(control);
    }
    try {
      const result = await this.session.query(config, values);
      if (control === 'rollback_to') this.failure = undefined;
      return result;
    } catch (error) {
      this.fail(error);
      throw error;
    }
  }

  private checkUsable(): void {
    if (this.deadline.reason) throw this.deadline.reason;
    if (!this.isOpen) throw new UsageError('tx was used after its transaction had ended. Await every query.');
    if (this.misuse) throw this.misuse;
  }

  private fail(error: unknown): void {
    this.failure ??= { error };
  }

  private refuse(message: string): UsageError {
    this.misuse ??= new UsageError(message);
    return this.misuse;
  }
}

function skipped(control: string): QueryResult<never> {
  return { command: control.toUpperCase(), rows: [], rowCount: null, fields: [] };
}
