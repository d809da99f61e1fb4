import { execFile } from 'node:child_process';
import { createRequire } from 'node:module';
import { promisify } from 'node:util';
import { PrismaPg } from '@prisma/adapter-pg';
import { sql as drizzleSql } from 'drizzle-orm';
import { bigint, numeric, pgTable, text } from 'drizzle-orm/pg-core';
import { ExactNumber } from 'etl-contract';
import { prismaStore } from 'etl-contract/prisma';
import { sql as kyselySql } from 'kysely';
import { DataSource, EntitySchema } from 'typeorm';
import { beforeAll, describe, expect, onTestFinished, test } from 'vitest';
import { generatePrisma } from '../../scripts/generate-prisma.js';
import { hasPostgres } from '../support/database.js';
import { orms, useOrm } from '../support/orms.js';
import { newKey, serve } from '../support/serve.js';

const BIG = '1533947986218845197';
const LONG = '12345678.123456789012345678901234567891';
const INSERT = 'INSERT INTO measures (id, big, amount) VALUES';

const measures = pgTable('measures', { id: text(), big: bigint({ mode: 'bigint' }), amount: numeric() });
const columns = { id: { type: 'text', primary: true }, big: { type: 'bigint' }, amount: { type: 'numeric' } };
const Measure = new EntitySchema({ name: 'Measure', tableName: 'measures', columns });

const inDrizzle = {
  values: (tx, record) => tx.insert(measures).values(record),
  'a template': (tx, { id, big, amount }) =>
    tx.execute(drizzleSql`${drizzleSql.raw(INSERT)} (${id}, ${big}, ${amount})`),
  placeholders(tx, record) {
    const placeholders = Object.keys(record).map((name) => [name, drizzleSql.placeholder(name)]);
    return tx.insert(measures).values(Object.fromEntries(placeholders)).prepare('measure').execute(record);
  },
  'a nested transaction': (tx, record) => tx.transaction((nested) => nested.insert(measures).values(record)),
};

/** The ways in which a target writes a record on each ORM. `client` is the application's own. */
const ways = {
  Prisma: {
    create: (tx, data) => tx.measure.create({ data }),
    createMany: (tx, record) => tx.measure.createMany({ data: [record] }),
    async 'an update that finds its row by the number'(tx, { id, big, amount }) {
      await tx.measure.create({ data: { id, big, amount: 0 } });
      await tx.measure.updateMany({ where: { id, big: { in: [big] } }, data: { amount: { increment: amount } } });
    },
    'a nested write': (tx, create) => tx.measure.create({ data: { id: newKey(), parts: { create } } }),
    'a template': (tx, { id, big, amount }) =>
      tx.$executeRaw`INSERT INTO measures (id, big, amount) VALUES (${id}, ${big}, ${amount})`,
    parameters: (tx, record) => tx.$executeRawUnsafe(`${INSERT} ($1, $2, $3)`, ...Object.values(record)),
  },
  Drizzle: inDrizzle,
  'Drizzle on postgres.js': inDrizzle,
  Kysely: {
    values: (tx, record) => tx.insertInto('measures').values(record).execute(),
    'a template': (tx, record) =>
      kyselySql`${kyselySql.raw(INSERT)} (${kyselySql.join(Object.values(record))})`.execute(tx),
  },
  Knex: {
    insert: (tx, record) => tx('measures').insert(record),
    parameters: (tx, record) => tx.raw(`${INSERT} (?, ?, ?)`, Object.values(record)),
  },
  TypeORM: {
    insert: (tx, record) => tx.insert(Measure, record),
    save: (tx, record) => tx.save(Measure, tx.create(Measure, record)),
    parameters: (tx, record) => tx.query(`${INSERT} ($1, $2, $3)`, Object.values(record)),
  },
  'postgres.js': {
    'a template': (tx, { id, big, amount }) => tx`${tx.unsafe(INSERT)} (${id}, ${big}, ${amount})`,
    'a helper': (tx, record) => tx`INSERT INTO measures ${tx(record)}`,
    'a helper of the client': (tx, record, client) => tx`INSERT INTO measures ${client([record])}`,
    'instances of a class': (tx, record) => tx`INSERT INTO measures ${tx([Object.assign(new (class {})(), record)])}`,
    'columns that are named': (tx, record) =>
      tx`INSERT INTO measures ${tx([Object.create(record)], 'id', ['big', 'amount'])}`,
    'a list of rows': (tx, record) => tx`INSERT INTO measures (id, big, amount) VALUES ${tx([Object.values(record)])}`,
    'a fragment of the client': (tx, { id, big, amount }, client) =>
      tx`${tx.unsafe(INSERT)} (${id}, ${client`${big}, ${amount}`})`,
    'typed parameters': (tx, { id, big, amount }) =>
      tx`${tx.unsafe(INSERT)} (${id}, ${tx.typed(big, 20)}, ${tx.typed(amount, 1700)})`,
    arrays: (tx, { id, big, amount }) =>
      tx`${tx.unsafe(INSERT)} (${id}, (${[big]}::bigint[])[1], (${[amount]}::numeric[])[1])`,
    parameters: (tx, record) => tx.unsafe(`${INSERT} ($1, $2, $3)`, Object.values(record)),
    'a savepoint': (tx, record) => tx.savepoint((nested) => nested`INSERT INTO measures ${nested(record)}`),
  },
};
ways['postgres.js 3'] = ways['postgres.js'];

