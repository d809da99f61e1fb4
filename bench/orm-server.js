// One ORM behind Fastify: in its own plain transaction, or as a store. Both make the same call to write a batch.
import { createRequire } from 'node:module';
import Fastify from 'fastify';
import { fastifyPlugin } from '../dist/fastify.js';
import { createEtlApi } from '../dist/index.js';
import { workloads } from './workloads.js';

// The copy that the ORMs use. Prisma would take a pool of this folder's own copy for connection settings.
const pg = createRequire(new URL('../', import.meta.url))('pg');

const { orm, isPlain, port, databaseUrl } = JSON.parse(process.argv[2]);
const COLUMNS = { tenant: 'text', ...workloads.columns.types };
const newPool = () => new pg.Pool({ connectionString: databaseUrl, max: 10, idleTimeoutMillis: 0 });
const eachColumn = (make) =>
  Object.fromEntries(Object.entries(COLUMNS).map(([name, type]) => [name, make(type.replace(/\(.*/, ''), name)]));

const orms = {
  async Prisma() {
    const [{ PrismaPg }, { prismaStore }] = await Promise.all([
      import('@prisma/adapter-pg'),
      import('../dist/prisma.js'),
    ]);
    const { PrismaClient } = createRequire(import.meta.url)('./node_modules/.prisma/client');
    const prisma = new PrismaClient({ adapter: new PrismaPg(newPool()) });
    return {
      store: prismaStore(prisma),
      transaction: (work) => prisma.$transaction(work, { maxWait: 30_000 }),
      insert: (tx, data) => tx.order.createMany({ data }),
    };
  },

  async Drizzle() {
    const [{ drizzle }, core, { drizzleStore }] = await Promise.all([
      import('drizzle-orm/node-postgres'),
      import('drizzle-orm/pg-core'),
      import('../dist/drizzle.js'),
    ]);
    const builders = {
      ...core,
      float8: core.doublePrecision,
      bigint: () => core.bigint({ mode: 'number' }),
      timestamptz: () => core.timestamp({ mode: 'string', withTimezone: true }),
    };
    const orders = core.pgTable(
      'typed_orders',
      eachColumn((type) => builders[type]()),
    );
    const db = drizzle(newPool());
    return {
      store: drizzleStore(db),
      transaction: (work) => db.transaction(work),
      insert: (tx, records) => tx.insert(orders).values(records),
    };
  },

  async Kysely() {
    const [{ Kysely, PostgresDialect }, { kyselyStore }] = await Promise.all([
      import('kysely'),
      import('../dist/kysely.js'),
    ]);
    const pool = newPool();
    const db = new Kysely({ dialect: new PostgresDialect({ pool }) });
    return {
      store: kyselyStore(db, { pool }),
      transaction: (work) => db.transaction().execute(work),
      insert: (tx, records) => tx.insertInto('typed_orders').values(records).execute(),
    };
  },

  async Knex() {
    const [{ default: Knex }, { knexStore }] = await Promise.all([import('knex'), import('../dist/knex.js')]);
    const knex = Knex({ client: 'pg', connection: databaseUrl, pool: { min: 10, max: 10 } });
    return {
      store: knexStore(knex),
      transaction: (work) => knex.transaction(work),
      insert: (tx, records) => tx('typed_orders').insert(records),
    };
  },

  async TypeORM() {
    const [{ DataSource, EntitySchema }, { typeormStore }] = await Promise.all([
      import('typeorm'),
      import('../dist/typeorm.js'),
    ]);
    const columns = eachColumn((type, name) => ({ type, primary: ['tenant', 'id'].includes(name) }));
    const Order = new EntitySchema({ name: 'Order', tableName: 'typed_orders', columns });
    const settings = { type: 'postgres', url: databaseUrl, entities: [Order], extra: { idleTimeoutMillis: 0 } };
    const dataSource = await new DataSource(settings).initialize();
    return {
      store: typeormStore(dataSource),
      transaction: (work) => dataSource.transaction(work),
      insert: (tx, records) => tx.insert(Order, records),
    };
  },

  async 'postgres.js'() {
    const [{ default: postgres }, { postgresJsStore }] = await Promise.all([
      import('postgres'),
      import('../dist/postgres-js.js'),
    ]);
    const sql = postgres(databaseUrl);
    return {
      store: postgresJsStore(sql),
      transaction: (work) => sql.begin(work),
      insert: (tx, records) => tx`INSERT INTO typed_orders ${tx(records)}`,
    };
  },
};

const { store, transaction, insert } = await orms[orm]();
const tenantOf = (request) => request.headers['x-tenant'];
const write = (tx, records, tenant) =>
  insert(
    tx,
    records.map((record) => ({ ...record, tenant })),
  );
const app = Fastify();
if (isPlain) {
  app.post('/api/etl/process', async (request) => {
    await transaction(async (tx) => void (await write(tx, request.body, tenantOf(request))));
    return request.body.map((record) => `Processed: ${record.id}`).join('\n');
  });
} else {
  const api = createEtlApi({
    name: 'orders',
    store,
    target: (records, { tx, principal }) => write(tx, records, principal),
  });
  app.register(fastifyPlugin(api, { principal: tenantOf }));
}
await app.listen({ port, host: '127.0.0.1' });

function usage() {
  const { user, system } = process.cpuUsage();
  process.send({ cpuMicroseconds: user + system });
}
process.on('message', usage).on('disconnect', () => process.exit());
usage();
