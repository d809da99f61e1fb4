// The store looks for a request's key in the ledger before a transform runs, and before a write that counts its rows.
import { createEtlApi, receipt } from 'etl-contract';
import { postgresStore, tableTarget } from 'etl-contract/postgres';
import { describe, expect, onTestFinished, test, vi } from 'vitest';
import { hasPostgres, useDatabase } from '../../support/database.js';
import { newKey } from '../../support/serve.js';

describe.runIf(hasPostgres)('the look-up of a key', () => {
  const db = useDatabase();

  async function start(poolOptions, options) {
    const pool = db.newPool({ max: 1, ...poolOptions });
    const transform = vi.fn((record) => record);
    const target = tableTarget({ table: await db.createTable(), jsonColumn: 'data' });
    const api = createEtlApi({
      name: newKey(),
      store: postgresStore(pool),
      target,
      transform,
      onError() {},
      ...options,
    });
    const send = (key = newKey()) => api.process([{ id: key }], { principal: 'a', key });
    // Statements are prepared only from a connection's second round trip.
    await send();
    return { pool, transform, send };
  }

  /** Counts how often ten requests read the whole ledger. */
  async function fullScansIn(pool, send) {
    const question = 'SELECT seq_scan FROM pg_stat_user_tables WHERE relid = $1::regclass';
    async function fullScans() {
      await pool.query('SELECT pg_stat_force_next_flush()');
      return (await pool.query(question, ['etl_contract.keys'])).rows[0].seq_scan;
    }
    const before = await fullScans();
    for (let sent = 0; sent < 10; sent++) await send();
    return (await fullScans()) - before;
  }

  test.each([
    ['the time limit', {}, { timeoutMs: 1500 }],
    ['the time limit, under a longer lock_timeout', { lock_timeout: 60_000 }, { timeoutMs: 1500 }],
    ['a shorter lock_timeout', { lock_timeout: 100 }, { timeoutMs: 60_000, retry: { baseDelayMs: 1 } }],
  ])('waits for a locked ledger only until %s', async (_, poolOptions, options) => {
    const { send, transform } = await start(poolOptions, options);
    const locker = await db.client.connect();
    onTestFinished(() => locker.query('ROLLBACK').finally(() => locker.release()));
    await locker.query('BEGIN; LOCK TABLE etl_contract.keys');
    await expect(send()).rejects.toMatchObject({ status: 503 });
    const waiting = () => db.count(`pg_stat_activity WHERE datname = $1 AND wait_event_type = 'Lock'`, [db.name]);
    await expect.poll(waiting, { timeout: 3000 }).toBe(0);
    expect(transform).toHaveBeenCalledTimes(1);
  });

  test('uses the index even if the ledger was tiny when it was planned, and leaves no setting behind', async () => {
    await db.query('ANALYZE etl_contract.keys');
    const { pool, send } = await start();
    expect(await fullScansIn(pool, send)).toBe(0);
    const settings = `SELECT current_setting('enable_seqscan') AS scans, current_setting('lock_timeout') AS wait`;
    expect((await pool.query(settings)).rows).toEqual([{ scans: 'on', wait: '0' }]);
  });

  test.each(['on', 'off'])(
    'uses the index before an upsert, which then runs with enable_seqscan %s',
    async (setting) => {
      const table = `upserts_${setting}`;
      await db.query(`ANALYZE etl_contract.keys;
      CREATE TABLE ${table} (id text PRIMARY KEY, scans text DEFAULT current_setting('enable_seqscan'))`);
      const target = tableTarget({ table, columns: ['id'], onConflict: { key: ['id'], action: 'skip' } });
      const { pool, send } = await start({ options: `-c enable_seqscan=${setting}` }, { target, transform: undefined });
      expect(await fullScansIn(pool, send)).toBe(0);
      expect((await pool.query(`SELECT DISTINCT scans FROM ${table}`)).rows).toEqual([{ scans: setting }]);
    },
  );

  test.each(['read\\ committed', 'repeatable\\ read', 'serializable'])('finds a replay under %s', async (level) => {
    const { send, transform } = await start({ options: `-c default_transaction_isolation=${level}` });
    const key = newKey();
    expect([(await send(key)).replayed, (await send(key)).replayed]).toEqual([false, true]);
    expect(transform).toHaveBeenCalledTimes(2);
  });

  // PostgreSQL keeps such locks for as long as any older transaction is open, and fails everyone when it has no more room.
  test('takes no predicate locks where the default level is serializable', async () => {
    const older = await db.client.connect();
    onTestFinished(() => older.query('ROLLBACK').finally(() => older.release()));
    await older.query('BEGIN ISOLATION LEVEL SERIALIZABLE; SELECT 1');
    const { send } = await start(
      { options: '-c default_transaction_isolation=serializable' },
      { target: () => receipt({}) },
    );
    for (let sent = 0; sent < 5; sent++) await send();
    const locks = `pg_locks JOIN pg_database ON oid = database WHERE datname = $1 AND mode = 'SIReadLock'`;
    expect(await db.count(locks, [db.name])).toBe(0);
  });
});
