import { postgresStore } from 'etl-contract/postgres';
import pg from 'pg';
import { onTestFinished } from 'vitest';
import { startPostgres } from '../../support/cluster.js';

/** A PostgreSQL server that the running test may crash, with a migrated store and the table `batches`. */
export async function startOwnServer(options = {}) {
  const server = await startPostgres(options);
  const pool = new pg.Pool({ connectionString: server.url });
  onTestFinished(() => server.remove().then(() => pool.end()));
  const store = postgresStore(pool);
  if (!options.standbyOf) {
    await store.migrate();
    await pool.query('CREATE TABLE batches (data jsonb)');
  }
  return { ...server, pool, store, replicaConfig: { databaseUrl: server.url, table: 'batches' } };
}
