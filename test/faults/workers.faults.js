import { setTimeout as sleep } from 'node:timers/promises';
import { expect, inject, test } from 'vitest';
import { useDatabase } from '../support/database.js';
import { seededRandom } from '../support/random.js';
import { newKey, times } from '../support/serve.js';
import { batchOf, inParallel, startReplica, tally } from './support/replica.js';

const db = useDatabase('postgres');

async function setUp() {
  const table = await db.createTable('data jsonb, n serial');
  const config = { databaseUrl: db.url, table, isHandWritten: true };
  const server = await startReplica(config);
  const tenants = new Map();
  return {
    table,
    startWorker: (more) => startReplica({ ...config, serves: false, worker: {}, ...more }),
    /** Unless it is given a tenant, each job has one of its own, so that none waits for another. */
    async submit(name, orders, tenant = `secret-${name}`) {
      const headers = { 'idempotency-key': newKey(), 'x-tenant': tenant };
      const { jobRecordId } = await server.send('POST', '/jobs', JSON.stringify(batchOf(name, orders)), headers);
      tenants.set(jobRecordId, tenant);
      return jobRecordId;
    },
    job: (id) => server.send('GET', `/jobs/${id}`, undefined, { 'x-tenant': tenants.get(id) }),
  };
}

test('three workers that are killed at random store each job once and in order, and erase what it held', async () => {
  const [jobs, random] = [inject('isShort') ? 1000 : 5000, seededRandom(inject('seed'))];
  const { table, submit, startWorker } = await setUp();
  const tenants = 20;
  await inParallel(tenants, tenants, async (tenant) => {
    for (let place = 0; place < jobs / tenants; place++) {
      const orders = { tenant, place, sleepMs: 20 + random(40), isBusyOnce: random(20) === 0 };
      await submit(`secret-${tenant}-${place}`, orders, `secret-${tenant}`);
    }
  });
  const workers = await Promise.all(times(3, () => startWorker({ revives: true, worker: { retryDelayMs: 50 } })));
  const count = (condition) => db.count(`etl_contract.jobs WHERE api = $1 AND ${condition}`, [table]);

  const kills = jobs / 200;
  for (let killed = 0; killed < kills; killed++) {
    await expect.poll(() => count(`status = 'SUCCEEDED'`)).toBeGreaterThan(killed * 180 + random(100));
    await workers[random(3)].kill();
  }
  await expect.poll(() => count(`status = 'SUCCEEDED'`)).toBe(jobs);
  expect(await tally(db.client, table)).toEqual({ whole: jobs, broken: 0 });
  expect(await count(`jobs::text LIKE '%secret%'`)).toBe(0);
  const places = `SELECT (data ->> 'place')::int, row_number() OVER (PARTITION BY data ->> 'tenant' ORDER BY n) - 1
    FROM ${table} WHERE data ? 'place'`;
  expect(await db.count(`(${places}) places (accepted, stored) WHERE accepted = stored`)).toBe(jobs);
  const interrupted = await count('crashes > 0');
  console.log({ jobs, kills, interrupted });
  expect(interrupted).toBeGreaterThan(0);
}, 300_000);

test.each([
  ['between statements', { sleepMs: 60_000 }],
  ['within a statement', { busyMs: 60_000 }],
])('the job of a worker that is killed %s runs again within 10 s', async (_, orders) => {
  const { submit, startWorker } = await setUp();
  const first = await startWorker();
  await submit('a', { announce: true, ...orders });
  await expect.poll(() => first.started).toHaveLength(1);
  const second = await startWorker();
  await first.kill();
  const killedAt = performance.now();
  await expect.poll(() => second.started, { timeout: 10_000 }).toHaveLength(1);
  console.log({ recoveredAfterMs: Math.round(performance.now() - killedAt) });
});

