// Every query of a TypeORM transaction goes to the connection of its query runner. The store replaces that connection with
// a guarded stand-in.
import { UsageError } from '../internal/usage-error.js';
import { type Guard, spoiledBy } from '../postgres/driver/guard.js';
import type { PostgresStore } from '../postgres/store.js';
import { type OrmClient, SharedConnection } from './core/shared-connection.js';
import { type OrmStoreOptions, ormStore } from './core/store.js';
import type { Body } from './core/transaction.js';

export type { OrmStoreOptions };

/** This is a `DataSource` of the type `postgres`. `Manager` is TypeORM's `EntityManager`. */
export interface DataSourceLike<Manager> {
  readonly options: { readonly type: string; readonly poolSize?: number; readonly extra?: { readonly max?: number } };
  readonly subscribers: readonly object[];
  createQueryRunner(): { readonly manager: Manager };
}

interface QueryRunner<Manager> {
  readonly manager: Manager;
  readonly transactionDepth: number;
  databaseConnection: object;
  connect(): Promise<OrmClient>;
  startTransaction(isolationLevel: 'READ COMMITTED'): Promise<void>;
  commitTransaction(): Promise<void>;
  rollbackTransaction(): Promise<void>;
  release(): Promise<void>;
}

const LEFT_OPEN = 'The target started a nested transaction on tx and did not end it';

/** Creates the PostgreSQL store on your `DataSource`. Your target's `tx` is then the `EntityManager` of a transaction. */
export function typeormStore<Manager>(
  dataSource: DataSourceLike<Manager>,
  options: OrmStoreOptions = {},
): PostgresStore<Manager> {
  if (typeof dataSource?.createQueryRunner !== 'function' || dataSource.options?.type !== 'postgres') {
    throw new TypeError('typeormStore: the first argument must be a DataSource of the type postgres');
  }
  return ormStore('typeormStore', options, {
    source: dataSource,
    poolSize: dataSource.options.extra?.max ?? dataSource.options.poolSize,
    transact: (guard, body) => transact(dataSource, guard, body),
  });
}

async function transact<Manager>(
  dataSource: DataSourceLike<Manager>,
  guard: Guard,
  body: Body<Manager>,
): Promise<void> {
  const runner = dataSource.createQueryRunner() as QueryRunner<Manager>;
  const connection = new SharedConnection(await runner.connect(), guard);

  // A subscriber to commits may run queries of its own, which cannot be told from those of the target.
  let isCommitting = false;
  runner.databaseConnection = connection.standIn(() => isCommitting && dataSource.subscribers.some(followsCommits));

  // A target or `dataSource.destroy()` may call this too, and TypeORM would leave the transaction open in the pool.
  const release = runner.release.bind(runner);
  const closeAndRelease = (): Promise<void> => connection.close().then(release);
  const releaseEarly = (): Promise<void> => {
    guard.lose(new Error('The query runner was released'));
    return closeAndRelease();
  };
  runner.release = releaseEarly;

  try {
    await runner.startTransaction('READ COMMITTED');
    await connection.run(body, runner.manager);
    if (runner.transactionDepth > 1) throw spoiledBy(new UsageError(LEFT_OPEN));
    isCommitting = true;
    await runner.commitTransaction();
  } catch (error) {
    await runner.rollbackTransaction().catch(() => {});
    throw error;
  } finally {
    isCommitting = false;
    await closeAndRelease();
  }
}

function followsCommits(subscriber: object): boolean {
  return 'beforeTransactionCommit' in subscriber || 'afterTransactionCommit' in subscriber;
}
