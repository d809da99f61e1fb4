// Compiles, with no cast, only if each store gives a target the ORM's own transaction with the application's types.
import type { Prisma, PrismaClient } from '@prisma/client';
import { eq } from 'drizzle-orm';
import type { NodePgDatabase } from 'drizzle-orm/node-postgres';
import { pgTable, text } from 'drizzle-orm/pg-core';
import type { PostgresJsDatabase } from 'drizzle-orm/postgres-js';
import { createEtlApi, runOnce } from 'etl-contract';
import { drizzleStore } from 'etl-contract/drizzle';
import { knexStore } from 'etl-contract/knex';
import { kyselyStore } from 'etl-contract/kysely';
import { tableTarget } from 'etl-contract/postgres';
import { postgresJsStore } from 'etl-contract/postgres-js';
import { prismaStore } from 'etl-contract/prisma';
import { typeormStore } from 'etl-contract/typeorm';
import type { Knex } from 'knex';
import type { Kysely, Transaction } from 'kysely';
import type { Pool } from 'pg';
import type { Sql, TransactionSql } from 'postgres';
import type { DataSource, EntityManager } from 'typeorm';

const name = 'orders';
const table = tableTarget({ table: 'orders', jsonColumn: 'data' });

export function withPrisma(prisma: PrismaClient, pool: Pool, save: (tx: Prisma.TransactionClient) => void) {
  const store = prismaStore(prisma, { schema: 'keys', pool });
  createEtlApi({ name, store, target: table });
  createEtlApi({
    name,
    store,
    around: ({ tx, principal }, run) => tx.$executeRaw`SELECT set_config('app.tenant', ${principal}, true)`.then(run),
    async target(records, context) {
      const { tx } = context;
      save(tx);
      await table(records, context);
      // @ts-expect-error: an order has no such field
      await tx.order.create({ data: { id: 'a', costumer: 'b' } });
      // @ts-expect-error: a transaction cannot disconnect
      await tx.$disconnect();
    },
  });
  const extended = prismaStore(prisma.$extends({ model: { order: { answer: () => 42 } } }));
  return runOnce(
    extended,
    { scope: name, shared: true, key: 'k', input: {} },
    async (tx): Promise<number> => tx.order.answer(),
  );
}

const orders = pgTable('orders', { id: text().notNull() });

export function withDrizzle(db: NodePgDatabase<{ orders: typeof orders }>, other: PostgresJsDatabase) {
  createEtlApi({ name, store: drizzleStore(other), target: table });
  createEtlApi({
    name,
    store: drizzleStore(db),
    async target(_, { tx }): Promise<string | undefined> {
      // @ts-expect-error: an id is text
      await tx.insert(orders).values({ id: 1 });
      return (await tx.query.orders.findFirst({ where: eq(orders.id, 'a') }))?.id;
    },
  });
}

type Tables = { orders: { id: string } };

export function withKysely(db: Kysely<Tables>, pool: Pool, save: (tx: Transaction<Tables>) => void) {
  // @ts-expect-error: the pool is required
  kyselyStore(db);
  createEtlApi({ name, store: kyselyStore(db, { pool }), target: table });
  createEtlApi({ name, store: kyselyStore(db, { pool }), target: (_, { tx }) => save(tx) });
  // @ts-expect-error: there is no such table
  createEtlApi({ name, store: kyselyStore(db, { pool }), target: (_, { tx }) => tx.insertInto('odres') });
}

export function withKnex(knex: Knex, save: (tx: Knex.Transaction) => void) {
  createEtlApi({ name, store: knexStore(knex), target: table });
  createEtlApi({ name, store: knexStore(knex), target: (_, { tx }) => save(tx) });
  // @ts-expect-error: that is a method of Kysely
  createEtlApi({ name, store: knexStore(knex), target: (_, { tx }) => tx.insertInto('orders') });
}

export function withTypeorm(dataSource: DataSource, save: (tx: EntityManager) => void) {
  createEtlApi({ name, store: typeormStore(dataSource), target: table });
  createEtlApi({ name, store: typeormStore(dataSource), target: (_, { tx }) => save(tx) });
  // @ts-expect-error: only the data source has it
  createEtlApi({ name, store: typeormStore(dataSource), target: (_, { tx }) => tx.initialize() });
}

export function withPostgresJs(sql: Sql, save: (tx: TransactionSql) => void) {
  createEtlApi({ name, store: postgresJsStore(sql), target: table });
  createEtlApi({ name, store: postgresJsStore(sql), target: (_, { tx }) => save(tx) });
  // @ts-expect-error: only the pool has it
  createEtlApi({ name, store: postgresJsStore(sql), target: (_, { tx }) => tx.end() });
}
