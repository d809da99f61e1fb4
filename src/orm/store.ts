import { anInteger, checkOptions, isObject, rule } from '../internal/options.js';
import type { PgPool } from '../postgres/driver/pg-client.js';
import { sharedPool, surviveDeadConnections } from '../postgres/driver/pools.js';
import { type SchemaOptions, schemaName, schemaRules } from '../postgres/sql/migrations.js';
import { createStore, type PostgresStore } from '../postgres/store.js';
import type { Transact } from './orm.js';
import { OrmSession } from './session.js';

export interface OrmStoreOptions extends SchemaOptions {
  /**
   * The `pg` pool that the ORM was given, where it does not show it. The store then knows its size, shares it fairly
   * with other stores, and keeps a connection that dies from ending the process or keeping its place in the pool.
   */
  readonly pool?: PgPool;
  /** How many connections the ORM may open, where it does not tell and there is no `pool`. Default 10. */
  readonly poolSize?: number;
}

/** What an ORM shows of its connections. */
interface Connections {
  /** Stores with the same owner share their connections. */
  readonly owner: object;
  readonly size?: number | undefined;
  readonly pool?: PgPool | undefined;
}

const rules = {
  ...schemaRules,
  pool: rule('a pg Pool', (pool) => isObject(pool) && typeof pool.connect === 'function'),
  poolSize: anInteger(1, 100_000),
};

export function ormStore<Tx>(
  caller: string,
  options: OrmStoreOptions,
  connections: Connections,
  transact: Transact<Tx>,
): PostgresStore<Tx> {
  checkOptions(caller, options, rules);
  const { pool = connections.pool, poolSize } = options;
  const schema = schemaName(caller, { schema: options.schema });
  if (pool) surviveDeadConnections(pool);
  return createStore(
    {
      pool: sharedPool(pool ?? connections.owner, pool?.options?.max ?? poolSize ?? connections.size),
      needsGuard: true,
      connect: async (deadline) => new OrmSession(transact, deadline),
    },
    schema,
  );
}
