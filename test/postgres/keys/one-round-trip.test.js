// On a connection that leads straight to PostgreSQL, a transaction of one round trip has no BEGIN and no COMMIT.
import { postgresStore, tableTarget } from 'etl-contract/postgres';
import { describe, expect, onTestFinished, test, vi } from 'vitest';
import { findProgram, startPgBouncer } from '../../support/cluster.js';
import { hasPostgres, useDatabase } from '../../support/database.js';
import { newKey, serve } from '../../support/serve.js';

/** The time limit with the key's lock, the key, and the rows. */
const WRITE = ['SELECT', 'INSERT', 'INSERT'];

describe.runIf(hasPostgres)('a write in one round trip', () => {
  const db = useDatabase('postgres');

  /** Serves a table through one connection, and makes the first write, which reads the table's description. */
  async function start(columns = '', connectionString = db.url, options = {}) {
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
      target: tableTarget({ table, columns: ['id'] }),
      ...options,
    });
    async function write(id, key = newKey()) {
      seen.length = 0;
      return (await process([{ id }], { key })).status;
    }
    await write('first');
    const rows = () => db.query(`SELECT * FROM ${table} WHERE id <> 'first' ORDER BY id`);
    const keys = () => db.count('etl_contract.keys WHERE api = $1', [api.settings.name]);
    return { api, pool, seen, write, rows, keys };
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

  test('does not go on waiting in the database for a ledger that is locked', async () => {
    const { write } = await start('', db.url, { timeoutMs: 500 });
    const locker = await db.newPool().connect();
    onTestFinished(() => locker.release(true));
    await write('a');
    await locker.query('BEGIN; LOCK TABLE etl_contract.keys');
    expect(await write('b')).toBe(503);
    const waiting = `pg_stat_activity WHERE datname = current_database() AND wait_event_type = 'Lock'`;
    await vi.waitFor(async () => expect(await db.count(waiting)).toBe(0), 2000);
    await locker.query('ROLLBACK');
  });

  test.runIf(findProgram('pgbouncer'))('has its BEGIN and COMMIT behind a pooler', async () => {
    const bouncer = await startPgBouncer(db.url);
    onTestFinished(() => bouncer.remove());
    const { write, seen } = await start('', bouncer.url);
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
