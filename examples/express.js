import { createEtlApi, startWorker } from 'etl-contract';
import { expressMiddleware } from 'etl-contract/express';
import { tableTarget } from 'etl-contract/postgres';
import express from 'express';
import { host, pool, port, store, tenantOf } from './common.js';

const api = createEtlApi({ name: 'orders', store, target: tableTarget({ table: 'orders', jsonColumn: 'data' }) });

const app = express();
// Before express.json(), which would eat the bytes that the digest and exact numbers need.
app.use(expressMiddleware(api, { principal: (request) => tenantOf(request.get('authorization')) }));
app.use(express.json());

const server = app.listen(port, host);
const worker = startWorker(api);

process.once('SIGTERM', async () => {
  await Promise.all([worker.stop(), new Promise((closed) => server.close(closed))]);
  await pool.end();
});
