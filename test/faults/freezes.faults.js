import { expect, onTestFinished, test } from 'vitest';
import { uniqueName, useDatabase } from '../support/database.js';
import { newKey, times } from '../support/serve.js';
import { startProxy } from './support/proxy.js';
import { batchOf, startReplica, tally } from './support/replica.js';

const db = useDatabase('postgres');
const TIMEOUT_MS = 1500;
const MARGIN_MS = 1000;

async function setUp(more) {
  const [table, proxy] = [await db.createTable(), await startProxy(db.url)];
  const replica = await startReplica({ databaseUrl: proxy.url, table, options: { timeoutMs: TIMEOUT_MS }, ...more });
  const busySessions = () => db.count(`pg_stat_activity WHERE application_name = $1 AND state <> 'idle'`, [table]);
  return { table, proxy, replica, busySessions };
}

/** The heir has the default timeout: it is the holder's own limit that counts. */
async function expectTakeover(heir, batch, key) {
  expect((await heir.post('/process', batch, key)).status).toBe(409);
  const retry = () => heir.post('/process', batch, key);
  await expect.poll(retry, { timeout: TIMEOUT_MS + MARGIN_MS }).toMatchObject({ status: 200, replayed: 'false' });
}

function expectTimely503(answers) {
  for (const { errorCode, ms } of answers)
    expect([errorCode, ms < TIMEOUT_MS + MARGIN_MS]).toEqual(['etl_target_unavailable', true]);
}

test.each([
  ['between statements', { sleepMs: 500 }],
  ['within a statement', { busyMs: 1200 }],
])('a server that is stopped %s frees its key, and commits nothing when it wakes', async (_, orders) => {
  const { table, replica } = await setUp({ isHandWritten: true });
  const heir = await startReplica({ databaseUrl: db.url, table });
  const [batch, key] = [batchOf('a', { announce: true, ...orders }), newKey()];
  const first = replica.post('/process', batch, key);
  await expect.poll(() => replica.started).toHaveLength(1);
  replica.signal('SIGSTOP');
  await expectTakeover(heir, batch, key);
  replica.signal('SIGCONT');
  expect((await first).status).toBe(503);
  expect([(await replica.post('/process', batch, key)).replayed, await tally(db.client, table)]).toEqual([
    'true',
    { whole: 1, broken: 0 },
  ]);
});

test.each([false, true])(
  'a server that is cut off halfway through a message frees its key (hand-written: %s)',
  async (isHandWritten) => {
    const { table, proxy, replica, busySessions } = await setUp({ isHandWritten });
    const heir = await startReplica({ databaseUrl: db.url, table });
    const [batch, key] = [batchOf('a', { note: 'in the payload' }), newKey()];
    proxy.inspect = ({ bytes }) => bytes.includes('in the payload') && 'stall';
    const first = replica.post('/process', batch, key);
    await expect.poll(() => db.count(`pg_locks WHERE locktype = 'advisory'`)).toBeGreaterThan(0);
    await expectTakeover(heir, batch, key);
    expectTimely503([await first]);
    expect([await busySessions(), await tally(db.client, table)]).toEqual([0, { whole: 1, broken: 0 }]);
  },
);

test('a key is freed also where the pool switches to a role that cannot see its sessions', async () => {
  const [table, proxy] = [await db.createTable(), await startProxy(db.url)];
  const [login, role] = [uniqueName('login'), uniqueName('role')];
  await db.query(`CREATE ROLE ${role}; CREATE ROLE ${login} LOGIN NOINHERIT PASSWORD '${login}' IN ROLE ${role};
    GRANT USAGE ON SCHEMA etl_contract TO ${role}; GRANT ALL ON ${table}, etl_contract.keys TO ${role}`);
  onTestFinished(() => db.query(`DROP OWNED BY ${role}; DROP ROLE ${login}, ${role}`));
  const switching = (url) =>
    Object.assign(new URL(url), { username: login, password: login, search: `options=-c%20role%3D${role}` }).href;
  const replica = await startReplica({ databaseUrl: switching(proxy.url), table, options: { timeoutMs: TIMEOUT_MS } });
  const heir = await startReplica({ databaseUrl: switching(db.url), table });
  const [batch, key] = [batchOf('a', { note: 'in the payload' }), newKey()];
  proxy.inspect = ({ bytes }) => bytes.includes('in the payload') && 'stall';
  const first = replica.post('/process', batch, key);
  await expect.poll(() => db.count(`pg_locks WHERE locktype = 'advisory'`)).toBeGreaterThan(0);
  await expectTakeover(heir, batch, key);
  expectTimely503([await first]);
});

