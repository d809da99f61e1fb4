// Writes one record into a Json field in each of Prisma's ways. It is a program, so that a test can give it flags of V8.
import { createRequire } from 'node:module';
import { PrismaPg } from '@prisma/adapter-pg';
import { runOnce } from 'etl-contract';
import { parseJsonArray } from 'etl-contract/json';
import { prismaStore } from 'etl-contract/prisma';
import pg from 'pg';

const { PrismaClient } = createRequire(import.meta.url)('../../../node_modules/.prisma/measures');
const [connectionString, text] = process.argv.slice(2);
const pool = new pg.Pool({ connectionString });
const store = prismaStore(new PrismaClient({ adapter: new PrismaPg(pool) }));

const [record] = parseJsonArray(`[${text}]`);
const fields = { data: record, notes: [record.amount], amount: record.amount };
const row = (id) => ({ id, ...fields });

await runOnce(store, { scope: 'json', principal: 'test', key: crypto.randomUUID(), input: {} }, async ({ measure }) => {
  const parts = { create: [row('nested'), { id: 'nested update' }], createMany: { data: [row('nested many')] } };
  await measure.create({ data: { ...row('created'), parts } });
  await measure.createMany({ data: [row('many'), { id: 'updated' }] });
  await measure.upsert({ where: { id: 'updated' }, create: { id: 'missed' }, update: fields });
  await measure.update({
    where: { id: 'created', data: { equals: record } },
    data: { parts: { update: { where: { id: 'nested update' }, data: fields } } },
  });
});
await pool.end();
