import { once } from 'node:events';
import { createServer } from 'node:net';
import { runJob } from 'etl-contract';
import { postgresStore } from 'etl-contract/postgres';
import { expect, onTestFinished, test } from 'vitest';
import { useDatabase } from '../support/database.js';
import { newKey, serve } from '../support/serve.js';

import { startProxy } from './support/proxy.js';
import { asAdvised, batchOf, startReplica, tally } from './support/replica.js';

const db = useDatabase('postgres');

/** Runs `request` once for each cut, before and after each message in either direction, and counts the cuts. */
async function atEveryCut(config, request) {
  const [table, proxy] = [await db.createTable(), await startProxy(db.url)];
  const replica = config && (await startReplica({ databaseUrl: proxy.url, table, ...config }));
  let [cuts, runs] = [0, 0];
  for (const side of ['client', 'database']) {
    for (const fault of ['cut before', 'cut after']) {
      for (let position = 0, wasCut = true; wasCut; position++) {
        let seen = 0;
        let hasInserted = false;
        wasCut = false;
        const arm = () => {
          proxy.inspect = ({ from, bytes }) => {
            hasInserted ||= from === 'database' && bytes.includes('INSERT 0');
            if (from !== side || seen++ !== position) return undefined;
            wasCut = true;
            return fault;
          };
        };
        const name = `run-${runs++}`;
        const rows = () => db.count(`${table} WHERE data ->> 'batch' = $1`, [name]);
        await request({ replica, proxy, arm, rows, table, batch: batchOf(name), hasInserted: () => hasInserted });
        proxy.inspect = undefined;
        if (wasCut) cuts++;
      }
    }
  }
  expect((await tally(db.client, table)).broken).toBe(0);
  console.log({ cuts });
  return cuts;
}

const targets = [
  ['tableTarget', false],
  ['a hand-written target', true],
];

test.each(targets)('a keyed request through %s ends exactly once', async (_, isHandWritten) => {
  const cuts = await atEveryCut({ isHandWritten }, async ({ replica, arm, rows, batch }) => {
    const key = newKey();
    arm();
    expect((await asAdvised(() => replica.post('/process', batch, key))).status).toBe(200);
    expect(await rows()).toBe(3);
  });
  expect(cuts).toBeGreaterThanOrEqual(isHandWritten ? 41 : 30);
});

test('a replay stays a replay', async () => {
  await atEveryCut({}, async ({ replica, arm, rows, batch }) => {
    const key = newKey();
    await replica.post('/process', batch, key);
    arm();
    expect([(await asAdvised(() => replica.post('/process', batch, key))).replayed, await rows()]).toEqual(['true', 3]);
  });
});

test.each([...targets.map((target) => [...target, 3]), ['tableTarget', false, 1]])(
  'an unkeyed request through %s is never run again once its commit is in doubt (%s, %i attempts)',
  async (_, isHandWritten, attempts) => {
    const outcomes = new Set();
    await atEveryCut({ isHandWritten, options: { retry: { attempts } } }, async (run) => {
      run.arm();
      const { status, errorCode } = await run.replica.post('/process', run.batch);
      const isOpen = `pg_stat_activity WHERE application_name = $1 AND state <> 'idle'`;
      await expect.poll(() => db.count(isOpen, [run.table]), { interval: 5 }).toBe(0);
      outcomes.add(`${errorCode ?? status} with ${await run.rows()} rows`);
      if (status === 500) expect(run.hasInserted()).toBe(true);
    });
    const refusals = attempts === 1 ? ['etl_target_unavailable with 0 rows'] : [];
    expect(outcomes).toEqual(
      new Set(['200 with 3 rows', 'etl_target_failure with 0 rows', 'etl_target_failure with 3 rows', ...refusals]),
    );
  },
);

test('a submission makes exactly one job', async () => {
  await atEveryCut({}, async ({ replica, arm, table, batch }) => {
    const key = newKey();
    arm();
    const { jobRecordId } = await asAdvised(() => replica.post('/jobs', batch, key));
    const jobs = await db.query('SELECT id FROM etl_contract.jobs WHERE api = $1 AND payload = $2', [
      table,
      JSON.stringify(batch),
    ]);
    expect(jobs).toEqual([{ id: jobRecordId }]);
  });
});

test.each(targets)('a job that runs through %s is stored exactly once', async (_, isHandWritten) => {
  const worker = { concurrency: 1, pollIntervalMs: 3_600_000, retryDelayMs: 1 };
  let lastTable;
  let jobs = 0;
  // The cuts fall on the submission and on the claim and run that follow it. What they strand is left to an heir.
  await atEveryCut({ isHandWritten, worker, poolSize: 1 }, async ({ replica, arm, table, batch }) => {
    [lastTable, jobs] = [table, jobs + 1];
    const key = newKey();
    arm();
    await asAdvised(() => replica.post('/jobs', batch, key));
    await new Promise((resolve) => setTimeout(resolve, 40));
  });
  await startReplica({ databaseUrl: db.url, table: lastTable, serves: false, worker: {} });
  await expect.poll(() => db.count(`etl_contract.jobs WHERE api = $1 AND status <> 'SUCCEEDED'`, [lastTable])).toBe(0);
  expect(await tally(db.client, lastTable)).toEqual({ whole: jobs, broken: 0 });
});

test('a request and a job whose commit was not confirmed know it for their own', async () => {
  const [table, proxy] = [await db.createTable(), await startProxy(db.url)];
  const store = postgresStore(db.newPool({ connectionString: proxy.url }));
  const server = await serve({ store, target: (_, { tx }) => tx.query(`INSERT INTO ${table} DEFAULT VALUES`) });
  const loseNextConfirmation = () => {
    let hasInserted = false;
    proxy.inspect = ({ from, bytes }) => {
      hasInserted ||= bytes.includes('INSERT 0');
      if (!hasInserted || from !== 'database' || !bytes.includes('COMMIT\0')) return undefined;
      proxy.inspect = undefined;
      return 'cut before';
    };
  };
  loseNextConfirmation();
  expect([(await server.process([], { key: newKey() })).replayed, proxy.inspect]).toEqual(['false', undefined]);
  const id = await server.submit([]);
  loseNextConfirmation();
  expect([await runJob(server.api, id), proxy.inspect, await db.count(table)]).toEqual(['succeeded', undefined, 2]);
});

test('a connection that is ended in the same packet as its handshake does not end the process', async () => {
  const message = (type, text) =>
    Buffer.concat([Buffer.from(type), Buffer.from([0, 0, 0, text.length + 4]), Buffer.from(text)]);
  const greeting = Buffer.concat([
    message('R', '\0\0\0\0'),
    message('Z', 'I'),
    message('E', 'SFATAL\0C57P01\0Mshutdown\0\0'),
  ]);
  const database = createServer((socket) => socket.on('error', () => {}).once('data', () => socket.end(greeting)));
  await once(database.listen(0, '127.0.0.1'), 'listening');
  onTestFinished(() => database.close());
  const replica = await startReplica({
    databaseUrl: `postgres://user@127.0.0.1:${database.address().port}/db`,
    table: 'none',
  });
  expect((await replica.post('/process', batchOf('a'), newKey())).status).toBe(503);
});
