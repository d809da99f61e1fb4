// What the examples share: a migrated store, a table, and a stand-in for your own authentication.
import { postgresStore } from 'etl-contract/postgres';
import pg from 'pg';

export const pool = new pg.Pool({ connectionString: process.env.DATABASE_URL });
export const store = postgresStore(pool);
await store.migrate();
await pool.query('CREATE TABLE IF NOT EXISTS orders (data jsonb NOT NULL)');

export const port = Number(process.env.PORT ?? 3000);
export const host = '127.0.0.1';

const tenants = new Map([
  ['Bearer demo-token', 'demo-tenant'],
  ['Bearer other-token', 'other-tenant'],
]);
export const tenantOf = (authorization) => tenants.get(authorization);
