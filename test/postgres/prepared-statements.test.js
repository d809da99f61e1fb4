// Shared transactions and prepared statements must change nothing that a caller can see.
import { postgresStore, tableTarget } from 'etl-contract/postgres';
import { describe, expect, test } from 'vitest';
import { hasPostgres, useDatabase } from '../support/database.js';
import { newKey, serve, times } from '../support/serve.js';
import { warmUpForGroups } from '../support/together.js';

describe.runIf(hasPostgres)('on PostgreSQL', () => {
  const db = useDatabase('postgres');

  describe('writes that arrive together', () => {
    async function start() {
      const table = await db.createTable(`tenant text, data jsonb CHECK (data ->> 'id' <> 'bad')`);
      const post = await warmUpForGroups(db.client, { table, jsonColumn: 'data', principalColumn: 'tenant' });
      return { table, post };
    }

    test('share a transaction with their keys, and keep their own principals and answers', async () => {
      const { table, post } = await start();
      const answers = await Promise.all(times(8, (n) => post([{ id: `t${n}` }], newKey(), `t${n}`)));
      expect(answers).toEqual(times(8, (n) => ({ status: 200, replayed: 'false', text: `Processed: t${n}` })));
      expect(await db.count(`${table} WHERE tenant = data ->> 'id'`)).toBe(8);
      expect(await db.count(`etl_contract.keys WHERE xmin = (SELECT xmin FROM ${table} LIMIT 1)`)).toBe(8);
    });

    test('are not failed by a bad neighbour', async () => {
      const { table, post } = await start();
      const answers = await Promise.all(['a', 'bad', 'b'].map((id) => post([{ id }], newKey())));
      expect([answers.map((answer) => answer.status), await db.count(table)]).toEqual([[200, 500, 200], 2]);
    });

    test('are not held up by a blocked neighbour', async () => {
      const { table, post } = await start();
      await db.query(`CREATE UNIQUE INDEX ON ${table} (data)`);
      const blocker = await db.client.connect();
      await blocker.query(`BEGIN; INSERT INTO ${table} (data) VALUES ('{"id":"blocked"}')`);
      const [blocked, ...others] = ['blocked', 'a', 'b'].map((id) => post([{ id }], newKey()));
      const answers = await Promise.all(others);
      await blocker.query('ROLLBACK').finally(() => blocker.release());
      expect([...answers, await blocked].map((answer) => answer.status)).toEqual([200, 200, 200]);
    });

    test('may be replays and reuses', async () => {
      const { table, post } = await start();
      const [replayed, reused] = [newKey(), newKey()];
      for (const key of [replayed, reused]) await post([{ id: 'a' }], key);
      const answers = await Promise.all([
        post([{ id: 'b' }], newKey()),
        post([{ id: 'a' }], replayed),
        post([], reused),
      ]);
      expect(answers).toMatchObject([{ replayed: 'false' }, { replayed: 'true' }, { status: 422 }]);
      expect(await db.count(table)).toBe(3);
    });

    test('do not wait for each other once writes have been slow', async () => {
      const { table, post } = await start();
      await db.query(`ALTER TABLE ${table} ADD CHECK (pg_sleep(0.1)::text = '')`);
      await post([{ id: 'slow' }], newKey());
      await Promise.all(times(4, () => post([{ id: 'a' }], newKey())));
      expect(await db.count(`(SELECT DISTINCT xmin::text FROM ${table}) transactions`)).toBe(5);
    });
  });

  describe('prepared statements', () => {
    async function start() {
      const [table, pool] = [await db.createTable('tenant integer, data jsonb'), db.newPool({ max: 1 })];
      const target = tableTarget({ table, jsonColumn: 'data', principalColumn: 'tenant' });
      const tenant = '007';
      const { process } = await serve({ store: postgresStore(pool), target, principal: () => tenant });
      const write = async (key) => (await process([{ id: 'a' }], { key })).status;
      await write(newKey());
      expect((await pool.query('SELECT FROM pg_prepared_statements')).rowCount).toBeGreaterThan(0);
      return { table, pool, write };
    }

    test.each([undefined, newKey()])('survive a host that discards them (key %#)', async (key) => {
      const { table, pool, write } = await start();
      await pool.query('DISCARD ALL');
      expect([await write(key), await db.count(table)]).toEqual([200, 2]);
    });

    test('survive a changed column type', async () => {
      const { table, write } = await start();
      await db.query(`ALTER TABLE ${table} ALTER tenant TYPE text`);
      expect([await write(newKey()), await db.count(`${table} WHERE tenant = '007'`)]).toEqual([200, 1]);
    });

    test('do not make a lasting failure look transient', async () => {
      const { table, write } = await start();
      await db.query(`DROP TABLE ${table}`);
      expect([await write(newKey()), await write()]).toEqual([500, 500]);
    });
  });
});
