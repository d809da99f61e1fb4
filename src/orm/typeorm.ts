import { UsageError } from '../internal/usage-error.js';
import type { PostgresStore } from '../postgres/store.js';
import { TargetFailureError } from '../store/errors.js';
import type { OrmRow } from './orm.js';
import { type OrmStoreOptions, ormStore } from './store.js';

export type { OrmStoreOptions };

/** A `DataSource` of the type `postgres`. `Manager` is TypeORM's `EntityManager`. */
export interface DataSourceLike<Manager> {
  readonly options: { readonly type: string; readonly poolSize?: number; readonly extra?: { readonly max?: number } };
  readonly subscribers: readonly object[];
  createQueryRunner(): QueryRunnerLike<Manager>;
}

interface QueryRunnerLike<Manager> {
  readonly manager: Manager;
  readonly isTransactionActive: boolean;
  query(text: string, values?: unknown[], useStructuredResult?: boolean): Promise<unknown>;
  startTransaction(isolationLevel?: 'READ COMMITTED'): Promise<void>;
  commitTransaction(): Promise<void>;
  rollbackTransaction(): Promise<void>;
  release(): Promise<void>;
}

const LEFT_OPEN = 'The target started a nested transaction on tx and did not end it';

const ignore = (): void => {};

/** The PostgreSQL store on your `DataSource`. A target's `tx` is the `EntityManager` of a transaction. */
export function typeormStore<Manager>(
  dataSource: DataSourceLike<Manager>,
  options: OrmStoreOptions = {},
): PostgresStore<Manager> {
  if (typeof dataSource?.createQueryRunner !== 'function' || dataSource.options?.type !== 'postgres') {
    throw new TypeError('typeormStore: the first argument must be a DataSource of the type postgres');
  }
  const size = dataSource.options.extra?.max ?? dataSource.options.poolSize;

  return ormStore('typeormStore', options, { owner: dataSource, size }, async (gate, body) => {
    const runner = rollingBackOnRelease(dataSource.createQueryRunner());
    const send = runner.query.bind(runner);
    const query = async (text: string, values: unknown[]): Promise<OrmRow[]> =>
      ((await send(text, values, true)) as { records: OrmRow[] }).records;
    // A subscriber to commits may run queries of its own, which cannot be told from those of the target.
    const isPartOfCommit = (text: string): boolean =>
      gate.ending === 'commit' && (text.startsWith('RELEASE') || dataSource.subscribers.some(followsCommits));
    try {
      await runner.startTransaction('READ COMMITTED');
      runner.query = (text, ...rest) =>
        isPartOfCommit(text) ? send(text, ...rest) : gate.pass(text, () => send(text, ...rest));
      await body({ tx: runner.manager, query });
      await runner.commitTransaction();
      if (runner.isTransactionActive)
        throw new TargetFailureError('Not committed', { cause: new UsageError(LEFT_OPEN) });
    } catch (error) {
      await runner.rollbackTransaction().catch(ignore);
      throw error;
    } finally {
      await runner.release();
    }
  });
}

/** TypeORM would put a connection back into the pool with its transaction open, if a target or a subscriber so left it. */
function rollingBackOnRelease<Runner extends QueryRunnerLike<unknown>>(runner: Runner): Runner {
  const send = runner.query.bind(runner);
  const release = runner.release.bind(runner);
  let isReleased = false;
  runner.query = (...args) => (isReleased ? Promise.reject(new Error('The query runner is released')) : send(...args));
  runner.release = async () => {
    isReleased = true;
    if (runner.isTransactionActive) await send('ROLLBACK').catch(ignore);
    await release();
  };
  return runner;
}

function followsCommits(subscriber: object): boolean {
  return 'beforeTransactionCommit' in subscriber || 'afterTransactionCommit' in subscriber;
}
