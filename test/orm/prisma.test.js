import { PrismaPg } from '@prisma/adapter-pg';
import { PrismaClient } from '@prisma/client';
import { tableTarget } from 'etl-contract/postgres';
import { prismaStore } from 'etl-contract/prisma';
import { describe, expect, onTestFinished, test } from 'vitest';
import { hasPostgres } from '../support/database.js';
import { useOrm } from '../support/orms.js';
import { newKey, serve } from '../support/serve.js';

const ONE = [{ id: 'a' }];

describe.runIf(hasPostgres)('on Prisma', () => {
  const orm = useOrm('Prisma');
  const { db } = orm;

  /** Sets the tenant in a transaction that it opens for each query. */
  async function asTenant({ args, query }) {
    const setTenant = orm.client.$executeRaw`SELECT set_config('app.tenant', 'acme', true)`;
    return (await orm.client.$transaction([setTenant, query(args)]))[1];
  }

  test.each([
    ['of models', { $allModels: { $allOperations: asTenant } }],
    ['of every kind', { $allOperations: asTenant }],
  ])('an extension that gives queries %s a transaction of their own is refused plainly', async (_, query) => {
    const customer = newKey();
    const target = (_, { tx }) => orm.insert(tx, { id: newKey(), customer });
    const { process, reports } = await serve({ store: prismaStore(orm.client.$extends({ query })), target });
    expect((await process(ONE, { key: newKey() })).status).toBe(500);
    expect(reports[0].cause.message).toMatch(/row-level security.*around/);
    expect(await db.count('shop_orders WHERE customer = $1', [customer])).toBe(0);
  });

  test('a list of queries for tx.$transaction commits with the batch, or not at all', async () => {
    const customer = newKey();
    async function target([{ id }], { tx }) {
      await tx.$transaction([1, 2].map(() => orm.insert(tx, { id: newKey(), customer })));
      if (id === 'bad') throw new Error('a bug');
    }
    const { process } = await serve({ store: orm.store, target });
    expect([(await process(ONE)).status, (await process([{ id: 'bad' }])).status]).toEqual([200, 500]);
    expect(await db.count('shop_orders WHERE customer = $1', [customer])).toBe(2);
  });

  test('tableTarget looks first in the schema of the adapter, as the models do', async () => {
    await db.query(`CREATE SCHEMA "Shop 2"; CREATE TABLE "Shop 2".shop_orders (LIKE shop_orders)`);
    const onlyInPublic = await db.createTable('id text');
    const client = orm.open(db.url, 1, { schema: 'Shop 2' });
    onTestFinished(() => orm.close(client));
    for (const [table, columns] of [
      ['shop_orders', ['id', 'customer']],
      [onlyInPublic, ['id']],
    ]) {
      const target = tableTarget({ table, columns, ignoreExtraMembers: true });
      const { process } = await serve({ store: prismaStore(client), target });
      for (const id of ['a', 'b']) await process([{ id, customer: 'second' }], { key: newKey() });
    }
    expect([await client.order.count(), await db.count(onlyInPublic)]).toEqual([2, 2]);
    expect(await db.count(`shop_orders WHERE customer = 'second'`)).toBe(0);
    expect(await client.$queryRaw`SHOW search_path`).toEqual([{ search_path: '"$user", public' }]);
  });

  test('an adapter with a pool of its own works, and takes the size from poolSize', async () => {
    const client = new PrismaClient({ adapter: new PrismaPg({ connectionString: db.url, max: 7 }) });
    onTestFinished(() => orm.close(client));
    const store = prismaStore(client, { poolSize: 7 });
    const { process } = await serve({ store, target: (_, { tx }) => tx.order.count() });
    expect([(await process(ONE)).status, store.pool.size]).toEqual([200, 7]);
  });

  test('a client of Accelerate is refused', () => {
    const client = new PrismaClient({ accelerateUrl: 'prisma://127.0.0.1:1/?api_key=none' });
    expect(() => prismaStore(client)).toThrow(/Accelerate.*connects directly/);
  });
});
