import { setTimeout as sleep } from 'node:timers/promises';
import { expect, inject, test } from 'vitest';
import { useDatabase } from '../support/database.js';
import { seededRandom } from '../support/random.js';
import { newKey, times } from '../support/serve.js';
import { batchOf, inParallel, startReplica, tally } from './support/replica.js';

const db = useDatabase('postgres');

async function setUp() {
  const table = await db.createTable();
  const config = { databaseUrl: db.url, table, isHandWritten: true };
  const server = await startReplica(config);
  return {
    table,
    startWorker: (more) => startReplica({ ...config, serves: false, worker: {}, ...more }),
    submit: async (name, orders) => (await server.post('/jobs', batchOf(name, orders), newKey())).jobRecordId,
    job: (id) => server.send('GET', `/jobs/${id}`),
  };
}

test('three workers that are killed at random store each job once, and erase what it held', async () => {
  const [jobs, random] = [inject('isShort') ? 1000 : 5000, seededRandom(inject('seed'))];
  const { table, submit, startWorker } = await setUp();
  await inParallel(jobs, 16, (n) => submit(`secret-${n}`, { sleepMs: 20 + random(40) }));
  const workers = await Promise.all(times(3, () => startWorker({ revives: true })));
  const count = (condition) => db.count(`etl_contract.jobs WHERE api = $1 AND ${condition}`, [table]);

  const kills = jobs / 200;
  for (let killed = 0; killed < kills; killed++) {
    await expect.poll(() => count(`status = 'SUCCEEDED'`)).toBeGreaterThan(killed * 180 + random(100));
    await workers[random(3)].kill();
  }
  await expect.poll(() => count(`status = 'SUCCEEDED'`)).toBe(jobs);
  expect(await tally(db.client, table)).toEqual({ whole: jobs, broken: 0 });
  expect(await count(`jobs::text LIKE '%secret%'`)).toBe(0);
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
