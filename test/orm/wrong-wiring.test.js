import { PrismaPg } from '@prisma/adapter-pg';
import { PrismaClient } from '@prisma/client';
import { drizzle } from 'drizzle-orm/node-postgres';
import Knex from 'knex';
import pg from 'pg';
import postgres from 'postgres';
import { afterAll, beforeAll, describe, expect, test, vi } from 'vitest';
import { hasPostgres, useDatabase } from '../support/database.js';
import { newKey, serve } from '../support/serve.js';

const ONE = [{ id: 'a' }];

describe.runIf(hasPostgres)('the tx of postgresStore', () => {
  const db = useDatabase('postgres');

  // As on many hosts, a client with no settings would reach the very same database.
  beforeAll(() => {
    const { hostname, port, username, password } = new URL(db.url);
    const settings = { PGHOST: hostname, PGPORT: port, PGUSER: username, PGPASSWORD: password, PGDATABASE: db.name };
    for (const [name, value] of Object.entries(settings)) vi.stubEnv(name, value);
  });
  afterAll(() => vi.unstubAllEnvs());

  test.each([
    ['Prisma', (tx, insert) => new PrismaClient({ adapter: new PrismaPg(tx) }).$executeRawUnsafe(insert)],
    ['Knex', (tx, insert) => Knex({ client: 'pg', connection: tx }).raw(insert)],
    ['postgres.js', (tx, insert) => postgres(tx).unsafe(insert)],
    ['Drizzle', (tx, insert) => drizzle({ connection: tx }).execute(insert)],
    ['a pg Pool', (tx, insert) => new pg.Pool(tx).query(insert)],
    ['a pg Client', (tx) => new pg.Client(tx).connect()],
  ])('given to %s as connection settings fails before anything is written, and names the stores', async (_, write) => {
    const table = await db.createTable();
    const target = (_, { tx }) => write(tx, `INSERT INTO ${table} DEFAULT VALUES`);
    const { process, reports } = await serve({ store: db.store, target });
    expect((await process(ONE, { key: newKey() })).status).toBe(500);
    expect(reports[0].cause.message).toMatch(/not connection settings.*prismaStore.*knexStore.*postgresJsStore/);
    expect(await db.count(table)).toBe(0);
  });

  test('that a target does not use fails that batch, though it has used it before, but not a check', async () => {
    const sometimes = ([{ id }], { tx }) => (id === 'a' ? tx : db).query('SELECT');
    const { submit, process, reports } = await serve({
      store: db.store,
      target: Object.assign(sometimes, { check() {} }),
    });
    await submit(ONE);
    expect([(await process([{ id: 'a' }])).status, (await process([{ id: 'b' }])).status]).toEqual([200, 500]);
    expect(reports[0].cause.message).toContain('without using tx');
  });
});
