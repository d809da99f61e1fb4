// One HTTP contender. Each writes a batch with the same single INSERT, and gives the same answer.
import assert from 'node:assert/strict';
import { createServer } from 'node:http';
import Ajv from 'ajv';
import Fastify from 'fastify';
import pg from 'pg';
import { createEtlApi } from '../dist/index.js';
import { postgresStore, tableTarget } from '../dist/postgres.js';
import { workloads } from './workloads.js';

const { contender, workload = 'json', port, databaseUrl, redisUrl, schema, options } = JSON.parse(process.argv[2]);
const pool = new pg.Pool({ connectionString: databaseUrl, max: 10, idleTimeoutMillis: 0 });
const INSERT = 'INSERT INTO orders (data) SELECT jsonb_array_elements($1::text::jsonb)';
const host = '127.0.0.1';
const principal = ({ headers }) => (headers.get ? headers.get('x-tenant') : headers['x-tenant']) ?? 'tenant-1';

const { table, types, updates, members, flatten, schema: recordSchema, transform } = workloads[workload];
const columns = types && Object.keys(types);
const key = ['tenant', 'id'];
const changes = columns?.slice(1).map((name) => `${name} = excluded.${name}`);
/** Prepared, as PostgREST would run it. */
const TYPED_INSERT = `INSERT INTO ${table} (tenant, ${columns})
  SELECT $1, ${columns} FROM json_populate_recordset(NULL::${table}, $2)
  ${updates ? `ON CONFLICT (${key}) DO UPDATE SET ${changes}` : ''}`;
const tableOptions = columns
  ? { table, columns: members ?? columns, principalColumn: 'tenant', onConflict: updates && { key, action: 'update' } }
  : { table, jsonColumn: 'data' };

/** Bare applies the same schema or transform. A JSON Schema is compiled by Ajv, as Fastify's own validation would. */
function stepForBare() {
  if (!recordSchema || recordSchema.parse) return recordSchema?.parse ?? transform;
  const isValid = new Ajv({ allowUnionTypes: true }).compile(recordSchema);
  return (record) => (isValid(record) ? record : assert.fail('A record is not valid'));
}
const step = flatten ?? stepForBare();

async function insert({ body, headers }) {
  const records = step ? body.map((record) => step(record)) : body;
  const json = JSON.stringify(records);
  if (columns) await pool.query({ name: 'insert', text: TYPED_INSERT, values: [principal({ headers }), json] });
  else await pool.query(INSERT, [json]);
  return records.map((record) => `Processed: ${record.id}`).join('\n');
}

function createApi(target = tableTarget(tableOptions)) {
  const store = postgresStore(pool, { schema });
  return createEtlApi({ name: 'orders', store, target, schema: recordSchema, transform, ...options });
}

async function onFastify(api) {
  const { fastifyPlugin } = await import('../dist/fastify.js');
  await Fastify().register(fastifyPlugin(api, { principal })).listen({ port, host });
}

const listen = (listener) => new Promise((ready) => createServer(listener).listen(port, host, ready));

const contenders = {
  bare: () => Fastify().post('/api/etl/process', insert).listen({ port, host }),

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
      const answer = await insert(request);
      await idempotency.onResponse(request, { body: answer });
      return answer;
    });
    await app.listen({ port, host });
  },

  ours: () => onFastify(createApi()),
  'ours, hand-written target': () => onFastify(createApi((_, { tx, json }) => tx.query(INSERT, [json]))),
  'the same, reading its records': () =>
    onFastify(createApi((records, { tx, json }) => records.every(({ id }) => id) && tx.query(INSERT, [json]))),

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
function usage() {
  const { maxRSS, userCPUTime, systemCPUTime } = process.resourceUsage();
  process.send({ peakBytes: maxRSS * 1024, cpuMicroseconds: userCPUTime + systemCPUTime });
}
process
  .on('message', usage)
  .on('disconnect', () => process.exit())
  .on('SIGTERM', () => process.exit());
usage();
