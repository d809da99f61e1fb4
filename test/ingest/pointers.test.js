// A pointer leads into the request as it was sent, whatever a schema, a transform or a target has made of it.
import { type } from 'arktype';
import { EtlProblem, runJob } from 'etl-contract';
import { createEtlClient } from 'etl-contract/client';
import { tableTarget } from 'etl-contract/postgres';
import * as v from 'valibot';
import { describe, expect, test } from 'vitest';
import { z } from 'zod';
import { hasPostgres, useDatabase } from '../support/database.js';
import { watchResponses } from '../support/openapi.js';
import { newKey, serve } from '../support/serve.js';
import { errorsOf, serveTable } from '../support/tables.js';

describe.runIf(hasPostgres)('after a transform', () => {
  const db = useDatabase('postgres');
  const definition = `unit_price int CHECK (unit_price > 0), sku varchar(3) NOT NULL DEFAULT 'x',
    day timestamptz CHECK (day > '2020-01-01')`;
  const start = (options) =>
    serveTable(db, definition, { columns: ['unit_price', 'sku', 'day'] }, { recordId: false, ...options });
  const swapInPlace = (record) => Object.assign(record, { sku: record.code, code: undefined });

  test.each([
    ['is passed on', (record) => ({ ...record }), { unit_price: 0 }, '/2/unit_price'],
    ['is respelt', ({ unitPrice }) => ({ unit_price: unitPrice }), { unitPrice: 0 }, '/2/unitPrice'],
    ['is tidied', ({ sku }) => ({ sku: sku?.trim().toUpperCase() }), { sku: ' long ' }, '/2/sku'],
    ['becomes a date', ({ day }) => ({ day: day && new Date(day) }), { day: '2019-01-01' }, '/2/day'],
    ['is renamed', ({ code }) => ({ sku: code }), { code: 'long' }, '/2'],
    ['is replaced by another, in place', swapInPlace, { sku: 'ok', code: 'long' }, '/2'],
    ['is computed', ({ cents }) => ({ unit_price: cents && cents / 100 }), { cents: -100, unit_price: 5 }, '/2'],
    ['cannot be stored', ({ code }) => ({ sku: code && '\0' }), { code: 'x' }, '/2'],
  ])('a member that %s', async (_, transform, record, pointer) => {
    const { post } = await start({ transform });
    const { rejected } = (await post('/process?onInvalid=skip', [0, {}, record])).json;
    expect(rejected.map((each) => each.pointer)).toEqual(['/0', pointer]);
    expect((await post('/process', [{}, {}, record])).json.errors[0].pointer).toBe(pointer);
  });

  const hasNoCode = ({ code }) => code === undefined;
  test.each([
    ['a transform', { transform: (record) => record }, '/0'],
    ['a schema that renames', { schema: z.looseObject({}).transform(({ unit_price }) => ({ unit_price })) }, '/0'],
    [
      'a Valibot pipe',
      {
        schema: v.pipe(
          v.looseObject({}),
          v.transform((record) => record),
        ),
      },
      '/0',
    ],
    ['an ArkType morph', { schema: type({ unit_price: 'number' }).pipe((record) => record) }, '/0'],
    ['a Zod object', { schema: z.looseObject({}).refine(hasNoCode) }, '/0/unit_price'],
    ['a Valibot object', { schema: v.looseObject({}) }, '/0/unit_price'],
    ['an ArkType object', { schema: type({ unit_price: 'number' }) }, '/0/unit_price'],
    ['neither', {}, '/0/unit_price'],
  ])('the client of a job that fails sees its errors, with %s', async (_, options, pointer) => {
    const server = await start(options);
    watchResponses(server);
    const id = await server.submit([{ unit_price: 0 }]);
    await runJob(server.api, id);
    const client = createEtlClient({ baseUrl: server.baseUrl, headers: { 'x-tenant': 'tenant-a' } });
    const detail = `${pointer === '/0' ? 'becomes a row whose "unit_price" ' : ''}must be greater than 0`;
    expect((await client.waitForJob(id)).errors).toEqual([{ pointer, rule: 'constraint_check', detail }]);
  });

  test('the errors of a job are only for its principal, under extendedProblems and with an ETag of their own', async () => {
    for (const extendedProblems of [true, false]) {
      const { submit, api, get } = await start({ extendedProblems });
      const id = await submit([{ unit_price: 0 }]);
      await runJob(api, id);
      const plain = await get(`/jobs/${id}`);
      const asked = await get(`/jobs/${id}?receipt=true`, { headers: { 'if-none-match': plain.headers.etag } });
      const shown = extendedProblems ? [200, '/0/unit_price constraint_check'] : [304, undefined];
      expect([plain.json.errors, asked.status, errorsOf(asked)]).toEqual([undefined, ...shown]);
      expect((await get(`/jobs/${id}?receipt=true`, { tenant: 'other' })).status).toBe(404);
    }
  });

  test.each([
    ['as they came', (lines) => lines, {}, '/1/lines/1/sku'],
    ['after it has reversed them', (lines) => lines.reverse(), {}, '/1'],
    [
      'after it has changed them',
      (lines) => lines.map((line) => Object.assign(line, { sku: `${line.sku}!` })),
      {},
      '/1',
    ],
    ['that a transform has moved', (lines) => lines, { transform: ({ lines }) => ({ lines: lines.reverse() }) }, '/1'],
  ])('a target writes the lines of orders %s', async (_, change, options, pointer) => {
    const writeLines = tableTarget({ table: await db.createTable('sku varchar(3)'), columns: ['sku'] });
    const target = (orders, context) =>
      writeLines(
        orders.flatMap(({ lines }) => change(lines)),
        context,
      );
    const { process } = await serve({ store: db.store, target, recordId: false, extendedProblems: true, ...options });
    const orders = [{ lines: [{ sku: 'a' }] }, { lines: [{ sku: 'b' }, { sku: 'long' }] }];
    expect(errorsOf(await process(orders))).toBe(`${pointer} column_length`);
  });
});

