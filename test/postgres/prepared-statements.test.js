// Prepared statements must change nothing that a principal can see.
import { postgresStore, tableTarget } from 'etl-contract/postgres';
import { describe, expect, test } from 'vitest';
import { hasPostgres, useDatabase } from '../support/database.js';
import { newKey, serve } from '../support/serve.js';

describe.runIf(hasPostgres)('on PostgreSQL', () => {
  const db = useDatabase('postgres');

  describe('prepared statements', () => {
    async function start(options) {
      const [table, pool] = [await db.createTable('tenant integer, data jsonb'), db.newPool({ max: 1 })];
      const target = tableTarget({ table, jsonColumn: 'data', principalColumn: 'tenant' });
      const principal = { tenant: '7' };
      const { process } = await serve({
        store: postgresStore(pool),
        target,
        principal: () => principal.tenant,
        ...options,
      });
      const write = async (key) => (await process([{ id: 'a' }], { key })).status;
      await write(newKey());
      expect((await pool.query('SELECT FROM pg_prepared_statements')).rowCount).toBeGreaterThan(0);
      return { table, pool, write, principal };
    }

    test.each(['DISCARD ALL', 'DEALLOCATE ALL'])('survive a host that sends %s, without a retry', async (reset) => {
      const { table, pool, write } = await start({ retry: { attempts: 1 } });
      for (const key of [undefined, newKey(), newKey()]) {
        await pool.query(reset);
        expect(await write(key)).toBe(200);
      }
      expect(await db.count(table)).toBe(4);
    });

    test.each([undefined, newKey()])('survive a host that drops them inside a function (key %#)', async (key) => {
      const { table, pool, write } = await start();
      await pool.query(`DO 'BEGIN EXECUTE ''DEALLOCATE ALL''; END'`);
      expect([await write(key), await db.count(table)]).toEqual([200, 2]);
    });

    test('survive a changed column type', async () => {
      const { table, write, principal } = await start();
      await db.query(`ALTER TABLE ${table} ALTER tenant TYPE text`);
      principal.tenant = '007';
      expect([await write(newKey()), await db.count(`${table} WHERE tenant = '007'`)]).toEqual([200, 1]);
    });

    test('do not make a lasting failure look transient', async () => {
      const { table, write } = await start();
      await db.query(`DROP TABLE ${table}`);
      expect([await write(newKey()), await write()]).toEqual([500, 500]);
    });
  });
});
