import { serve } from '@hono/node-server';
import { createEtlApi, startWorker } from 'etl-contract';
import { fetchHandler } from 'etl-contract/fetch';
import { tableTarget } from 'etl-contract/postgres';
import { Hono } from 'hono';
import { host, port, store, tenantOf } from './common.js';

const api = createEtlApi({ name: 'orders', store, target: tableTarget({ table: 'orders', jsonColumn: 'data' }) });
// Arguments after the request reach `principal`, so it can read what a middleware has set.
const ingest = fetchHandler(api, { principal: (_request, c) => c.get('tenant') });

const app = new Hono();
app.use((c, next) => {
  c.set('tenant', tenantOf(c.req.header('authorization')));
  return next();
});
app.all('/api/etl/*', (c) => ingest(c.req.raw, c));

serve({ fetch: app.fetch, port, hostname: host });
startWorker(api);
