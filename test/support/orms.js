// Each ORM as an application would set it up, and the same few operations in its own words.
import { readFileSync } from 'node:fs';
import { PrismaPg } from '@prisma/adapter-pg';
import { PrismaClient } from '@prisma/client';
import { drizzle } from 'drizzle-orm/node-postgres';
import { pgTable, text } from 'drizzle-orm/pg-core';
import { drizzle as drizzleOnPostgresJs } from 'drizzle-orm/postgres-js';
import { drizzleStore } from 'etl-contract/drizzle';
import { knexStore } from 'etl-contract/knex';
import { kyselyStore } from 'etl-contract/kysely';
import { postgresJsStore } from 'etl-contract/postgres-js';
import { prismaStore } from 'etl-contract/prisma';
import { typeormStore } from 'etl-contract/typeorm';
import Knex from 'knex';
import { CamelCasePlugin, CompiledQuery, Kysely, ParseJSONResultsPlugin, PostgresDialect, sql } from 'kysely';
import pg from 'pg';
import Cursor from 'pg-cursor';
import postgres from 'postgres';
import postgres3 from 'postgres3';
import { DataSource, EntitySchema } from 'typeorm';
import { afterAll, beforeAll } from 'vitest';
import { useDatabase } from './database.js';

const drizzleOrders = pgTable('shop_orders', { id: text(), customer: text() });
const TypeormOrder = new EntitySchema({
  name: 'Order',
  tableName: 'shop_orders',
  columns: { id: { type: 'text', primary: true }, customer: { type: 'text' } },
});

const quietPostgresJs = (url, max, more) => postgres(url, { max, onnotice() {}, ...more });

const inDrizzle = {
  storeOn: drizzleStore,
  close: (db) => db.$client.end(),
  insert: (tx, order) => tx.insert(drizzleOrders).values(order),
  raw: (tx, statement) => tx.execute(statement),
  transaction: (db, work) => db.transaction(work),
  nest: (tx, work) => tx.transaction(work),
  ownWays: { 'tx.rollback()': (tx) => tx.rollback() },
};

const inPostgresJs = {
  storeOn: postgresJsStore,
  close: (client) => client.end(),
  insert: (tx, order) => tx`INSERT INTO shop_orders ${tx(order)}`,
  raw: (tx, statement) => tx.unsafe(statement),
  transaction: (client, work) => client.begin(work),
  nest: (tx, work) => tx.savepoint(work),
  ownWays: {
    'tx.prepare()': (tx) => tx.prepare('later'),
    'a nested ROLLBACK': (tx) => tx.savepoint((nested) => nested`ROLLBACK`),
    'a ROLLBACK in a fragment': (tx) => tx`${tx`ROLLBACK`}`,
  },
};

