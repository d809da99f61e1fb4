// The store takes a connection from Knex's pool, and lets Knex run its transaction on a guarded stand-in for it.
import type { Knex } from 'knex';
import { type Guard, NO_CONTROL } from '../postgres/driver/guard.js';
import type { PostgresStore } from '../postgres/store.js';
import { SharedConnection } from './core/shared-connection.js';
import { type OrmStoreOptions, ormStore } from './core/store.js';
import type { Body } from './core/transaction.js';

export type { OrmStoreOptions };

/** Creates the PostgreSQL store on your Knex instance. Your target's `tx` is then Knex's own transaction. */
export function knexStore(knex: Knex, options: OrmStoreOptions = {}): PostgresStore<Knex.Transaction> {
  if (knex?.client?.dialect !== 'postgresql' || knex.isTransaction) {
    throw new TypeError('knexStore: the first argument must be a Knex instance for PostgreSQL, and not a transaction');
  }
  const { pool, config } = knex.client;
  const hostPool = config.connectionPool;
  return ormStore('knexStore', options, {
    source: hostPool ?? pool ?? knex,
    poolSize: hostPool?.options?.max ?? hostPool?.max ?? pool?.max,
    transact: (guard, body) => transact(knex, guard, body),
  });
}

async function transact(knex: Knex, guard: Guard, body: Body<Knex.Transaction>): Promise<void> {
  const client = await knex.client.acquireConnection();
  const connection = new SharedConnection(client, guard);

  // This returns no promise, since Knex would then end the transaction through the two methods that are replaced here.
  function callback(trx: Knex.Transaction): void {
    const { commit, rollback } = trx;
    const refuse = (): never => {
      throw guard.refuse(NO_CONTROL);
    };
    trx.commit = trx.rollback = refuse;
    connection.run(body, trx).then(commit, rollback);
  }

  try {
    await knex.transaction(callback, { connection: connection.standIn() });
  } finally {
    await connection.close();
    await knex.client.releaseConnection(client);
  }
}
