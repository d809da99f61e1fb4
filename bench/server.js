// One HTTP contender. Each writes a batch with the same single INSERT, and gives the same answer.
import { createServer } from 'node:http';
import Fastify from 'fastify';
import pg from 'pg';
import { createEtlApi } from '../dist/index.js';
import { postgresStore, tableTarget } from '../dist/postgres.js';

const { contender, port, databaseUrl, redisUrl, schema, options } = JSON.parse(process.argv[2]);
const pool = new pg.Pool({ connectionString: databaseUrl, max: 10, idleTimeoutMillis: 0 });
const INSERT = 'INSERT INTO orders (data) SELECT jsonb_array_elements($1::text::jsonb)';
const host = '127.0.0.1';
const principal = () => 'tenant-1';

async function insert(records) {
  await pool.query(INSERT, [JSON.stringify(records)]);
  return records.map((record) => `Processed: ${record.id}`).join('\n');
}

function createApi(target = tableTarget({ table: 'orders', jsonColumn: 'data' })) {
  return createEtlApi({ name: 'orders', store: postgresStore(pool, { schema }), target, ...options });
}

async function onFastify(api) {
  const { fastifyPlugin } = await import('../dist/fastify.js');
  await Fastify().register(fastifyPlugin(api, { principal })).listen({ port, host });
}

const listen = (listener) => new Promise((ready) => createServer(listener).listen(port, host, ready));

const contenders = {
  bare: () =>
    Fastify()
      .post('/api/etl/process', (request) => insert(request.body))
      .listen({ port, host }),

  async peer() {
    const { Idempotency } = await import('@node-idempotency/core');
    const { RedisStorageAdapter } = await import('@node-idempotency/storage-adapter-redis');
    const storage = new RedisStorageAdapter({ url: redisUrl });
    await storage.connect();
    const idempotency = new Idempotency(storage);
    const app = Fastify().post('/api/etl/process', async ({ method, headers, body, url: path }) => {
      const request = { method, headers, body, path };
      const stored = await idempotency.onRequest(request);
      if (stored) return stored.body;
      const answer = await insert(body);
      await idempotency.onResponse(request, { body: answer });
      return answer;
    });
    await app.listen({ port, host });
  },

  ours: () => onFastify(createApi()),
  'ours, hand-written target': () => onFastify(createApi((_, { tx, json }) => tx.query(INSERT, [json]))),

  async 'ours, node:http'() {
    const { nodeHandler } = await import('../dist/node.js');
    await listen(nodeHandler(createApi(), { principal }));
  },

  async 'ours, Express 5'() {
    const [{ default: express }, { expressMiddleware }] = await Promise.all([
      import('express'),
      import('../dist/express.js'),
    ]);
    await listen(express().use(expressMiddleware(createApi(), { principal })));
  },

  async 'ours, Fetch API'() {
    const [{ getRequestListener }, { fetchHandler }] = await Promise.all([
      import('@hono/node-server'),
      import('../dist/fetch.js'),
    ]);
    await listen(getRequestListener(fetchHandler(createApi(), { principal })));
  },
};

await contenders[contender]();
const usage = () => process.send({ peakBytes: process.resourceUsage().maxRSS * 1024 });
process
  .on('message', usage)
  .on('disconnect', () => process.exit())
  .on('SIGTERM', () => process.exit());
usage();