test('an issue within a text that the schema has parsed points to the record', async () => {
  const schema = z.object({ meta: z.preprocess((text) => JSON.parse(text), z.object({ n: z.number() })) });
  const { process } = await serve({ schema, extendedProblems: true });
  const { errors } = (await process([{ id: 'a', meta: '{"n":"x"}' }])).json;
  expect(errors).toEqual([{ pointer: '/0', rule: 'invalid_type', detail: 'takes a number' }]);
});

test('an issue about a member that the schema has made points to the record', async () => {
  const schema = z
    .looseObject({})
    .transform(({ code }) => ({ sku: code }))
    .pipe(z.object({ sku: z.string().max(1) }));
  const { process } = await serve({ schema, extendedProblems: true });
  expect(errorsOf(await process([{ id: 'a', code: 'long' }]))).toBe('/0 too_big');
});

test.each([[undefined], [{}]])(
  'the errors of a load point to its transformed records (snapshot: %o)',
  async (snapshot) => {
    const refuse = () =>
      Promise.reject(new EtlProblem('etl_invalid_record', { errors: [{ pointer: '/0/sku', rule: 'own' }] }));
    const target = Object.assign(() => refuse(), { snapshot: refuse });
    const { api, post, get } = await serve({
      target,
      transform: ({ id }) => ({ sku: id }),
      loads: true,
      extendedProblems: true,
    });
    const key = newKey();
    const { partId } = (await post('/loads/parts', [{ id: 'a' }], { key })).json;
    const { jobRecordId } = (await post('/loads', { parts: [partId], snapshot }, { key })).json;
    await runJob(api, jobRecordId);
    expect(errorsOf(await get(`/jobs/${jobRecordId}?receipt=true`))).toBe('/0 own');
  },
);
