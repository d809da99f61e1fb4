import type { Store } from '../store/store.js';
import { Database } from './database.js';
import type { Driver } from './driver.js';
import type { PostgresTx } from './guarded-tx.js';
import { quote } from './identifier.js';
import { createJobQueries } from './job-queries.js';
import { migrate, type SchemaOptions, schemaName } from './migrations.js';
import { type PgPool, pgDriver } from './pg-driver.js';
import { type PgliteDatabase, pgliteDriver } from './pglite-driver.js';
import { claimJobs, pollJobs } from './queue.js';
import { createWrites } from './writes.js';

export interface PostgresStore extends Store<PostgresTx> {
  /** Creates or upgrades the store's schema. Safe when replicas start together. Refuses a newer schema. */
  migrate(): Promise<void>;
}

/** A store on a `pg` pool, which stays yours to close. */
export function postgresStore(pool: PgPool, options: SchemaOptions = {}): PostgresStore {
  // A client has `connect` too, but one connection cannot hold several transactions.
  if (typeof pool?.connect !== 'function' || 'connectionParameters' in pool) {
    throw new TypeError('postgresStore: the first argument must be a pg Pool');
  }
  return createStore(pgDriver(pool), schemaName('postgresStore', options));
}

/** The same store on PGlite, for trying out and for tests. It runs one transaction at a time. */
export function pgliteStore(db: PgliteDatabase, options: SchemaOptions = {}): PostgresStore {
  if (typeof db?.transaction !== 'function') throw new TypeError('pgliteStore: the first argument must be a PGlite');
  return createStore(pgliteDriver(db), schemaName('pgliteStore', options));
}

function createStore(driver: Driver, schema: string): PostgresStore {
  const db = new Database(driver, quote(schema));
  return {
    migrate: () => migrate(driver, schema),
    ...createWrites(db),
    ...createJobQueries(db),
    pollJobs: (api, deadline) => pollJobs(db, api, deadline),
    claimJobs: (request, deadline) => claimJobs(db, request, deadline),
  };
}
