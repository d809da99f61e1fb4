// Every query of a Drizzle transaction goes to the `client` of its session. The store replaces that with a guarded one.
import type { Guard } from '../postgres/driver/guard.js';
import type { PgPool } from '../postgres/driver/pg-client.js';
import { type PgliteDatabase, type PgliteTx, sendOnPglite, toPgliteValue } from '../postgres/driver/pglite-driver.js';
import { surviveDeadConnections } from '../postgres/driver/pools.js';
import type { PostgresStore } from '../postgres/store.js';
import { type OrmClient, SharedConnection } from './core/shared-connection.js';
import { type CallbackArgument, type Orm, type OrmStoreOptions, ormStore } from './core/store.js';
import type { Body } from './core/transaction.js';
import { guardScope, type Scope } from './postgres-js/queries.js';
import { endWithCare, sendOnPostgresJs } from './postgres-js/transaction.js';

export type { OrmStoreOptions };

/** This is what `drizzle()` gives for a `pg` pool, for postgres.js or for PGlite. */
export interface DrizzleDatabaseLike {
  transaction(callback: never, config?: never): Promise<unknown>;
}

/** This is the `tx` that your target gets. It is the same as what the callback of `db.transaction` gets. */
export type DrizzleTx<Db extends DrizzleDatabaseLike> = CallbackArgument<Parameters<Db['transaction']>[0]>;

interface Transaction {
  readonly _: { readonly session: { client: unknown } };
}

interface Database {
  readonly $client?: Partial<PgPool> & { readonly begin?: unknown; readonly execProtocol?: unknown };
  transaction(callback: (tx: Transaction) => Promise<void>, config: object): Promise<unknown>;
}

const READ_COMMITTED = { isolationLevel: 'read committed' };

/** Creates the PostgreSQL store on your Drizzle database. Your target's `tx` is then Drizzle's own transaction. */
export function drizzleStore<Db extends DrizzleDatabaseLike>(
  db: Db,
  options: OrmStoreOptions = {},
): PostgresStore<DrizzleTx<Db>> {
  return ormStore('drizzleStore', options, describe(db as unknown as Database)) as PostgresStore<DrizzleTx<Db>>;
}

function describe(db: Database): Orm<Transaction> {
  const source = typeof db?.transaction === 'function' ? db.$client : undefined;
  if (source?.execProtocol) {
    return { source, poolSize: 1, transact: (guard, body) => onPglite(db, guard, body) };
  }
  // On a single `pg` client, all transactions would share one connection and one Drizzle session.
  const poolSize = source?.options?.max;
  if (!source || typeof poolSize !== 'number') {
    throw new TypeError(
      'drizzleStore: the first argument must be what drizzle() gives for a pg Pool, postgres.js or PGlite',
    );
  }
  if (source.begin) {
    return { source, poolSize, hidden: 'errors', transact: (guard, body) => onPostgresJs(db, guard, body) };
  }
  surviveDeadConnections(source as PgPool);
  return { source, poolSize, transact: (guard, body) => onPg(db, guard, body) };
}

function onPg(db: Database, guard: Guard, body: Body<Transaction>): Promise<unknown> {
  return db.transaction((tx) => {
    const { session } = tx._;
    const connection = new SharedConnection(session.client as OrmClient, guard, true);
    session.client = connection.standIn();
    return connection.run(body, tx);
  }, READ_COMMITTED);
}

function onPostgresJs(db: Database, guard: Guard, body: Body<Transaction>): Promise<unknown> {
  return endWithCare(guard, body, (callback) =>
    db.transaction((tx) => {
      const { session } = tx._;
      // Drizzle prepares nothing by itself, so a host behind a pooler may never have turned that off.
      const send = sendOnPostgresJs(session.client as Scope, () => false);
      session.client = guardScope(session.client as Scope, guard);
      return callback({ tx, send });
    }, READ_COMMITTED),
  );
}

function onPglite(db: Database, guard: Guard, body: Body<Transaction>): Promise<unknown> {
  return db.transaction((tx) => {
    const { session } = tx._;
    const client = session.client as PgliteTx;
    const query: PgliteTx['query'] = (sql, values, options) =>
      guard.pass(sql, () => client.query(sql, values.map(toPgliteValue), options));
    session.client = { query };
    return body({ tx, send: sendOnPglite(db.$client as PgliteDatabase, client) });
  }, READ_COMMITTED);
}