/** `ownWays` are the calls, other than `raw`, by which a target can try to end the transaction. */
export const orms = {
  Prisma: {
    open(url, max, adapterOptions) {
      const pool = new pg.Pool({ connectionString: url, max });
      return new PrismaClient({ adapter: new PrismaPg(pool, { disposeExternalPool: true, ...adapterOptions }) });
    },
    storeOn: prismaStore,
    close: (prisma) => prisma.$disconnect(),
    insert: (tx, order) => tx.order.create({ data: order }),
    raw: (tx, statement) => tx.$executeRawUnsafe(statement),
    transaction: (prisma, work) => prisma.$transaction(work, { timeout: 60_000 }),
    nest: (tx, work) => tx.$transaction(work),
    ownWays: { 'a tagged COMMIT': (tx) => tx.$executeRaw`COMMIT`, 'a tagged ROLLBACK': (tx) => tx.$queryRaw`ROLLBACK` },
  },
  Drizzle: { ...inDrizzle, open: (url, max) => drizzle(new pg.Pool({ connectionString: url, max })) },
  'Drizzle on postgres.js': {
    ...inDrizzle,
    open: (url, max, more) => drizzleOnPostgresJs(quietPostgresJs(url, max, more)),
  },
  Kysely: {
    open(url, max) {
      const pool = new pg.Pool({ connectionString: url, max });
      const plugins = [new CamelCasePlugin(), new ParseJSONResultsPlugin()];
      return Object.assign(new Kysely({ dialect: new PostgresDialect({ pool, cursor: Cursor }), plugins }), {
        pool,
      });
    },
    storeOn: (db, options) => kyselyStore(db, { pool: db.pool, ...options }),
    close: (db) => db.destroy(),
    insert: (tx, order) => tx.insertInto('shopOrders').values(order).execute(),
    raw: (tx, statement) => sql`${sql.raw(statement)}`.execute(tx),
    transaction: (db, work) => db.transaction().execute(work),
    async nest(tx, work) {
      await sql`SAVEPOINT inner_work`.execute(tx);
      await work(tx).catch((error) => sql`ROLLBACK TO inner_work`.execute(tx).then(() => Promise.reject(error)));
    },
    ownWays: { 'a compiled ROLLBACK': (tx) => tx.executeQuery(CompiledQuery.raw('rollback')) },
    commitUnseen: (tx) => sql`COMMIT`.execute(tx.withSchema('public').withoutPlugins()),
  },
  Knex: {
    open: (url, max) =>
      Knex({
        client: 'pg',
        connection: url,
        pool: { min: 0, max },
        log: { warn() {} },
        postProcessResponse: (response) => response?.rows ?? response,
      }),
    storeOn: knexStore,
    close: (knex) => knex.destroy(),
    insert: (tx, order) => tx('shop_orders').insert(order),
    raw: (tx, statement) => tx.raw(statement),
    transaction: (knex, work) => knex.transaction(work),
    nest: (tx, work) => tx.transaction(work),
    ownWays: {
      'tx.commit()': (tx) => tx.commit(),
      'tx.rollback()': (tx) => tx.rollback(),
      'a nested ROLLBACK': (tx) => tx.transaction((nested) => nested.raw('ROLLBACK')),
    },
    commitUnseen: async (tx) => (await tx.client.acquireConnection()).query('COMMIT'),
  },
  TypeORM: {
    open: (url, poolSize) => new DataSource({ type: 'postgres', url, poolSize, entities: [TypeormOrder] }).initialize(),
    storeOn: typeormStore,
    close: (dataSource) => dataSource.destroy(),
    insert: (tx, order) => tx.insert(TypeormOrder, order),
    raw: (tx, statement) => tx.query(statement),
    transaction: (dataSource, work) => dataSource.transaction(work),
    nest: (tx, work) => tx.transaction(work),
    ownWays: {
      'commitTransaction()': (tx) => tx.queryRunner.commitTransaction(),
      'rollbackTransaction()': (tx) => tx.queryRunner.rollbackTransaction(),
      'startTransaction()': (tx) => tx.queryRunner.startTransaction(),
    },
    commitUnseen: async (tx) => (await tx.queryRunner.connect()).query('COMMIT'),
  },
  'postgres.js': {
    ...inPostgresJs,
    open: (url, max, more) => quietPostgresJs(url, max, { transform: postgres.camel, ...more }),
    ownWays: { ...inPostgresJs.ownWays, 'tx.rollback()': (tx) => tx.rollback() },
  },
  'postgres.js 3': {
    ...inPostgresJs,
    open: (url, max, more) => postgres3(url, { max, onnotice() {}, transform: postgres3.camel, ...more }),
    // Without a time limit, this version waits for ever for a connection that has died in a transaction.
    close: (client) => client.end({ timeout: 0 }),
  },
};

export const POOL_SIZE = 4;

/** A database with the tables of the Prisma example, and the ORM's client and store on it, for the enclosing suite. */
export function useOrm(name, { prepare, max = POOL_SIZE } = {}) {
  const db = useDatabase('postgres');
  const orm = { ...orms[name], db };
  beforeAll(async () => {
    await db.query(readFileSync('examples/prisma/tables.sql', 'utf8'));
    orm.client = await orm.open((await prepare?.(db)) ?? db.url, max);
    orm.store = orm.storeOn(orm.client);
  });
  afterAll(() => orm.close(orm.client));
  return orm;
}
