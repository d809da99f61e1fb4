import { postgresStore, tableTarget } from 'etl-contract/postgres';
import pg from 'pg';
import { describe, expect, onTestFinished, test, vi } from 'vitest';
import { hasPostgres, useDatabase } from '../support/database.js';
import { orms } from '../support/orms.js';
import { newKey, serve } from '../support/serve.js';

describe.runIf(hasPostgres)('on PostgreSQL', () => {
  const db = useDatabase('postgres');

  test('parameters arrive whole, whether they are copied into the round trip or sent beside it', async () => {
    const table = await db.createTable('id text, a text, b text');
    const { process } = await serve({
      store: postgresStore(db.newPool()),
      target: tableTarget({ table, columns: ['id', 'a', 'b'] }),
    });
    const lengths = [0, 1, 5440, 5450, 5460, 5470, 100_000];
    const records = lengths.map((n, at) => ({ id: `r${at}`, a: '€'.repeat(n), b: '😀'.repeat(n) }));
    for (const record of records) expect((await process([record], { key: newKey() })).status).toBe(200);
    expect(await db.query(`SELECT * FROM ${table} ORDER BY id`)).toEqual(records);
  });

  test.each([
    ['Drizzle', 4],
    ['Kysely', 3],
    ['Knex', 3],
    ['TypeORM', 3],
  ])('a keyed request with one query on %s takes %i round trips', async (name, expected) => {
    const orm = orms[name];
    const client = await orm.open(db.url, 1);
    onTestFinished(() => orm.close(client));
    const { process } = await serve({ store: orm.storeOn(client), target: (_, { tx }) => orm.raw(tx, 'SELECT 1') });
    const write = async () => (await process([{ id: 'a' }], { key: newKey() })).status;
    await write();
    const query = vi.spyOn(pg.Client.prototype, 'query');
    onTestFinished(() => query.mockRestore());
    expect([await write(), query.mock.calls.length]).toEqual([200, expected]);
  });
});
