import type { Knex } from 'knex';
import type { PostgresStore } from '../postgres/store.js';
import type { Gate } from './gate.js';
import { type OpenTransaction, OWN_MARK } from './orm.js';
import { type OrmStoreOptions, ormStore } from './store.js';

export type { OrmStoreOptions };

/** The PostgreSQL store on your Knex instance. A target's `tx` is Knex's own transaction. */
export function knexStore(knex: Knex, options: OrmStoreOptions = {}): PostgresStore<Knex.Transaction> {
  if (knex?.client?.dialect !== 'postgresql' || knex.isTransaction) {
    throw new TypeError('knexStore: the first argument must be a Knex instance for PostgreSQL, and not a transaction');
  }
  const { pool, config } = knex.client;
  const lent = config.connectionPool;
  const connections = { owner: lent ?? pool ?? knex, size: lent?.options?.max ?? lent?.max ?? pool?.max };

  return ormStore('knexStore', options, connections, (gate, body) =>
    // Knex ends a transaction by itself only if its callback returns a promise.
    knex.transaction(
      (trx) => {
        const { commit, rollback } = trx;
        body(watch(trx, gate)).then(commit, rollback);
      },
      { isolationLevel: 'read committed' },
    ),
  );
}

function watch(trx: Knex.Transaction, gate: Gate): OpenTransaction<Knex.Transaction> {
  const { client } = trx;
  const sendQuery = client.query.bind(client);
  let isSending = false;
  const send = (connection: unknown, query: object | string): Promise<{ response: { rows: object[] } }> => {
    isSending = true;
    const result = sendQuery(connection, query);
    isSending = false;
    return result;
  };
  client.query = (connection: unknown, query: string | { sql: string }) =>
    gate.pass(typeof query === 'string' ? query : query.sql, () => send(connection, query));
  // A nested transaction has a client of its own, but its events come here too. A listener that throws stops its query.
  trx.on('query', ({ sql }: { sql: string }) => isSending || gate.admit(sql));
  trx.on('query-error', gate.fail);
  trx.commit = trx.rollback = () => gate.refuseControl();
  return {
    tx: trx,
    // Options go to `pg` as they are. Through `raw`, Knex would take every "?" for a parameter, and the application's
    // `postProcessResponse` would change the result.
    async query(text, values) {
      const query = { sql: OWN_MARK, options: { text, values } };
      return (await send(await client.acquireConnection(), query)).response.rows;
    },
  };
}
