// One queue. It fills itself with jobs of 10 records, and on a message drains them, 8 at a time, and gives the time.
import { randomUUID } from 'node:crypto';
import { subscribe } from 'node:diagnostics_channel';
import pg from 'pg';
import { fetchHandler } from '../dist/fetch.js';
import { createEtlApi, startWorker } from '../dist/index.js';
import { postgresStore, tableTarget } from '../dist/postgres.js';
import { ordersJson } from './records.js';

const {
  contender,
  databaseUrl,
  jobs,
  schema,
  jobOrder,
  jobsPerTransaction,
  principals = 1,
} = JSON.parse(process.argv[2]);
const CONCURRENCY = 8;
const INSERT = 'INSERT INTO orders (data) SELECT jsonb_array_elements($1::text::jsonb)';
const pool = new pg.Pool({ connectionString: databaseUrl, max: 10 }).on('error', console.error);
pool.on('connect', (client) => client.on('error', console.error));
const insert = (records) => pool.query(INSERT, [JSON.stringify(records)]);

async function fill(add) {
  for (let from = 0; from < jobs; from += 50)
    await add(Array.from({ length: 50 }, (_, n) => ordersJson(10, from + n + 1)));
}

async function ours(target) {
  const api = createEtlApi({ name: 'orders', store: postgresStore(pool, { schema }), target, jobOrder });
  let submitted = 0;
  const handle = fetchHandler(api, { principal: () => `tenant-${1 + (submitted++ % principals)}` });
  const submit = (body) =>
    handle(
      new Request('http://localhost/api/etl/jobs', {
        method: 'POST',
        body,
        headers: { 'idempotency-key': randomUUID() },
      }),
    );
  await fill((bodies) => Promise.all(bodies.map(submit)));
  return (onDone) => {
    subscribe('etl-contract:job', ({ outcome }) => outcome === 'succeeded' && onDone(1));
    startWorker(api, { concurrency: CONCURRENCY, jobsPerTransaction });
  };
}

// Each gives a function that starts the work. A peer's job counts as done before its completion is recorded.
const contenders = {
  ours: () => ours(tableTarget({ table: 'orders', jsonColumn: 'data' })),
  'ours, hand-written target': () => ours((_, { tx, json }) => tx.query(INSERT, [json])),

  async 'graphile-worker'() {
    const { Logger, makeWorkerUtils, run } = await import('graphile-worker');
    const options = { pgPool: pool, logger: new Logger(() => () => {}) };
    const utils = await makeWorkerUtils(options);
    await utils.migrate();
    await fill((bodies) =>
      utils.addJobs(bodies.map((body) => ({ identifier: 'orders', payload: { records: JSON.parse(body) } }))),
    );
    const worker = {
      concurrentJobs: CONCURRENCY,
      localQueue: { size: 500 },
      completeJobBatchDelay: 50,
      failJobBatchDelay: 50,
    };
    return (onDone) =>
      run({
        ...options,
        preset: { worker },
        taskList: { orders: ({ records }) => insert(records).then(() => onDone(1)) },
      });
  },

  async 'pg-boss'() {
    const { default: PgBoss } = await import('pg-boss');
    const boss = await new PgBoss({ db: { executeSql: (text, values) => pool.query(text, values) } }).start();
    await boss.createQueue('orders');
    await fill((bodies) =>
      boss.insert(bodies.map((body) => ({ name: 'orders', data: { records: JSON.parse(body) } }))),
    );
    // Batches this large keep it from idling between polls, and each is written with one INSERT.
    return async (onDone) => {
      const handle = (batch) => insert(batch.flatMap((job) => job.data.records)).then(() => onDone(batch.length));
      for (let n = 0; n < CONCURRENCY; n++)
        await boss.work('orders', { batchSize: 500, pollingIntervalSeconds: 0.5 }, handle);
    };
  },
};

const start = await contenders[contender]();
process
  .on('disconnect', () => process.exit())
  .once('message', () => {
    const startedAt = performance.now();
    let done = 0;
    start((count) => {
      done += count;
      if (done === jobs) process.send(performance.now() - startedAt);
    });
  });
process.send('filled');
