import { once } from 'node:events';
import { connect } from 'node:net';
import { setTimeout as sleep } from 'node:timers/promises';
import { expect, inject, onTestFinished, test } from 'vitest';
import { useDatabase } from '../support/database.js';
import { newKey, times } from '../support/serve.js';
import { asAdvised, batchOf, startReplica, tally } from './support/replica.js';

const db = useDatabase('postgres');
const MEMORY_LIMIT = 512_000_000;
const SECONDS = inject('isShort') ? 4 : 15;

async function setUp(config) {
  const table = await db.createTable();
  return { table, replica: await startReplica({ databaseUrl: db.url, table, ...config }) };
}

/** Successes a second while `width` clients each wait for their answer. */
async function measureCapacity(send, width) {
  const startedAt = performance.now();
  let served = 0;
  const client = async () => {
    while (performance.now() - startedAt < SECONDS * 500) if ((await send()).status === 200) served++;
  };
  await Promise.all(times(width, client));
  return { served, perSecond: served / ((performance.now() - startedAt) / 1000) };
}

/** Sends at a fixed rate, whatever the answers. */
async function flood(send, perSecond) {
  const startedAt = performance.now();
  const answers = [];
  let servedInTime = 0;
  const isRunning = () => performance.now() - startedAt < SECONDS * 1000;
  while (isRunning()) {
    while (answers.length < ((performance.now() - startedAt) / 1000) * perSecond && isRunning()) {
      answers.push(
        send().then((answer) => {
          if (answer.status === 200 && isRunning()) servedInTime++;
          return answer;
        }),
      );
    }
    await sleep(5);
  }
  return { answers: await Promise.all(answers), perSecond: servedInTime / SECONDS };
}

const percentile = (values, share) => Math.round(values.toSorted((a, b) => a - b)[Math.floor(values.length * share)]);

test.each([
  ['small batches', { busyMs: 100 }],
  ['batches of 1 MB', { busyMs: 1000, pad: 'x'.repeat(1_000_000) }],
])('at ten times its capacity in %s, a server refuses the excess quickly and keeps serving', async (_, orders) => {
  const { table, replica } = await setUp({ isHandWritten: true });
  const [before, after] = JSON.stringify(batchOf('NAME', { ...orders, pad: 'PAD' })).split('PAD');
  const pad = Buffer.from(orders.pad ?? '');
  const send = (key = newKey()) => {
    const [head, tail] = [before, after].map((text) => Buffer.from(text.replaceAll('NAME', key)));
    return replica.post('/process', Buffer.concat([head, pad, tail]), key);
  };
  const capacity = await measureCapacity(send, 10);

  const [held, heldKey] = [batchOf('held', { announce: true, sleepMs: SECONDS * 750 }), newKey()];
  const holder = replica.post('/process', held, heldKey);
  await expect.poll(() => replica.started).toHaveLength(1);
  const rival = sleep(SECONDS * 500).then(() => replica.post('/process', held, heldKey));
  const { answers, perSecond } = await flood(send, 10 * capacity.perSecond);

  const refused = answers.filter((answer) => answer.status !== 200);
  const delays = refused.map((answer) => answer.ms);
  const figures = {
    capacity: capacity.perSecond,
    kept: perSecond / capacity.perSecond,
    refused: refused.length / answers.length,
    refusalMedianMs: percentile(delays, 0.5),
    refusalP99Ms: percentile(delays, 0.99),
    conflictMs: (await rival).ms,
    peakBytes: await replica.peakBytes(),
  };
  console.log(figures);
  expect(new Set(refused.map(({ errorCode, headers }) => `${errorCode} ${headers?.['retry-after']}`))).toEqual(
    new Set(['etl_target_unavailable 1']),
  );
  expect([(await rival).status, (await holder).status, (await send()).status]).toEqual([409, 200, 200]);
  expect(await tally(db.client, table)).toEqual({
    whole: capacity.served + answers.length - refused.length + 2,
    broken: 0,
  });
  expect(figures.refusalMedianMs).toBeLessThan(250);
  expect(figures.refusalP99Ms).toBeLessThan(2000);
  expect(figures.conflictMs).toBeLessThan(500);
  expect(figures.peakBytes).toBeLessThan(MEMORY_LIMIT);
  // In the short form, the held connection and whole rounds of the slow target weigh too much for this share.
  expect(figures.kept).toBeGreaterThan(inject('isShort') ? 0.6 : 0.8);
});

