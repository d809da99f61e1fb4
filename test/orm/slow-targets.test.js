// These tests must let real time pass, so each runs on every ORM at once.
import { once } from 'node:events';
import { setTimeout as sleep } from 'node:timers/promises';
import { describe, expect, onTestFinished, test } from 'vitest';
import { hasPostgres } from '../support/database.js';
import { orms, useOrm } from '../support/orms.js';
import { gate, newKey, serve } from '../support/serve.js';

const ONE = [{ id: 'a' }];
const ignore = () => {};

describe.runIf(hasPostgres)('on every ORM', () => {
  const all = Object.keys(orms).map((name) => [name, useOrm(name)]);
  const onEvery = (check) => Promise.all(all.map(([name, orm]) => check(orm, (value) => expect(value, name))));
  const countOpen = (db) => db.count(`pg_stat_activity WHERE datname = $1 AND state LIKE 'idle in%'`, [db.name]);
  const nap = (raw) => raw('SELECT 1 FROM pg_sleep(0.6)');

  test.each([
    ['waits', ({ signal }) => signal.aborted || once(signal, 'abort')],
    ['is in a query', ({ raw }) => nap(raw).then(() => nap(raw))],
    ['has queries waiting', ({ raw, write }) => Promise.allSettled([0, 1].flatMap(() => [nap(raw), write()]))],
  ])('a target that %s when its time runs out stores nothing, then or later', (_, linger) =>
    onEvery(async (orm, expectOf) => {
      const { db } = orm;
      const [customer, over] = [newKey(), gate()];
      let hasStarted = false;
      async function target(_, { tx, signal }) {
        hasStarted = true;
        const write = async () => await orm.insert(tx, { id: newKey(), customer });
        await write().catch(ignore);
        await Promise.resolve(linger({ signal, write, raw: async (sql) => await orm.raw(tx, sql) })).catch(ignore);
        for (let n = 0; n < 20; n++) await write().catch(() => sleep(1));
        over.open();
      }
      const { api, process } = await serve({ store: orm.store, target, timeoutMs: 1000 });
      // On a busy machine, the time can run out before the target has started.
      while (!hasStarted) expectOf((await process(ONE, { key: newKey() })).status).toBe(503);
      await over.opened;
      await expect.poll(() => countOpen(db)).toBe(0);
      expectOf(await db.count('shop_orders WHERE customer = $1', [customer])).toBe(0);
      expectOf(await db.count('etl_contract.keys WHERE api = $1', [api.settings.name])).toBe(0);
    }),
  );

  test('after that, every connection of the pool still serves', () =>
    onEvery(async (orm, expectOf) => {
      const tenants = Array.from({ length: orm.store.pool.size }, newKey);
      const allIn = gate();
      let count = 0;
      async function target(_, { tx }) {
        await orm.raw(tx, 'SELECT 1');
        if (++count === tenants.length) allIn.open();
        await allIn.opened;
      }
      const { process } = await serve({ store: orm.store, target });
      const answers = await Promise.all(tenants.map((tenant) => process(ONE, { key: newKey(), tenant })));
      expectOf(answers.map(({ status }) => status)).toEqual(tenants.map(() => 200));
    }));

  test('queries that outlast their requests still count toward their principal’s share of the pool', () =>
    onEvery(async (orm, expectOf) => {
      const client = await orm.open(orm.db.url, 2);
      onTestFinished(() => orm.close(client));
      async function target(_, { tx, principal }) {
        if (principal === 'quiet') return orm.raw(tx, 'SELECT 1');
        await sleep(2400);
        await orm.raw(tx, 'SELECT 1 FROM pg_sleep(9)');
      }
      const { process } = await serve({ store: orm.storeOn(client, { poolSize: 2 }), target, timeoutMs: 3000 });
      const send = (tenant) => process(ONE, { key: newKey(), tenant });
      expectOf((await send('quiet')).status).toBe(200);
      expectOf((await send('loud')).status).toBe(503);
      const next = send('loud');
      await sleep(100);
      expectOf(await countOpen(orm.db)).toBe(0);
      expectOf([(await send('quiet')).status, (await next).status]).toEqual([200, 503]);
    }));
});
