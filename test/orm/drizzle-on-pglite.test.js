// How a host tests its own target without a server.
import { sql } from 'drizzle-orm';
import { bigint, pgTable, text } from 'drizzle-orm/pg-core';
import { drizzle } from 'drizzle-orm/pglite';
import { createEtlApi, drainJobs } from 'etl-contract';
import { drizzleStore } from 'etl-contract/drizzle';
import { storeSuite } from 'etl-contract/testing';
import { beforeAll, describe, expect, test } from 'vitest';
import { useDatabase } from '../support/database.js';
import { newKey, serve } from '../support/serve.js';
import { serveTable, upsertBy } from '../support/tables.js';

const ONE = [{ id: 'a' }];
const orders = pgTable('orders', { id: text(), n: bigint({ mode: 'bigint' }) });
const ignore = () => {};

describe('Drizzle on PGlite', () => {
  const db = useDatabase('pglite');
  let store;
  beforeAll(async () => {
    await db.query('CREATE TABLE orders (id text, n bigint)');
    store = drizzleStore(drizzle(db.client), { schema: 'by_drizzle' });
    await store.migrate();
  });
  const write = (tx, id) => tx.insert(orders).values({ id });
  const count = (id) => db.count('orders WHERE id = $1', [id]);

  for (const check of storeSuite.filter(({ needsSessions }) => !needsSessions)) {
    test(`${check.id}: ${check.title}`, async () => {
      const committed = async () => (await db.query('SELECT id FROM orders')).map(({ id }) => id);
      await expect(check.run({ store, insert: write, committed })).resolves.toBeUndefined();
    });
  }

  test('a target stores a request once, and a job', async () => {
    const target = (records, { tx }) => tx.insert(orders).values(records);
    const api = createEtlApi({ name: 'orders', store, target });
    const options = { principal: 'acme', key: newKey() };
    for (const replayed of [false, true])
      expect(await api.process([{ id: 'request' }], options)).toMatchObject({ replayed });
    await api.submitJob([{ id: 'job' }], { principal: 'acme', key: newKey() });
    await drainJobs(api);
    expect([await count('request'), await count('job')]).toEqual([1, 1]);
  });

  test('every digit reaches a bigint column', async () => {
    const { process } = await serve({ store, target: (records, { tx }) => tx.insert(orders).values(records) });
    await process('[{"id":"digits","n":1533947986218845197}]');
    expect(await db.query(`SELECT n::text FROM orders WHERE id = 'digits'`)).toEqual([{ n: '1533947986218845197' }]);
  });

  test('tableTarget upserts, and names or skips a bad record', async () => {
    const { write, skip, stored } = await serveTable(
      db,
      'id text PRIMARY KEY, v int CHECK (v < 5), tags text[]',
      { columns: ['id', 'v', 'tags'], onConflict: upsertBy('id') },
      { store },
    );
    const records = [
      { id: 'a', v: 2 },
      { id: 'b', v: 7 },
    ];
    expect(await write([{ id: 'a', v: 1, tags: ['€'] }], { key: newKey() })).toBe('1 0 0');
    expect(await write(records, { key: newKey() })).toBe('/1/v constraint_check');
    expect([await skip(records), await stored()]).toEqual(['/1/v constraint_check', ['(a,2,{€})']]);
  });

  test.each([
    ['throws', () => Promise.reject(new Error('a bug'))],
    ['swallows an error', (tx) => tx.execute(sql`SELECT 1/0`).catch(ignore)],
    ['commits', (tx) => tx.execute(sql`COMMIT`).catch(ignore)],
    ['rolls back and writes on', (tx, id) => tx.execute(sql`ROLLBACK`).catch(() => write(tx, id))],
    ['does not await a write', (tx, id) => void write(tx, id).catch(ignore)],
  ])('a target that writes and then %s stores nothing, as on a server', async (_, misbehave) => {
    const id = newKey();
    const { process } = await serve({ store, target: (_, { tx }) => write(tx, id).then(() => misbehave(tx, id)) });
    expect([(await process(ONE, { key: newKey() })).status, await count(id)]).toEqual([500, 0]);
  });

  test('a nested transaction that fails is undone alone', async () => {
    const id = newKey();
    async function target(_, { tx }) {
      await tx.transaction((nested) => write(nested, id).then(() => nested.execute(sql`SELECT 1/0`))).catch(ignore);
      await tx.transaction((nested) => write(nested, id));
    }
    const { process } = await serve({ store, target });
    expect([(await process(ONE, { key: newKey() })).status, await count(id)]).toEqual([200, 1]);
  });
});