test.each([
  ['before its claim commits', 'pick_jobs', 3],
  ['as it completes', 'finish_jobs', 0],
  ['between completion and commit', 'finish_jobs', 3],
])('a worker that is cut off halfway through a message %s loses its job', async (_, marker, messagesLater) => {
  const worker = { jobTimeoutMs: 1000, pollIntervalMs: 3_600_000 };
  const { table, proxy, replica } = await setUp({ isHandWritten: true, poolSize: 1, worker });
  const stalled = new Promise((resolve) => {
    let left = Infinity;
    proxy.inspect = ({ from, bytes }) => {
      if (from !== 'client') return undefined;
      if (bytes.includes(marker)) left = messagesLater;
      return left-- === 0 && !resolve() && 'stall';
    };
  });
  await replica.post('/jobs', batchOf('a'), newKey());
  await stalled;
  replica.signal('SIGSTOP');
  await startReplica({ databaseUrl: db.url, table, serves: false, worker: {} });
  await expect.poll(() => tally(db.client, table), { timeout: 10_000 }).toEqual({ whole: 1, broken: 0 });
});

test('an unkeyed commit that gets no reply is a 500 at the deadline, never a 503', async () => {
  const { table, proxy, replica } = await setUp();
  proxy.inspect = ({ from, bytes }) => from === 'database' && bytes.includes('COMMIT\0') && 'stall';
  const { errorCode, ms } = await replica.post('/process', batchOf('a'));
  expect([errorCode, ms < TIMEOUT_MS + MARGIN_MS, await db.count(table)]).toEqual(['etl_target_failure', true, 3]);
});

test.each([
  ['in JavaScript', { sleepMs: 600_000 }],
  ['in SQL', { busyMs: 600_000 }],
])('a target that never returns %s gets a timely answer and leaks no connection', async (_, orders) => {
  const { replica, busySessions } = await setUp({ isHandWritten: true, poolSize: 2 });
  expectTimely503(
    await Promise.all(times(6, (n) => replica.post('/process', batchOf(n, orders), n % 2 ? newKey() : undefined))),
  );
  await expect.poll(busySessions, { timeout: MARGIN_MS }).toBe(0);
  expect((await replica.post('/process', batchOf('after'))).status).toBe(200);
});

test.each(['the target', 'the ledger'])(
  'a lock on the table of %s gets a timely answer and leaks no connection',
  async (which) => {
    const { table, replica, busySessions } = await setUp({ poolSize: 2 });
    const locker = await db.client.connect();
    onTestFinished(() => locker.release(true));
    await locker.query(`BEGIN; LOCK TABLE ${which === 'the target' ? table : 'etl_contract.keys'}`);
    const keys = times(6, newKey);
    expectTimely503(await Promise.all(keys.map((key) => replica.post('/process', batchOf(key), key))));
    await expect.poll(busySessions, { timeout: MARGIN_MS }).toBe(0);
    await locker.query('COMMIT');
    for (const key of keys) expect((await replica.post('/process', batchOf(key), key)).replayed).toBe('false');
  },
);

test.each(['to new connections', 'on open connections'])(
  'a database that stays silent %s gets a timely answer and leaks none',
  async (how) => {
    const { proxy, replica } = await setUp({ poolSize: 3, isHandWritten: true });
    const burst = () => Promise.all(times(6, (n) => replica.post('/process', batchOf(n), newKey())));
    if (how === 'on open connections') await burst();
    Object.assign(proxy, { isSilent: true, inspect: () => 'stall' });
    expectTimely503(await burst());
    await expect.poll(() => proxy.openClients, { timeout: 6000 }).toBe(0);
    Object.assign(proxy, { isSilent: false, inspect: undefined });
    expect((await burst()).map((answer) => answer.status)).toEqual(times(6, () => 200));
  },
);
