// Puts the PostgreSQL store together from a driver, the ledger of keys and the queue of jobs.
import type { JobStore } from '../store/job-store.js';
import type { Store } from '../store/store.js';
import type { Driver } from './driver/driver.js';
import type { PgPool } from './driver/pg-client.js';
import { PgDriver } from './driver/pg-driver.js';
import { type PgliteDatabase, pgliteDriver } from './driver/pglite-driver.js';
import type { PostgresTx } from './driver/postgres-tx.js';
import { createKeyStore } from './keys/key-store.js';
import { createLoadStore } from './loads/load-store.js';
import { claimJobs } from './queue/claim.js';
import { createJobQueries } from './queue/job-queries.js';
import { createJobSweeps } from './queue/job-sweeps.js';
import { leaseRecovery, pollJobs } from './queue/poll.js';
import { submitJob } from './queue/submit.js';
import { migrate, type SchemaOptions, schemaName } from './sql/migrations.js';
import { Database } from './transaction/database.js';

/** This store keeps keys and jobs in PostgreSQL. `Tx` is the type of the `tx` that your target gets. */
export interface PostgresStore<Tx = PostgresTx> extends Store<Tx> {
  readonly jobs: JobStore<Tx>;
  /**
   * Creates or upgrades the store's schema. Call it before you use the store. Several replicas may call it at the same
   * time. It throws if the schema is newer than this release.
   */
  migrate(): Promise<void>;
}

/** Creates a store on your `pg` pool. The store never closes the pool, so close it yourself when you are done. */
export function postgresStore(pool: PgPool, options: SchemaOptions = {}): PostgresStore {
  // A client has `connect` too, but one connection cannot hold several transactions.
  if (typeof pool?.connect !== 'function' || 'connectionParameters' in pool) {
    throw new TypeError('postgresStore: the first argument must be a pg Pool');
  }
  return createStore(new PgDriver(pool), schemaName('postgresStore', options));
}

/** Creates the same store on PGlite, for tests and for trying the library out. It runs one transaction at a time. */
export function pgliteStore(db: PgliteDatabase, options: SchemaOptions = {}): PostgresStore {
  if (typeof db?.transaction !== 'function') throw new TypeError('pgliteStore: the first argument must be a PGlite');
  return createStore(pgliteDriver(db), schemaName('pgliteStore', options));
}

export function createStore<Tx>(driver: Driver<Tx>, schema: string): PostgresStore<Tx> {
  const db = new Database(driver, schema);
  return {
    migrate: () => migrate(driver, schema),
    ...createKeyStore(db),
    pool: driver.pool,
    jobs: {
      schema,
      loads: createLoadStore(db),
      ...createJobQueries(db),
      ...createJobSweeps(db),
      submitJob: (job, deadline) => submitJob(db, job, deadline),
      pollJobs: (request, deadline) => pollJobs(db, request, deadline),
      leaseRecovery: (lease, deadline) => leaseRecovery(db, lease, deadline),
      claimJobs: (request, deadline) => claimJobs(db, request, deadline),
    },
  };
}
