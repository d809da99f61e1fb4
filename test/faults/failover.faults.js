import { expect, test } from 'vitest';
import { newKey, times } from '../support/serve.js';
import { startOwnServer } from './support/own-server.js';
import { asAdvised, batchOf, startReplica, tally } from './support/replica.js';

const WAITING = `FROM pg_stat_activity WHERE wait_event = 'SyncRep'`;

async function setUp(settings = '') {
  const primary = await startOwnServer();
  const standby = await startOwnServer({ standbyOf: primary });
  await primary.pool.query(`ALTER SYSTEM SET synchronous_standby_names = '*'`);
  await primary.pool.query('SELECT pg_reload_conf()');
  const count = async (from) => (await primary.pool.query(`SELECT ${from}`)).rowCount;
  await expect.poll(() => count(`FROM pg_stat_replication WHERE sync_state = 'sync'`)).toBe(1);
  const databaseUrl = `${primary.replicaConfig.databaseUrl}?options=${encodeURIComponent(settings)}`;
  const replica = await startReplica({ ...primary.replicaConfig, databaseUrl, options: { timeoutMs: 1000 } });

  async function failOver() {
    await primary.crash();
    await standby.promote();
    return startReplica(standby.replicaConfig);
  }
  return { primary, standby, replica, count, failOver };
}

test('after a standby is promoted, every acknowledged key replays', async () => {
  const { standby, replica, failOver } = await setUp();
  const keys = times(60, newKey);
  const send = (server) =>
    Promise.all(keys.map((key, n) => asAdvised(() => server.post(n % 3 ? '/process' : '/jobs', batchOf(key), key))));
  expect(new Set((await send(replica)).map((answer) => answer.status))).toEqual(new Set([200, 202]));
  expect(new Set((await send(await failOver())).map((answer) => answer.replayed))).toEqual(new Set(['true']));
  expect(await tally(standby.pool, 'batches')).toEqual({ whole: 40, broken: 0 });
});

test.each([
  ['/process', 'pg_terminate_backend'],
  ['/process', 'pg_cancel_backend'],
  ['/jobs', 'pg_cancel_backend'],
])(
  'a commit on %s that only the primary has after %s is not acknowledged until the standby has it',
  async (path, interrupt) => {
    const { standby, replica, count, failOver } = await setUp();
    const [batch, key] = [batchOf('a'), newKey()];
    await standby.crash();
    const first = replica.post(path, batch, key);
    await expect.poll(() => count(`${interrupt}(pid) ${WAITING}`), { interval: 5 }).toBe(1);
    await expect.poll(() => count('FROM etl_contract.keys')).toBe(1);
    expect([(await first).status, (await replica.post(path, batch, key)).status]).toEqual([503, 503]);

    await standby.start();
    expect((await asAdvised(() => replica.post(path, batch, key))).replayed).toBe('true');
    expect((await (await failOver()).post(path, batch, key)).replayed).toBe('true');
  },
);

test('a commit that waits for the standby past its deadline is not ended by a rival', async () => {
  const { standby, replica, count } = await setUp();
  const [batch, key] = [batchOf('a'), newKey()];
  await standby.crash();
  expect((await replica.post('/process', batch, key)).status).toBe(503);
  expect([(await replica.post('/process', batch, key)).status, await count(WAITING)]).toEqual([409, 1]);
  expect((await replica.post('/process', batch)).errorCode).toBe('etl_target_failure');
  await standby.start();
  expect((await asAdvised(() => replica.post('/process', batch, key))).replayed).toBe('true');
});

test.each(['off', 'local'])('under synchronous_commit = %s, no write or replay outruns the standby', async (level) => {
  const { standby, replica } = await setUp(`-c synchronous_commit=${level}`);
  const [earlier, key] = [newKey(), newKey()];
  expect((await replica.post('/process', batchOf('a'), earlier)).status).toBe(200);
  await standby.crash();
  const answers = [
    await replica.post('/process', batchOf('b'), key),
    await replica.post('/process', batchOf('a'), earlier),
  ];
  expect(answers.map((answer) => answer.status)).toEqual([503, 503]);
  await standby.start();
});
