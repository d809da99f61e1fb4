// Every query of a Kysely transaction goes to the connection that its executor provides. The store replaces that
// connection with a guarded stand-in.
import type { CompiledQuery, DatabaseConnection, Kysely, KyselyPlugin, RawNode, Transaction } from 'kysely';
import type { Guard } from '../postgres/driver/guard.js';
import type { PgClient, PgPool, PgPoolInternals } from '../postgres/driver/pg-client.js';
import type { PostgresStore } from '../postgres/store.js';
import { type OrmClient, SharedConnection } from './core/shared-connection.js';
import { type OrmStoreOptions, ormStore } from './core/store.js';
import type { Body } from './core/transaction.js';

export type { OrmStoreOptions };

/** These are the options of `kyselyStore`. */
export interface KyselyStoreOptions extends OrmStoreOptions {
  /** Pass the `pg` pool that you gave Kysely's `PostgresDialect`. */
  readonly pool: PgPool;
}

interface Executor {
  provideConnection<T>(use: (connection: DatabaseConnection) => Promise<T>, ...rest: unknown[]): Promise<T>;
}

/** Adding a plugin is the way to get a copy of a Kysely instance that has an executor of its own. */
const DO_NOTHING: KyselyPlugin = { transformQuery: ({ node }) => node, transformResult: async ({ result }) => result };

/** Creates the PostgreSQL store on your Kysely instance. Your target's `tx` is then Kysely's own `Transaction`. */
export function kyselyStore<Db>(db: Kysely<Db>, options: KyselyStoreOptions): PostgresStore<Transaction<Db>> {
  if (typeof db?.selectFrom !== 'function' || db.isTransaction) {
    throw new TypeError('kyselyStore: the first argument must be a Kysely instance, and not a transaction');
  }
  if (options?.pool === undefined) {
    throw new TypeError(
      'kyselyStore: the option "pool" is required, and must be the pg Pool that Kysely was given. Without it, a ' +
        'connection that dies in a transaction would end the process.',
    );
  }
  // Finding a client takes a round trip, so the answer is kept for as long as Kysely keeps the connection.
  const clients = new WeakMap<DatabaseConnection, OrmClient>();

  function transact(guard: Guard, body: Body<Transaction<Db>>): Promise<void> {
    const copy = db.withPlugin(DO_NOTHING);
    const executor = (copy as unknown as { getExecutor(): Executor }).getExecutor();
    return executor.provideConnection(async (own) => {
      if (!clients.has(own)) clients.set(own, (await findClient(own, options.pool)) ?? asClient(own));
      const connection = new SharedConnection(clients.get(own) as OrmClient, guard);
      const provideStandIn: Executor['provideConnection'] = (use) => use(standIn(own, connection, guard));
      executor.provideConnection = provideStandIn;
      try {
        await copy.transaction().execute((trx) => connection.run(body, trx));
      } finally {
        await connection.close();
      }
    });
  }
  return ormStore('kyselyStore', options, { source: db, transact });
}

function standIn(own: DatabaseConnection, connection: SharedConnection, guard: Guard): DatabaseConnection {
  const guarded: Record<string | symbol, unknown> = {
    executeQuery: (...args: Parameters<DatabaseConnection['executeQuery']>) =>
      connection.execute(args[0].sql, () => own.executeQuery(...args)),
    streamQuery(...args: Parameters<DatabaseConnection['streamQuery']>) {
      guard.admit(args[0].sql);
      return own.streamQuery(...args);
    },
  };
  // Kysely's connection has private fields, so its other methods must be called on the connection itself.
  return new Proxy(own, { get: (_, name) => guarded[name] ?? Reflect.get(own, name)?.bind?.(own) });
}

/**
 * Kysely hides the `pg` client of a connection, but hands it a query's `sql` as it is. So this sends a custom query of `pg`
 * in place of SQL. That query is shown the client's socket, by which the client can be found in the pool.
 */
function findClient(own: DatabaseConnection, pool: PgPool): Promise<PgClient | undefined> {
  return new Promise((resolve) => {
    if (own.constructor?.name !== 'PostgresConnection') return resolve(undefined);
    let found: PgClient | undefined;
    const probe = {
      submit(wire: PgClient['connection'] & { sync(): void }): void {
        found = (pool as PgPoolInternals)._clients?.find((client) => client.connection === wire);
        wire.sync();
      },
      handleReadyForQuery: () => resolve(found),
      handleError: () => resolve(undefined),
    };
    // The method of the prototype does not write to Kysely's log.
    const { executeQuery } = Object.getPrototypeOf(own) as DatabaseConnection;
    executeQuery.call(own, compiled(probe as never, [])).catch(probe.handleError);
  });
}

/** Where the client cannot be found, as under a wrapper around the dialect, the store's statements go through Kysely. */
function asClient(own: DatabaseConnection): OrmClient {
  return { query: (sql, values) => own.executeQuery(compiled(sql as string, values as unknown[])) };
}

function compiled(sql: string, parameters: unknown[]): CompiledQuery {
  const query: RawNode = { kind: 'RawNode', sqlFragments: [sql], parameters: [] };
  return { sql, parameters, query, queryId: { queryId: 'etl-contract' } };
}
