// Makes the PostgreSQL store on an ORM, from what that ORM's own file knows of it.
import { anInteger, checkOptions, isObject, rule } from '../../internal/options.js';
import type { PgPool } from '../../postgres/driver/pg-client.js';
import { sharedPool, surviveDeadConnections } from '../../postgres/driver/pools.js';
import { type SchemaOptions, schemaName, schemaRules } from '../../postgres/sql/migrations.js';
import { createStore, type PostgresStore } from '../../postgres/store.js';
import type { Hidden } from './check-transaction.js';
import { OrmSession } from './session.js';
import type { Transact } from './transaction.js';

/** These are the options of every store on an ORM. */
export interface OrmStoreOptions extends SchemaOptions {
  /**
   * Pass the `pg` pool that you gave the ORM, if the ORM hides it. The store then knows the pool's size, shares it fairly
   * with other stores, and keeps a connection that dies from ending the process or from keeping its place in the pool.
   */
  readonly pool?: PgPool;
  /** This is how many connections the ORM may open, if it hides that and you pass no `pool`. The default is 10. */
  readonly poolSize?: number;
}

/** This is the type of the argument that a callback takes. */
export type CallbackArgument<Callback> = Callback extends (tx: infer Tx) => unknown ? Tx : never;

/** What the store needs to know of an ORM. */
export interface Orm<Tx> {
  /** Stores that have the same source share their connections. */
  readonly source: object;
  readonly poolSize?: number | undefined;
  readonly pool?: PgPool | undefined;
  /** This is set if the ORM hides its connection. See check-transaction.ts. */
  readonly hidden?: Hidden;
  readonly transact: Transact<Tx>;
}

const rules = {
  ...schemaRules,
  pool: rule('a pg Pool', (pool) => isObject(pool) && typeof pool.connect === 'function'),
  poolSize: anInteger(1, 100_000),
};

export function ormStore<Tx>(functionName: string, options: OrmStoreOptions, orm: Orm<Tx>): PostgresStore<Tx> {
  checkOptions(functionName, options, rules);
  const { pool = orm.pool, poolSize = orm.poolSize } = options;
  const { transact, hidden } = orm;
  const schema = schemaName(functionName, { schema: options.schema });
  if (pool) surviveDeadConnections(pool);
  return createStore(
    {
      pool: sharedPool(pool ?? orm.source, pool?.options?.max ?? poolSize),
      callBeforeWork: hidden && (hidden === 'queries' ? 'guard_work' : 'delay_hang_up'),
      connect: async (deadline) => new OrmSession(transact, hidden, deadline),
    },
    schema,
  );
}
