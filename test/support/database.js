import { randomBytes } from 'node:crypto';
import { pgliteStore, postgresStore } from 'etl-contract/postgres';
import pg from 'pg';
import { afterAll, beforeAll, inject, onTestFinished } from 'vitest';
import { startPglite } from './pglite.js';

// Vitest numbers its workers from 1, and each has a server to itself.
const serverUrls = inject('serverUrls');
const serverUrl = serverUrls[(process.env.VITEST_POOL_ID - 1) % serverUrls.length];
export const hasPostgres = serverUrls.length > 0;

/** The engines that can run here, PostgreSQL first. */
export const engines = hasPostgres ? ['postgres', 'pglite'] : ['pglite'];

export const uniqueName = (prefix) => `${prefix}_${randomBytes(6).toString('hex')}`;

export async function administer(sql) {
  const client = new pg.Client(serverUrl);
  await client.connect();
  await client.query(sql).finally(() => client.end());
}

/**
 * A pool's `end` resolves before its sessions have ended. If one of them were ended by force, a pool without a listener would
 * throw that error. So they get up to a second.
 */
const letSessionsEnd = (database) =>
  administer(`DO $$ BEGIN FOR turn IN 1..50 LOOP
    EXIT WHEN NOT EXISTS (SELECT FROM pg_stat_activity WHERE datname = '${database}');
    PERFORM pg_sleep(0.02), pg_stat_clear_snapshot();
  END LOOP; END $$`);

/** A migrated database of its own for the enclosing suite. Its members are there once the suite runs. */
export function useDatabase(engine = engines[0], pgliteExtensions = {}) {
  const db = {
    query: async (sql, values) => (await db.client.query(sql, values)).rows,
    count: async (from, values) => Number((await db.query(`SELECT count(*) FROM ${from}`, values))[0].count),
    async createTable(columns = 'data jsonb') {
      const table = uniqueName('t');
      await db.query(`CREATE TABLE ${table} (${columns})`);
      return table;
    },
    /** A further pool, for the running test. */
    newPool(options) {
      const pool = new pg.Pool({ connectionString: db.url, ...options });
      onTestFinished(() => pool.end());
      return pool;
    },
  };

  beforeAll(async () => {
    if (engine === 'pglite') {
      db.client = await startPglite(pgliteExtensions);
      db.store = pgliteStore(db.client);
    } else {
      db.name = uniqueName('etl_test');
      await administer(`CREATE DATABASE ${db.name}`);
      db.url = Object.assign(new URL(serverUrl), { pathname: db.name }).href;
      db.client = new pg.Pool({ connectionString: db.url });
      db.store = postgresStore(db.client);
    }
    await db.store.migrate();
  });

  afterAll(async () => {
    if (engine === 'pglite') return db.client.close();
    await db.client.end();
    await letSessionsEnd(db.name);
    await administer(`DROP DATABASE ${db.name} WITH (FORCE)`);
  });
  return db;
}

/** Gives a list that collects the message of each error that PostgreSQL sends on the pool's connections. */
export function errorsOn(pool) {
  const errors = [];
  pool.on('connect', ({ connection }) => connection.on('errorMessage', ({ message }) => errors.push(message)));
  return errors;
}