function openPrisma(url) {
  const { PrismaClient } = createRequire(import.meta.url)('../../node_modules/.prisma/measures');
  return new PrismaClient({ adapter: new PrismaPg(url) });
}

describe.runIf(hasPostgres).each(Object.keys(orms))('on %s', (name) => {
  const orm = useOrm(name);
  const { db } = orm;

  beforeAll(async () => {
    if (name === 'Prisma') generatePrisma('test/orm/prisma/measures.prisma');
    await db.query(`CREATE TABLE measures (
      id text PRIMARY KEY, big bigint, amount numeric, ratio float8, bigs bigint[], data jsonb, notes jsonb[], up text)`);
  });

  /** Prisma and TypeORM need a client that knows the table. */
  async function openClient() {
    if (name === 'Prisma') return openPrisma(db.newPool());
    if (name !== 'TypeORM') return orm.client;
    const dataSource = await new DataSource({ type: 'postgres', url: db.url, entities: [Measure] }).initialize();
    onTestFinished(() => dataSource.destroy());
    return dataSource;
  }

  test.each(Object.entries(ways[name]))('every digit reaches bigint and numeric through %s', async (_, write) => {
    const client = await openClient();
    const kept = [];
    async function target(records, { tx }) {
      for (const record of records) await write(tx, record, client);
      kept.push(...records.map(({ big }) => big));
    }
    const { process, reports } = await serve({ store: orm.storeOn(client), target });
    const id = newKey();
    await process(`[{"id":"${id}1","big":${BIG},"amount":${BIG}}, {"id":"${id}2","big":-${BIG},"amount":${LONG}}]`);
    expect(reports).toEqual([]);
    expect(await db.query('SELECT big, amount FROM measures WHERE starts_with(id, $1) ORDER BY id', [id])).toEqual([
      { big: BIG, amount: BIG },
      { big: `-${BIG}`, amount: LONG },
    ]);
    expect(kept).toStrictEqual([new ExactNumber(BIG), new ExactNumber(`-${BIG}`)]);
  });

  if (name !== 'Prisma') return;

  test('a Float takes the nearest double and a list every digit, also behind an extension', async () => {
    const client = openPrisma(db.newPool()).$extends({ query: { $allOperations: ({ args, query }) => query(args) } });
    const target = (data, { tx }) => tx.measure.createMany({ data });
    const { process } = await serve({ store: prismaStore(client), target });
    await process(`[{"id":"extended","ratio":37.774929999999998,"bigs":[1,${BIG}]}]`);
    expect(await db.query(`SELECT ratio, bigs FROM measures WHERE id = 'extended'`)).toEqual([
      { ratio: 37.77493, bigs: ['1', BIG] },
    ]);
  });

  test.each([
    ['as this runtime allows', [], 'rawJSON' in JSON],
    ['as numbers with JSON.rawJSON', 'rawJSON' in JSON ? [] : ['--harmony-json-parse-with-source'], true],
  ])('a Json field keeps every digit %s', async (_, flags, isNumber) => {
    await db.query('TRUNCATE measures');
    const record = `{"big":${BIG},"data":{"amount":[${LONG}]},"typed":{"$type":"a","n":${LONG}},"amount":${LONG}}`;
    await promisify(execFile)(process.execPath, [...flags, 'test/orm/prisma/write-json.js', db.url, record]);

    const expected = isNumber ? record : record.replace(/[\d.]+/g, '"$&"');
    const rows = await db.query('SELECT id, amount, notes, data = $1 AS same FROM measures ORDER BY id', [expected]);
    const ids = ['created', 'many', 'nested', 'nested many', 'nested update', 'updated'];
    expect(rows).toEqual(ids.map((id) => ({ id, amount: LONG, notes: [LONG], same: true })));
  });
});