test('while one process makes room for the jobs of a killed worker, the others go on', async () => {
  const { table, submit, startWorker, job } = await setUp();
  const long = { announce: true, sleepMs: 60_000 };
  const doomed = await startWorker({ worker: { concurrency: 3 } });
  const crashing = await Promise.all(times(3, (n) => submit(`crashing-${n}`, long)));
  await expect.poll(() => doomed.started).toHaveLength(3);
  // Each of the others is busy with a job of another API, and has free slots.
  const others = await Promise.all(times(3, (n) => startWorker({ busyWith: `${table}-${n}` })));
  for (const other of others) await expect.poll(() => other.started).toHaveLength(1);
  await doomed.kill();
  for (const id of crashing) await expect.poll(() => job(id)).toMatchObject({ jobStatus: 'PENDING' });
  // Longer than the lease on recovery, which a second process would get if it were not renewed.
  await sleep(8000);

  await Promise.all(times(12, (n) => submit(`later-${n}`, long)));
  const startedLater = () => others.map(({ started }) => started.length - 1).sort();
  await expect.poll(startedLater, { timeout: 5000 }).toEqual([0, 4, 4]);
});

test('an idle process takes the job of a killed worker, rather than one that would have to wait', async () => {
  const { table, submit, startWorker } = await setUp();
  const doomed = await startWorker();
  await submit('a', { announce: true, sleepMs: 60_000 });
  await expect.poll(() => doomed.started).toHaveLength(1);
  const busy = await startWorker({ busyWith: `${table}-other`, worker: { pollIntervalMs: 20 } });
  await expect.poll(() => busy.started).toHaveLength(1);
  const idle = await startWorker();
  await doomed.kill();
  await expect.poll(() => idle.started, { timeout: 15_000 }).toEqual(['a/0']);
});

test('a job that kills its process ends FAILED after three tries, and its neighbours succeed', async () => {
  const { table, submit, startWorker, job } = await setUp();
  const neighbours = [await submit('before', { sleepMs: 500 })];
  const poison = await submit('poison', { sleepMs: 100, exit: true });
  for (const name of 'abcd') neighbours.push(await submit(name, { sleepMs: 500 }));
  await startWorker({ revives: true });

  const exhausted = { jobStatus: 'FAILED', attemptCount: 3, failureCode: 'etl_worker_attempts_exhausted' };
  await expect.poll(() => job(poison), { timeout: 60_000 }).toMatchObject(exhausted);
  for (const id of neighbours) {
    await expect.poll(() => job(id)).toMatchObject({ jobStatus: 'SUCCEEDED', attemptCount: expect.toBeOneOf([1, 2]) });
  }
  expect(await tally(db.client, table)).toEqual({ whole: 5, broken: 0 });
});

test('a live job that outlasts its lease is not run beside itself, even after a failed statement', async () => {
  const { submit, startWorker, job } = await setUp();
  const workers = await Promise.all(times(2, () => startWorker()));
  const id = await submit('slow', { announce: true, sleepMs: 11_000 });
  const failing = await submit('failing', { announce: true, fails: true, sleepMs: 11_000 });
  await expect.poll(() => job(id)).toMatchObject({ jobStatus: 'SUCCEEDED' });
  await expect.poll(() => job(failing)).toMatchObject({ jobStatus: 'FAILED', attemptCount: 1 });
  expect(workers.flatMap((worker) => worker.started).sort()).toEqual(['failing/0', 'slow/0']);
});

test('a frozen worker loses its job after the job timeout, and commits nothing when it wakes', async () => {
  const { table, submit, startWorker, job } = await setUp();
  const frozen = await startWorker({ worker: { jobTimeoutMs: 2000 } });
  const id = await submit('a', { announce: true, sleepMs: 1000 });
  await expect.poll(() => frozen.started).toHaveLength(1);
  frozen.signal('SIGSTOP');
  const heir = await startWorker();
  await expect.poll(() => heir.started, { timeout: 10_000 }).toHaveLength(1);
  frozen.signal('SIGCONT');
  await expect.poll(() => job(id)).toMatchObject({ jobStatus: 'SUCCEEDED', attemptCount: 2 });
  expect(await tally(db.client, table)).toEqual({ whole: 1, broken: 0 });
});

test('an idle worker starts a job from another process within a second', async () => {
  const { submit, startWorker } = await setUp();
  const worker = await startWorker();
  for (let round = 1; round <= 4; round++) {
    await sleep(130 * round);
    await submit(round, { announce: true });
    await expect.poll(() => worker.started, { timeout: 1000, interval: 10 }).toHaveLength(round);
  }
});
