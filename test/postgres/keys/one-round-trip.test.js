// On a connection that leads straight to PostgreSQL, a transaction of one round trip has no BEGIN and no COMMIT.
import { postgresStore, tableTarget } from 'etl-contract/postgres';
import { describe, expect, onTestFinished, test, vi } from 'vitest';
import { findProgram, startPgBouncer } from '../../support/cluster.js';
import { hasPostgres, useDatabase } from '../../support/database.js';
import { gate, newKey, serve } from '../../support/serve.js';

/** The time limit with the key's lock, the key, and the rows. */
const WRITE = ['SELECT', 'INSERT', 'INSERT'];

/** A write with this option counts its rows, so its result is not known beforehand. */
const COUNTING = { onConflict: { key: ['id'], action: 'skip' } };

const SESSIONS = 'pg_stat_activity WHERE datname = current_database()';
const WAITING = `${SESSIONS} AND wait_event_type = 'Lock'`;

describe.runIf(hasPostgres)('a write in one round trip', () => {
  const db = useDatabase('postgres');

  /** Serves a table through one connection, and makes the first write, which reads the table's description. */
  async function start(columns = '', connectionString = db.url, { onConflict, ...options } = {}) {
    const table = await db.createTable(
      `id text, level text DEFAULT current_setting('transaction_isolation')${columns}`,
    );
    const pool = db.newPool({ connectionString, max: 1 });
    const seen = [];
    pool.on('connect', ({ connection }) => {
      connection.on('commandComplete', ({ text }) => seen.push(text.split(' ')[0]));
      connection.on('errorMessage', ({ code }) => seen.push(code));
    });
    const { api, process } = await serve({
      store: postgresStore(pool),
      target: tableTarget({ table, columns: ['id'], onConflict }),
      ...options,
    });
    async function write(id, key = newKey()) {
      seen.length = 0;
      return (await process([{ id }], { key })).status;
    }
    await write('first');
    const rows = () => db.query(`SELECT * FROM ${table} WHERE id <> 'first' ORDER BY id`);
    const keys = () => db.count('etl_contract.keys WHERE api = $1', [api.settings.name]);
    return { api, table, pool, seen, write, rows, keys };
  }

  async function behindPooler() {
    const bouncer = await startPgBouncer(db.url);
    onTestFinished(() => bouncer.remove());
    return bouncer.url;
  }

  /** Has another server hold a new key of this API. `release` lets its target go on to `finish`, and gives its status. */
  async function holdKey(api, finish) {
    const [held, released, key] = [gate(), gate(), newKey()];
    function target(_, { tx }) {
      held.open();
      return released.opened.then(() => finish(tx));
    }
    const other = await serve({ name: api.settings.name, store: db.store, target, onError() {} });
    const answer = other.process([{ id: 'a' }], { key });
    await held.opened;
    async function release() {
      released.open();
      return (await answer).status;
    }
    return { key, release };
  }

  /** Locks a table until the end of the test. */
  async function lock(table) {
    const locker = await db.newPool().connect();
    onTestFinished(() => locker.query('ROLLBACK').then(() => locker.release()));
    await locker.query(`BEGIN; LOCK TABLE ${table}`);
  }

  test('is the key and the rows, and nothing else', async () => {
    const { write, seen, rows, keys } = await start();
    expect([await write('a'), seen]).toEqual([200, WRITE]);
    expect([await rows(), await keys()]).toEqual([[{ id: 'a', level: 'read committed' }], 2]);
  });

  test('is stopped by a key that is taken, with no unique violation and no change to the ledger', async () => {
    const { api, write, seen, rows } = await start();
    const key = newKey();
    await write('a', key);
    const places = () => db.query(`SELECT ctid, mark FROM etl_contract.keys WHERE api = $1`, [api.settings.name]);
    const before = await places();
    expect([await write('a', key), seen.slice(0, 2)]).toEqual([200, ['SELECT', 'ET001']]);
    expect([await places(), (await rows()).length]).toEqual([before, 1]);
  });

  test('that counts its rows inserts the key with them, and never updates it', async () => {
    const { api, write, seen } = await start(', UNIQUE (id)', db.url, COUNTING);
    await db.query(`CREATE FUNCTION refuse() RETURNS trigger LANGUAGE plpgsql AS $$BEGIN RAISE 'no'; END$$;
      CREATE TRIGGER refuse BEFORE UPDATE ON etl_contract.keys EXECUTE FUNCTION refuse()`);
    onTestFinished(() => db.query('DROP FUNCTION refuse CASCADE'));
    for (const id of ['a', 'a']) expect([await write(id), seen]).toEqual([200, ['SELECT', 'SELECT', 'INSERT']]);
    const results = `SELECT result::json FROM etl_contract.keys WHERE api = $1 ORDER BY created_at OFFSET 1`;
    expect(await db.query(results, [api.settings.name])).toEqual([
      { result: { inserted: 1, updated: 0, unchanged: 0 } },
      { result: { inserted: 0, updated: 0, unchanged: 1 } },
    ]);
  });

  describe.each([
    ['directly', async () => db.url],
    ...(findProgram('pgbouncer') ? [['behind a pooler', behindPooler]] : []),
  ])('that counts its rows, and is sent %s,', (_, urlOf) => {
    test('is replayed while its table is locked', async () => {
      const { table, write, seen } = await start(', UNIQUE (id)', await urlOf(), { ...COUNTING, timeoutMs: 2000 });
      const key = newKey();
      await write('a', key);
      await lock(table);
      expect([await write('a', key), seen.includes('ET001')]).toEqual([200, true]);
    });

    test('gets a 409 at once while another server has its key', async () => {
      const url = await urlOf();
      const { api, write } = await start(', UNIQUE (id)', url, COUNTING);
      const [held, finish] = [gate(), gate()];
      function target(_, { tx }) {
        held.open();
        return finish.opened.then(() => tx.query('SELECT'));
      }
      const other = await serve({ name: api.settings.name, store: db.store, target });
      const key = newKey();
      const first = other.process([{ id: 'a' }], { key });
      await held.opened;
      expect(await write('a', key)).toBe(409);
      finish.open();
      expect((await first).status).toBe(200);
    });
  });

  test.each([
    ['a plain write', {}],
    ['a write that counts', COUNTING],
    ['a transform', { transform: (record) => record }],
    ['a hand-written target', { target: (_, { tx }) => tx.query('SELECT') }],
  ])('does not go on waiting for a ledger that is locked, with %s', async (_, options) => {
    const { write } = await start(', UNIQUE (id)', db.url, { ...options, timeoutMs: 500 });
    await write('a');
    await lock('etl_contract.keys');
    expect(await write('b')).toBe(503);
    await vi.waitFor(async () => expect(await db.count(WAITING)).toBe(0), 2000);
  });

  test.each([
    ['a plain write', {}],
    ['a hand-written target', { target: (_, { tx }) => tx.query('SELECT') }],
  ])('gets its 409 while CREATE INDEX on the ledger waits for the key’s holder, with %s', async (_, options) => {
    const { api, write } = await start('', db.url, { ...options, timeoutMs: 1000 });
    const { key, release } = await holdKey(api, (tx) => tx.query('SELECT'));
    const indexing = db.query('BEGIN; CREATE INDEX ON etl_contract.keys (api); ROLLBACK');
    await expect.poll(() => db.count(WAITING)).toBe(1);
    expect([await write('a', key), await release()]).toEqual([409, 200]);
    await indexing;
  });

  test('runs a hand-written target if the key’s holder fails just before the key is inserted', async () => {
    const target = vi.fn((_, { tx }) => tx.query('SELECT'));
    const { api, write, keys } = await start('', db.url, { target });
    // This trigger lets the test hold a request back between the key's lock and its INSERT.
    await db.query(`CREATE FUNCTION pause() RETURNS trigger LANGUAGE plpgsql AS
        'BEGIN PERFORM pg_advisory_lock_shared(1), pg_advisory_unlock_shared(1); RETURN NULL; END';
      CREATE TRIGGER pause BEFORE INSERT ON etl_contract.keys EXECUTE FUNCTION pause()`);
    onTestFinished(() => db.query('DROP FUNCTION pause CASCADE'));
    const { key, release } = await holdKey(api, () => Promise.reject(new Error('The holder fails.')));

    const pauser = db.newPool({ max: 1 });
    await pauser.query('SELECT pg_advisory_lock(1)');
    const second = write('a', key);
    await expect.poll(() => db.count(WAITING)).toBe(1);
    expect(await release()).toBe(500);
    await expect.poll(() => db.count(`${SESSIONS} AND state LIKE 'idle in%'`)).toBe(0);
    await pauser.query('SELECT pg_advisory_unlock(1)');
    expect([await second, target.mock.calls.length, await keys()]).toEqual([200, 2, 2]);
  });

  test.runIf(findProgram('pgbouncer'))('has its BEGIN and COMMIT behind a pooler', async () => {
    const { write, seen } = await start('', await behindPooler());
    expect([await write('a'), seen]).toEqual([200, ['BEGIN', 'SELECT', 'INSERT', 'COMMIT']]);
  });

  test.each([
    ['at once', ', UNIQUE (id)'],
    ['at the commit', ', UNIQUE (id) DEFERRABLE INITIALLY DEFERRED'],
  ])('keeps no key if its rows are refused %s', async (_, constraint) => {
    const { write, keys } = await start(constraint);
    expect([await write('first'), await keys()]).toEqual([422, 1]);
  });

  test.each(['repeatable read', 'serializable'])('is READ COMMITTED after the default became %s', async (level) => {
    const { pool, write, seen, rows } = await start();
    await pool.query(`SELECT set_config('default_transaction_isolation', $1, false)`, [level]);
    expect([await write('a'), seen]).toEqual([200, ['ET004', 'BEGIN', ...WRITE, 'COMMIT']]);
    expect([await write('b'), seen]).toEqual([200, ['BEGIN', ...WRITE, 'COMMIT']]);
    expect((await rows()).map((row) => row.level)).toEqual(['read committed', 'read committed']);
  });

  test.each([
    ['has left a transaction open', (pool) => pool.query('BEGIN')],
    ['opens a transaction without waiting for it', (pool) => pool.once('acquire', (client) => client.query('BEGIN'))],
  ])('is committed where the host %s', async (_, meddle) => {
    const { pool, write, rows, keys } = await start();
    await meddle(pool);
    expect([await write('a'), (await rows()).length, await keys()]).toEqual([200, 1, 2]);
  });
});
