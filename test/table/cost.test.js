// What a hard batch costs: its round trips, its waits, the row versions that it leaves and the partitions that it locks.
import { runJob } from 'etl-contract';
import { postgresStore, tableTarget } from 'etl-contract/postgres';
import { describe, expect, onTestFinished, test } from 'vitest';
import { hasPostgres, uniqueName, useDatabase } from '../support/database.js';
import { newKey, serve, times } from '../support/serve.js';
import { countRoundTrips, serveTable, upsertBy } from '../support/tables.js';

const TREE = 'id text PRIMARY KEY, up text, v int CHECK (v > 0)';
const LINK = 'ALTER TABLE % ADD FOREIGN KEY (up) REFERENCES %';
const columns = ['id', 'up', 'v'];

describe.runIf(hasPostgres)('the cost on PostgreSQL', () => {
  const db = useDatabase('postgres');
  const limits = { maxBatchRecords: 10_000, maxPayloadBytes: 4_000_000 };

  test.each([
    ['a check', (n) => ({ id: `r${n}`, v: n % 3 })],
    ['a value that only the database can judge', (n) => ({ id: `r${n}`, address: `10.0.0.${n % 3 ? 1 : `x${n}`}` })],
    ['a chain of orphans', (n) => ({ id: `r${n}`, up: `r${n + 1}` })],
    ['versions of one key', (n) => ({ id: 'r', v: n % 3 })],
    ['versions that break a deferred key', () => ({ id: 'r', up: 'none' }), `${LINK} INITIALLY DEFERRED`],
  ])('the round trips do not grow with the records that are bad by %s', async (_, record, after = LINK) => {
    const pool = countRoundTrips(db.newPool({ max: 1 }));
    const options = { columns: [...columns, 'address'], onConflict: upsertBy('id'), after };
    const { skip, table } = await serveTable(db, `${TREE}, address inet`, options, {
      store: postgresStore(pool),
      ...limits,
    });
    const trips = [];
    for (const size of [30, 30, 3000]) {
      await db.query(`TRUNCATE ${table}`);
      pool.trips = 0;
      expect((await skip(times(size, record))).split(',').length).toBeGreaterThanOrEqual(size / 3);
      trips.push(pool.trips);
    }
    expect(trips[2]).toBe(trips[1]);
  });

  test("a new principal's rows are found by their key, and not by another index that starts with the principal", async () => {
    const after = [
      'CREATE INDEX ON % (tenant, v)',
      'ALTER TABLE % SET (autovacuum_enabled = false)',
      `INSERT INTO % SELECT 'other', n, n FROM generate_series(1, 1000) n`,
      'ANALYZE %',
    ];
    const options = { columns: ['id', 'v'], principalColumn: 'tenant', onConflict: upsertBy(['tenant', 'id']), after };
    let scanned;
    async function around({ tx }, run) {
      await run();
      [scanned] = (
        await tx.query(`SELECT pg_stat_get_xact_numscans('${table}_tenant_v_idx'::regclass)::int AS n`)
      ).rows;
    }
    const definition = 'tenant text, id text, v int NOT NULL, PRIMARY KEY (tenant, id)';
    const { write, table } = await serveTable(db, definition, options, { around });
    await write(times(500, (v) => ({ id: `r${v}`, v })));
    expect(await write(times(500, (n) => ({ id: `r${n}` })))).toBe('0 0 500');
    expect(scanned).toEqual({ n: 0 });
  });

  test('a search waits for a rival that does not wait for it, in one attempt', async () => {
    const { api, table } = await serveTable(db, TREE, { columns, onConflict: upsertBy('id'), after: LINK });
    const rival = await db.client.connect();
    onTestFinished(() => rival.release());
    await rival.query(`BEGIN; INSERT INTO ${table} VALUES ('b')`);
    const options = { principal: 'p', key: newKey(), onInvalid: 'skip' };
    const { jobRecordId } = await api.submitJob([{ id: 'a', v: 0 }, { id: 'b' }], options);
    const running = runJob(api, jobRecordId);
    // Each time that the search's limit on waiting runs out, it starts a new wait.
    const waits = new Set();
    async function countWaits() {
      const sql = `SELECT waitstart::text FROM pg_locks JOIN pg_stat_activity USING (pid)
        WHERE datname = current_database() AND waitstart IS NOT NULL`;
      for (const { waitstart } of await db.query(sql)) waits.add(waitstart);
      return waits.size;
    }
    await expect.poll(countWaits).toBeGreaterThan(2);
    await rival.query('COMMIT');
    expect(await running).toBe('succeeded');
  });

  test('the versions of one key are not all kept for PostgreSQL to walk through', async () => {
    const options = { columns: ['id', 'v'], onConflict: upsertBy('id') };
    const { write, table } = await serveTable(db, 'id text PRIMARY KEY, v int', options, limits);
    await db.query('CREATE EXTENSION IF NOT EXISTS pageinspect');
    expect(await write(times(5000, (v) => ({ id: 'a', v })))).toBe('1 4999 0');
    const committed = `generate_series(0, (pg_relation_size('${table}') / 8192)::int - 1) page,
      heap_page_items(get_raw_page('${table}', page)) WHERE pg_xact_status(t_xmin::text::xid8) = 'committed'`;
    expect(await db.count(committed)).toBeLessThan(200);
  });

  test('a batch locks only the partitions that it touches', async () => {
    const table = uniqueName('t');
    const partition = (n) => `CREATE TABLE ${table}_${n} PARTITION OF ${table} FOR VALUES FROM (${n}) TO (${n + 1})`;
    await db.query(`CREATE TABLE ${table} (day int, id text, v int NOT NULL, w int, PRIMARY KEY (day, id), UNIQUE (day, w))
      PARTITION BY RANGE (day); ${times(200, partition).join(';')}`);
    const target = tableTarget({ table, columns: ['day', 'id', 'v', 'w'], onConflict: upsertBy(['day', 'id']) });
    const { post } = await serve({ store: db.store, target, extendedProblems: true, timeoutMs: 5000 });
    const send = async (records) => (await post('/process?onInvalid=skip', records)).json;
    const records = (more) => times(300, (n) => ({ day: (n % 2) * 199, id: `r${n}`, ...more(n) }));

    const holder = await db.client.connect();
    onTestFinished(() => holder.query('ROLLBACK').finally(() => holder.release()));
    await holder.query(`BEGIN; LOCK TABLE ${table}_100`);
    expect((await send(records(() => ({ v: 1 })))).result).toEqual({ inserted: 300, updated: 0, unchanged: 0 });
    expect(await send(records((n) => ({ w: n === 299 ? 1 : n })))).toMatchObject({
      rejected: [{ index: 299, rule: 'constraint_unique' }],
      result: { inserted: 0, updated: 299, unchanged: 0 },
    });
  });
});
