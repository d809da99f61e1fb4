// A target that writes two tables through Drizzle. Both commit with the idempotency key, or neither does.
import { createServer } from 'node:http';
import { sql } from 'drizzle-orm';
import { drizzle } from 'drizzle-orm/node-postgres';
import { integer, jsonb, pgTable, text } from 'drizzle-orm/pg-core';
import { createEtlApi, startWorker } from 'etl-contract';
import { drizzleStore } from 'etl-contract/drizzle';
import { stringify } from 'etl-contract/json';
import { nodeHandler } from 'etl-contract/node';
import { host, pool, port, tenantOf } from './common.js';

const orders = pgTable('orders', { data: jsonb('data') });
const imports = pgTable('imports', { tenant: text('tenant'), size: integer('size') });
await pool.query('CREATE TABLE IF NOT EXISTS imports (tenant text, size integer)');

const store = drizzleStore(drizzle(pool));
await store.migrate();

const api = createEtlApi({
  name: 'orders',
  store,
  async target(records, { tx, principal }) {
    if (records.length === 0) return;
    // Drizzle's own JSON encoding would turn a number that a double cannot hold into a string.
    await tx.insert(orders).values(records.map((record) => ({ data: sql`${stringify(record)}::text::jsonb` })));
    await tx.insert(imports).values({ tenant: principal, size: records.length });
  },
});

createServer(nodeHandler(api, { principal: (request) => tenantOf(request.headers.authorization) })).listen(port, host);
startWorker(api);
