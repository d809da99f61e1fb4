// Whatever one tenant does, a quiet one gets no 503 and an answer within a second.
import { once } from 'node:events';
import { connect } from 'node:net';
import { setTimeout as sleep } from 'node:timers/promises';
import { expect, inject, test } from 'vitest';
import { useDatabase } from '../support/database.js';
import { newKey, times } from '../support/serve.js';
import { batchOf, startReplica, tally } from './support/replica.js';

const db = useDatabase('postgres');
const SECONDS = inject('isShort') ? 3 : 8;
const MEGABYTE = { pad: 'x'.repeat(1_000_000) };

async function setUp(config) {
  const table = await db.createTable();
  return { table, replica: await startReplica({ databaseUrl: db.url, table, isHandWritten: true, ...config }) };
}

/** Five requests a second, in turn a write, a job and that job's status. */
async function expectQuietTenantServed(replica, orders) {
  const headers = () => ({ 'x-tenant': 'quiet', 'idempotency-key': newKey() });
  const post = (path) => replica.send('POST', path, JSON.stringify(batchOf(newKey(), orders)), headers());
  const { jobRecordId } = await post('/jobs');
  const requests = [
    () => post('/process'),
    () => post('/jobs'),
    () => replica.send('GET', `/jobs/${jobRecordId}`, undefined, headers()),
  ];
  const answers = await Promise.all(times(5 * SECONDS, (n) => sleep(200 * n).then(requests[n % 3])));
  const slowestMs = Math.max(...answers.map(({ ms }) => ms));
  console.log({ slowestMs });
  expect(new Set(answers.map(({ status }) => status))).toEqual(new Set([200, 202]));
  expect(slowestMs).toBeLessThan(1000);
}

/** Keeps `width` requests under way until the returned function is called, which gives their statuses. */
function flood(width, send) {
  const statuses = new Set();
  const endsAt = performance.now() + 4000 * SECONDS;
  let isOn = true;
  const clients = times(width, async () => {
    while (isOn && performance.now() < endsAt) {
      const { status } = await send();
      statuses.add(status);
      if (status !== 200) await sleep(100);
    }
  });
  return async () => {
    isOn = false;
    await Promise.all(clients);
    return statuses;
  };
}

test('beside requests that wait on a row lock', async () => {
  const { table, replica } = await setUp();
  await db.query(`CREATE UNIQUE INDEX ON ${table} ((data ->> 'id'))`);
  const locker = await db.client.connect();
  await locker.query(`BEGIN; INSERT INTO ${table} VALUES ('{"id":"locked/0"}')`);
  const waiting = times(100, () => replica.post('/process', batchOf('locked'), newKey()));
  await expect.poll(() => db.count(`pg_locks WHERE locktype = 'transactionid' AND NOT granted`)).toBe(8);
  await expectQuietTenantServed(replica).finally(() => locker.query('ROLLBACK').finally(() => locker.release()));
  expect((await Promise.all(waiting)).filter(({ status }) => status === 200)).toHaveLength(1);
});

test.each([
  ['small batches', 300, { busyMs: 100 }, undefined],
  ['batches of 1 MB', 60, { busyMs: 500, ...MEGABYTE }, MEGABYTE],
])('beside a flood of %s', async (_, width, orders, quietOrders) => {
  const { replica } = await setUp();
  const body = Buffer.from(JSON.stringify(batchOf('flood', orders)));
  const stop = flood(width, () => replica.post('/process', body, newKey()));
  await sleep(1000);
  await expectQuietTenantServed(replica, quietOrders).finally(stop);
  expect(await stop()).toEqual(new Set([200, 503]));
});

test('beside slow uploads', async () => {
  const { replica } = await setUp();
  const head = 'POST /api/etl/process HTTP/1.1\r\nHost: a\r\nContent-Length: 1048576\r\n\r\n';
  const partial = Buffer.from(head + ' '.repeat(1_000_000));
  const stop = flood(60, async () => {
    const socket = connect(replica.port, '127.0.0.1').on('error', () => {});
    socket.write(partial);
    const drip = setInterval(() => socket.write(' '), 50);
    await Promise.race([once(socket, 'data').then(() => sleep(400)), sleep(2000)]);
    clearInterval(drip);
    socket.destroy();
    return {};
  });
  await sleep(1000);
  await expectQuietTenantServed(replica, MEGABYTE).finally(stop);
});

test.each([
  ['the same body', () => 'a'],
  ['different bodies', String],
])('forty requests under one key with %s keep to the memory bound while the pool is busy', async (_, nameOf) => {
  const { table, replica } = await setUp({ poolSize: 1, nodeFlags: ['--max-old-space-size=256'] });
  const busy = replica.post('/process', batchOf('busy', { announce: true, sleepMs: 3000 }));
  await expect.poll(() => replica.started).toHaveLength(1);
  const [key, v] = [newKey(), times(340_000, () => ({}))];
  const bodies = times(40, (n) => Buffer.from(JSON.stringify(batchOf(nameOf(n), { v }))));
  const answers = await Promise.all(bodies.map((body) => replica.post('/process', body, key)));
  expect(answers.filter(({ status }) => ![200, 409, 422, 503].includes(status))).toEqual([]);
  expect([(await busy).status, await tally(db.client, table)]).toEqual([200, { whole: 2, broken: 0 }]);
});
