import type { CompiledQuery, Kysely, KyselyPlugin, OperationNode, RawNode, Transaction } from 'kysely';
import type { PgPool } from '../postgres/driver/pg-client.js';
import type { PostgresStore } from '../postgres/store.js';
import type { Gate } from './gate.js';
import { type OrmStoreOptions, ormStore } from './store.js';

export type { OrmStoreOptions };

export interface KyselyStoreOptions extends OrmStoreOptions {
  /** The `pg` pool that Kysely's `PostgresDialect` was given. */
  readonly pool: PgPool;
}

/** The PostgreSQL store on your Kysely instance. A target's `tx` is Kysely's own `Transaction`. */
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
  return ormStore('kyselyStore', options, { owner: db }, (gate, body) =>
    db
      .transaction()
      .setIsolationLevel('read committed')
      .execute(async (trx) => {
        // A plugin may change results, as the one that parses JSON does.
        const plain = trx.withoutPlugins();
        const query = async (sql: string, values: unknown[]): Promise<object[]> =>
          (await plain.executeQuery(compiled(sql, values))).rows;
        let hasQueries = false;
        const plugin: KyselyPlugin = {
          transformQuery({ node }) {
            gate.check(rawSqlIn(node));
            hasQueries = true;
            return node;
          },
          // A query is counted only here, since one that is compiled may never be sent.
          async transformResult({ result }) {
            gate.queryCount++;
            return result;
          },
        };
        try {
          await body({ tx: watch(trx, gate, plugin), query, keepsOrder: true });
        } catch (error) {
          // Not every release of Kysely keeps its ROLLBACK behind the queries that wait for the connection.
          if (hasQueries || gate.queryCount > 0) await query('SELECT', []).catch(() => {});
          throw error;
        }
      }),
  );
}

/** A plugin sees every query but one that was compiled before. */
function watch<Db>(trx: Transaction<Db>, gate: Gate, plugin: KyselyPlugin): Transaction<Db> {
  const tx = trx.withPlugin(plugin);
  tx.withoutPlugins = () => watch(trx.withoutPlugins(), gate, plugin);
  const execute = tx.executeQuery.bind(tx);
  tx.executeQuery = (query) => gate.pass('sql' in query ? query.sql : undefined, () => execute(query));
  return tx;
}

function rawSqlIn(node: OperationNode | undefined): string {
  if (node?.kind !== 'RawNode') return ' ';
  const { sqlFragments, parameters } = node as RawNode;
  return sqlFragments.map((fragment, at) => fragment + rawSqlIn(parameters[at])).join('');
}

function compiled(sql: string, parameters: unknown[]): CompiledQuery<object> {
  const query: RawNode = { kind: 'RawNode', sqlFragments: [sql], parameters: [] };
  return { sql, parameters, query, queryId: { queryId: 'etl-contract' } };
}
