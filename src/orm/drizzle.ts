import type { PgPool } from '../postgres/driver/pg-client.js';
import { surviveDeadConnections } from '../postgres/driver/pools.js';
import type { PostgresStore } from '../postgres/store.js';
import type { Gate } from './gate.js';
import type { CallbackArgument, OpenTransaction } from './orm.js';
import { rowsWithDigits, withDigits } from './postgres-js-numbers.js';
import { inSavepoint, onPostgresJs } from './postgres-js-transaction.js';
import { type OrmStoreOptions, ormStore } from './store.js';

export type { OrmStoreOptions };

/** What `drizzle()` gives for a `pg` pool or for postgres.js. */
export interface DrizzleDatabaseLike {
  transaction(callback: never, config?: never): Promise<unknown>;
}

/** What the callback of `transaction` gets on this database. */
export type DrizzleTx<Db extends DrizzleDatabaseLike> = CallbackArgument<Parameters<Db['transaction']>[0]>;

interface Prepared {
  execute(placeholders?: unknown): Promise<unknown>;
}

interface DrizzleSession {
  prepareQuery(query: { sql: string; params: unknown }, ...rest: unknown[]): Prepared;
}

interface Transaction {
  readonly _: { readonly session: DrizzleSession };
  transaction(callback: (tx: Transaction) => Promise<unknown>, config?: object): Promise<unknown>;
}

/** The PostgreSQL store on your Drizzle database. A target's `tx` is Drizzle's own transaction. */
export function drizzleStore<Db extends DrizzleDatabaseLike>(
  db: Db,
  options: OrmStoreOptions = {},
): PostgresStore<DrizzleTx<Db>> {
  const client = (db as { $client?: PgPool })?.$client;
  const isPglite = typeof client === 'object' && client !== null && 'execProtocol' in client;
  const size = isPglite ? 1 : client?.options?.max;
  // Only on a pool does each transaction get a connection, and a Drizzle session, of its own.
  if (typeof db?.transaction !== 'function' || !client || typeof size !== 'number') {
    throw new TypeError(
      'drizzleStore: the first argument must be what drizzle() gives for a pg Pool, postgres.js or PGlite',
    );
  }
  surviveDeadConnections(client);
  const isPostgresJs = 'begin' in client;
  const root = db as unknown as Transaction;
  const store = ormStore<Transaction>('drizzleStore', options, { owner: client, size }, (gate, body) => {
    const transact = (callback: typeof body): Promise<unknown> =>
      root.transaction((tx) => callback(watch(tx, gate, isPostgresJs)), { isolationLevel: 'read committed' });
    return isPostgresJs ? onPostgresJs(gate, body, transact) : transact(body);
  });
  return store as PostgresStore<DrizzleTx<Db>>;
}

/** Every query of a transaction is prepared by its session. */
function watch(tx: Transaction, gate: Gate, isPostgresJs: boolean): OpenTransaction<Transaction> {
  const { session } = tx._;
  const prepare = session.prepareQuery.bind(session);
  session.prepareQuery = (query, ...rest) => {
    const prepared = prepare(isPostgresJs ? { ...query, params: withDigits(query.params) } : query, ...rest);
    const execute = prepared.execute.bind(prepared);
    prepared.execute = (placeholders) =>
      gate.pass(query.sql, () => execute(isPostgresJs ? rowsWithDigits(placeholders) : placeholders));
    return prepared;
  };
  if (isPostgresJs) watchNested(tx, gate);
  return {
    tx,
    async query(sql, params) {
      const result = await prepare({ sql, params }, undefined, undefined, false).execute();
      return Array.isArray(result) ? result : (result as { rows: object[] }).rows;
    },
  };
}

/** On postgres.js, a nested transaction has a session of its own. */
function watchNested(tx: Transaction, gate: Gate): void {
  const nest = tx.transaction.bind(tx);
  tx.transaction = (callback) =>
    inSavepoint<Transaction>(gate, nest, (nested) => callback(watch(nested, gate, true).tx));
}
