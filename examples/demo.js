// `npm start`: the three endpoints and a worker, on in-memory PGlite, or on PostgreSQL when DATABASE_URL is set.
import { randomUUID } from 'node:crypto';
import { once } from 'node:events';
import { createServer } from 'node:http';
import { PGlite } from '@electric-sql/pglite';
import { createEtlApi, startWorker } from 'etl-contract';
import { nodeHandler } from 'etl-contract/node';
import { pgliteStore, postgresStore, tableTarget } from 'etl-contract/postgres';
import pg from 'pg';

const { DATABASE_URL, PORT } = process.env;
const db = DATABASE_URL ? new pg.Pool({ connectionString: DATABASE_URL }) : new PGlite();
const store = DATABASE_URL ? postgresStore(db) : pgliteStore(db);
await store.migrate();
await db.query('CREATE TABLE IF NOT EXISTS etl_demo (tenant text NOT NULL, data jsonb NOT NULL)');

const api = createEtlApi({
  name: 'demo',
  store,
  target: tableTarget({ table: 'etl_demo', jsonColumn: 'data', principalColumn: 'tenant' }),
  jobListing: true,
  jobCancellation: true,
  problemDescriptions: true,
});
// For the demo only: any bearer token is taken as the name of a tenant.
const principal = (request) => request.headers.authorization?.match(/^Bearer (.{1,512})$/i)?.[1];

const server = createServer(nodeHandler(api, { principal }));
const listen = (port) => once(server.listen(port, '127.0.0.1'), 'listening');
await (PORT ? listen(Number(PORT)) : listen(3000).catch(() => listen(0)));
startWorker(api);

const base = `http://127.0.0.1:${server.address().port}/api/etl`;
const curl = `curl -i -H 'Authorization: Bearer demo'`;
const post = `${curl} -H 'Idempotency-Key: "${randomUUID()}"' -d '[{"id":"order-1","total":19.99}]'`;
console.log(`Serving ${base} on ${DATABASE_URL ? 'PostgreSQL' : 'in-memory PGlite'}, into the table etl_demo.

A first write (Idempotency-Replayed: false):
  ${post} ${base}/process

The same again is a replay, and adds no row (Idempotency-Replayed: true):
  ${post} ${base}/process

A job. Its Location header names its status:
  ${post} ${base}/jobs

Your jobs, with that one SUCCEEDED:
  ${curl} ${base}/jobs
`);