test('a server that is bound by its CPU keeps serving ten times as many clients', async () => {
  const { replica } = await setUp();
  const body = Buffer.from(JSON.stringify(realRecords.slice(0, 200)));
  const send = () => replica.post('/process', body, newKey());
  const [calm, hammered] = [await measureCapacity(send, 30), await measureCapacity(send, 300)];
  console.log({ capacity: calm.perSecond, kept: hammered.perSecond / calm.perSecond });
  // The clients share the machine with the server, so the bound is looser than above.
  expect(hammered.perSecond / calm.perSecond).toBeGreaterThan(0.4);
});

const realRecords = times(1000, (n) => ({ id: `r${n}`, ...times(40, (at) => `é value ${n * at}`) }));
const emptyObjects = [{ id: 'a', v: times(340_000, () => ({})) }];

test.each([
  ['real records', 'tableTarget', realRecords],
  ['real records', 'a hand-written target', realRecords],
  ['empty objects', 'tableTarget', emptyObjects],
  ['empty objects', 'a hand-written target', emptyObjects],
])('a burst of the largest batches of %s through %s stays under 512 MB', async (_, target, batch) => {
  const { table, replica } = await setUp({ isHandWritten: target !== 'tableTarget' });
  const locker = await db.client.connect();
  await locker.query(`BEGIN; LOCK TABLE ${table}`);
  const body = Buffer.from(JSON.stringify(batch));
  const burst = Promise.all(times(400, () => replica.post('/process', body, newKey())));
  await sleep(4000);
  await locker.query('COMMIT').finally(() => locker.release());
  expect(new Set((await burst).map((answer) => answer.status))).toEqual(new Set([200, 503]));
  console.log({ peakBytes: await replica.peakBytes() });
  expect(await replica.peakBytes()).toBeLessThan(MEMORY_LIMIT);
});

test.each([
  ['a few bytes', 10],
  ['nearly 1 MB', 1_000_000],
])('uploads that stall after %s hold no connection and shut nobody out', async (_, sentBytes) => {
  const { table, replica } = await setUp({ poolSize: 1 });
  const key = newKey();
  const head = `POST /api/etl/process HTTP/1.1\r\nHost: a\r\nIdempotency-Key: ${key}\r\nContent-Length: 1048576\r\n\r\n`;
  const sockets = times(600, () => connect(replica.port, '127.0.0.1').on('error', () => {}));
  const abandon = () => sockets.map((socket) => socket.destroy());
  onTestFinished(abandon);
  const partial = Buffer.from(head + ' '.repeat(sentBytes));
  await Promise.all(
    sockets.map((socket) => once(socket, 'connect').then(() => new Promise((done) => socket.write(partial, done)))),
  );
  await sleep(1000);

  expect(await db.count('pg_stat_activity WHERE application_name = $1', [table])).toBe(0);
  expect((await replica.post('/process', batchOf('small'))).status).toBe(200);
  const large = batchOf('a', { pad: 'x'.repeat(1_000_000) });
  // The server may still be reading the crowd, which then looks no slower than this upload.
  expect((await asAdvised(() => replica.post('/process', large, key))).replayed).toBe('false');
  abandon();
  expect((await replica.post('/process', large, key)).replayed).toBe('true');
  expect(await replica.peakBytes()).toBeLessThan(MEMORY_LIMIT);
});

test('a body in a million chunks of one byte costs little more than its size', async () => {
  const { replica } = await setUp({ nodeFlags: ['--max-old-space-size=64'] });
  const socket = connect(replica.port, '127.0.0.1');
  onTestFinished(() => socket.destroy());
  socket.write('POST /api/etl/process HTTP/1.1\r\nHost: a\r\nTransfer-Encoding: chunked\r\n\r\n');
  socket.write(`${'1\r\n \r\n'.repeat(1_000_000)}2\r\n[]\r\n0\r\n\r\n`);
  expect(String((await once(socket, 'data'))[0])).toContain('200 OK');
  expect(await replica.peakBytes()).toBeLessThan(200_000_000);
});
