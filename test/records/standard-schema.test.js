import { toStandardJsonSchema } from '@valibot/to-json-schema';
import { type } from 'arktype';
import { createEtlApi, ExactNumber, memoryStore } from 'etl-contract';
import { stringify } from 'etl-contract/json';
import * as v from 'valibot';
import { describe, expect, test, vi } from 'vitest';
import { z } from 'zod';
import { contractOf } from '../support/openapi.js';
import { newKey, serve } from '../support/serve.js';

const named = (errors) => errors.map(({ pointer, rule }) => `${pointer} ${rule}`);
const documentTakes = (api, record) =>
  contractOf(api).faults(['components', 'schemas', 'Batch'], [record]).length === 0;

const valibotOrder = v.object({
  id: v.string(),
  qty: v.optional(v.number(), 1),
  'a/b': v.optional(v.array(v.string())),
});

describe.each([
  [
    'Zod',
    z.object({ id: z.string(), qty: z.number().default(1), 'a/b': z.array(z.string()).optional() }),
    ['invalid_type', 'invalid_type'],
  ],
  ['Valibot', toStandardJsonSchema(valibotOrder), ['number', 'string']],
  ['ArkType', type({ id: 'string', qty: 'number = 1', 'a/b?': 'string[]', '+': 'delete' }), ['domain', 'domain']],
])('%s', (_, schema, [notNumber, notString]) => {
  test('gives its output to the target, as records and as text', async () => {
    const target = vi.fn();
    const { process } = await serve({ schema, target });
    expect((await process([{ id: 'a', other: true }])).text).toBe('Processed: a');
    const json = '[{"id":"a","qty":1}]';
    expect(target.mock.calls).toEqual([[JSON.parse(json), expect.objectContaining({ json })]]);
  });

  test('points at what it refuses, and keeps its messages for onError', async () => {
    const { process, post, rows, reports } = await serve({ schema, extendedProblems: true });
    const batch = [{ id: 'a', qty: 'secret' }, { id: 'b' }, { id: 'c', 'a/b': ['x', 7] }];
    const expected = [`/0/qty ${notNumber}`, `/2/a~1b/1 ${notString}`];
    const { json, text } = await process(batch);
    expect([named(json.errors), rows]).toEqual([expected, []]);
    expect(text).not.toContain('secret');
    expect(reports[0].cause[0].message).toMatch(/number/);

    expect(named((await post('/process?onInvalid=skip', batch)).json.rejected)).toEqual(expected);
    expect(rows).toEqual([{ id: 'b', qty: 1 }]);
  });

  test('takes a double that was printed at length, and no number that it would round', async () => {
    const { process, rows } = await serve({ schema });
    const statusOf = async (qty) => [qty, (await process(`[{"id":"a","qty":${qty}}]`)).status];
    for (const qty of ['37.774929999999998', '0.1000000000000000055511', '9.9999999999999992e+22']) {
      expect(await statusOf(qty)).toEqual([qty, 200]);
    }
    expect(rows.map(({ qty }) => qty)).toEqual([37.77493, 0.1, 1e23]);
    const exact = ['1533947986218845197', '1533947986218845184', '99999999999999.99', '90071992547409.91'];
    for (const qty of [...exact, '37.774929999999999', '1e400', '1e-400', `0.${'1'.repeat(200)}`]) {
      expect(await statusOf(qty)).toEqual([qty, 422]);
    }
  });

  test('describes its input in the OpenAPI document', async () => {
    const { api } = await serve({ schema });
    expect([documentTakes(api, { id: 'a' }), documentTakes(api, { id: 'a', qty: '1' })]).toEqual([true, false]);
  });
});

test.each([
  ['Zod', (isKnown) => z.object({ sku: z.string().refine(isKnown) })],
  [
    'Zod, in a function that is not marked async',
    (isKnown) => z.object({ sku: z.optional(z.string().check(z.refine((sku) => isKnown(sku)))) }),
  ],
  [
    'a codec of Zod',
    (isKnown) =>
      z.object({
        sku: z.codec(z.string(), z.string(), {
          decode: (sku) => isKnown(sku).then((is) => (is ? sku : 0)),
          encode: String,
        }),
      }),
  ],
  ['Valibot', (isKnown) => v.objectAsync({ sku: v.pipeAsync(v.string(), v.checkAsync(isKnown)) })],
])('an async check of %s runs once, not for a replay, and may fail', async (_, schemaWith) => {
  const isKnown = vi.fn(async (sku) => (sku === 'down' ? Promise.reject(new Error('No catalog')) : sku === 'known'));
  const { process, rows } = await serve({ schema: schemaWith(isKnown), recordId: false });
  const key = newKey();
  await process([{ sku: 'known' }], { key });
  expect((await process([{ sku: 'known' }], { key })).replayed).toBe('true');
  expect(isKnown).toHaveBeenCalledOnce();
  expect([(await process([{ sku: 'other' }])).status, (await process([{ sku: 'down' }])).status]).toEqual([422, 500]);
  expect(rows).toEqual([{ sku: 'known' }]);
});

test('a transform gets the output as it is, and only once the whole batch has passed', async () => {
  const schema = z.object({ at: z.coerce.date() });
  const transform = vi.fn(({ at }, { index }) => ({ year: at.getUTCFullYear(), index }));
  const { process, post, rows } = await serve({ schema, transform, recordId: false });
  const batch = [{ at: 'soon' }, { at: '2026-05-01' }];
  expect((await process(batch)).status).toBe(422);
  expect(transform).not.toHaveBeenCalled();
  await post('/process?onInvalid=skip', batch);
  expect(rows).toEqual([{ year: 2026, index: 1 }]);
});

test('a job stores the output, which must keep the rules', async () => {
  const schema = z.object({ at: z.coerce.date(), cut: z.string().transform((text) => text.slice(0, 1)) });
  const { post, submit, startWorker, waitFor, rows } = await serve({ schema, recordId: false });
  expect((await post('/jobs', [{ at: 0, cut: '😀' }], { key: newKey() })).status).toBe(422);
  startWorker();
  await waitFor(await submit([{ at: 0, cut: 'ab' }]), 'SUCCEEDED');
  expect(rows).toEqual([{ at: new Date(0), cut: 'a' }]);
});

test('the ways to take a long number keep every digit', async () => {
  const schema = z.object({
    big: z.array(z.coerce.bigint()).readonly(),
    text: z.coerce.string(),
    exact: z.union([z.number(), z.instanceof(ExactNumber)]),
  });
  const { process, rows } = await serve({ schema, recordId: false });
  const [n, next] = ['1533947986218845197', '-1533947986218845198'];
  await process(`[{"big":[${n},${next},7],"text":${n},"exact":${n}}]`);
  expect(stringify(rows)).toBe(`[{"big":[${n},${next},7],"text":"${n}","exact":${n}}]`);
});

describe('a long number', () => {
  const LONG = '1533947986218845197';
  /** What the target gets for the member `n`, or the status of the refusal. */
  async function outcomeOf(schema, literal = LONG) {
    const { process, rows } = await serve({ schema, recordId: false });
    const { status } = await process(`[{"n":${literal}}]`);
    return status === 200 ? stringify(Object.values(rows[0])[0]) : status;
  }
  const inZod = (n) => z.object({ n });
  const bigint = z.coerce.bigint();

  test.each([
    ['renamed', inZod(bigint).transform(({ n }) => ({ other: n })), LONG, LONG],
    ['printed', inZod(bigint.transform(String)), LONG, `"${LONG}"`],
    ['filtered', inZod(z.array(bigint).transform((all) => all.filter(Boolean))), `[0,${LONG}]`, `[${LONG}]`],
    ['compared', inZod(bigint.max(2n ** 63n - 1n)), '9223372036854775807', '9223372036854775807'],
    ['too large', inZod(bigint.max(2n ** 63n - 1n)), '9223372036854775808', 422],
    ['written with a zero', inZod(bigint), `${LONG}.0`, LONG],
    ['written with an exponent', inZod(bigint), '-1.533947986218845197e18', `-${LONG}`],
    ['not whole', inZod(bigint), `${LONG}.5`, 422],
    ['nearly whole', inZod(bigint), '1.00000000000000000001', 422],
    ['in Valibot', v.object({ n: v.pipe(v.unknown(), v.toBigint(), v.transform(String)) }), LONG, `"${LONG}"`],
  ])('keeps its digits as a bigint that is %s', async (_, schema, literal, expected) => {
    expect(await outcomeOf(schema, literal)).toBe(expected);
  });

  test.each([
    ['a loose object', inZod(z.looseObject({}))],
    ['a number or an object', inZod(z.union([z.number(), z.object({ amount: z.number().optional() })]))],
    ['a record of Valibot', v.object({ n: v.record(v.string(), v.unknown()) })],
  ])('does not pass as %s', async (_, schema) => {
    expect(await outcomeOf(schema)).toBe(422);
  });

  test.each([
    ['Zod', z.object({ n: z.array(z.unknown()).readonly() })],
    ['Valibot', v.object({ n: v.array(v.unknown()) })],
    ['ArkType', type({ n: 'unknown[]', 'id?': 'string.trim', '+': 'delete' })],
  ])('that %s lets through is an ordinary ExactNumber for the transform', async (_, schema) => {
    const transform = vi.fn((record) => record);
    const { process } = await serve({ schema, transform, recordId: false });
    await process(`[{"id":" a","n":[{"deep":${LONG}}]}]`);
    expect(transform.mock.calls[0][0].n).toStrictEqual([{ deep: new ExactNumber(LONG) }]);
  });

  test('may be kept by an instance of a class', async () => {
    class Money {
      #unit = 'EUR';
      constructor(cents) {
        this.cents = cents;
      }
      toJSON() {
        return [this.cents, this.#unit];
      }
    }
    expect(await outcomeOf(inZod(z.unknown().transform((cents) => new Money(cents))))).toBe(`[${LONG},"EUR"]`);
  });

  test('gives the nearest double where that is asked for', async () => {
    expect(await outcomeOf(inZod(z.coerce.number().transform(String)))).toBe('"1533947986218845200"');
  });
});

test('a record with more faults than Zod can list is rejected like any other', async () => {
  const schema = z.object({ id: z.string(), tags: z.array(z.string()) });
  const { post } = await serve({ schema });
  const { json } = await post('/process?onInvalid=skip', [
    { id: 'a', tags: new Array(160_000).fill(1) },
    { id: 'b', tags: [] },
  ]);
  expect(json).toEqual({ ids: ['b'], rejected: [{ index: 0 }] });
});

test('a schema of any other library needs only what the standard asks for', async () => {
  const results = [{ issues: [{ message: 'No', path: [{ key: 'a' }, 0], code: 'was "secret"' }] }, { issues: [] }];
  const schema = { '~standard': { version: 1, vendor: 'own', validate: () => results.shift() } };
  const { process } = await serve({ schema, recordId: false, extendedProblems: true });
  expect(named((await process([{ a: [1] }, {}])).json.errors)).toEqual(['/0/a/0 schema', '/1 schema']);
});

test('the document leaves open what a schema cannot describe', async () => {
  const { api } = await serve({ schema: z.object({ at: z.coerce.date(), qty: z.number() }) });
  const takes = (record) => documentTakes(api, { id: 'a', ...record });
  expect([takes({ at: '2026-05-01', qty: 1 }), takes({ at: '2026-05-01', qty: '1' })]).toEqual([true, false]);

  const plain = (await serve({ schema: valibotOrder })).api;
  expect([documentTakes(plain, { id: 'a', qty: '1' }), documentTakes(plain, {})]).toEqual([true, false]);
});

test('what z.toJSONSchema returns stays a JSON Schema', async () => {
  const schema = z.toJSONSchema(z.object({ id: z.string(), qty: z.number().default(1) }), { io: 'input' });
  const { process, rows } = await serve({ schema });
  await process([{ id: 'a', other: true }]);
  expect(rows).toEqual([{ id: 'a', other: true }]);
});

test.each([
  [z.array(z.object({})), /one record, not the batch/],
  [() => true, /a JSON Schema or a Standard Schema/],
])('a wrong schema is refused at creation (%#)', (schema, message) => {
  expect(() => createEtlApi({ name: 'a', store: memoryStore(), target() {}, schema })).toThrow(message);
});

describe('a number of 17 digits that is also a double', () => {
  const BODY = '[{"text":12345678.123456789,"list":[37.774929999999998],"any":0.10000000000000001}]';
  const EXPECTED = '[{"text":"12345678.123456789","list":[37.77493],"any":0.10000000000000001}]';
  const inZod = z.object({ text: z.coerce.string(), list: z.array(z.number().nullable()), any: z.unknown() });
  const inValibot = v.object({ text: v.pipe(v.unknown(), v.toString()), list: v.array(v.number()), any: v.unknown() });
  const inArkType = type({ text: type('unknown').pipe(String), list: 'number[]', any: 'unknown' });

  test.each([
    ['Zod', inZod],
    ['a union of Zod', z.union([z.object({ other: z.string() }), inZod])],
    ['a pipe of Zod', z.preprocess((record) => record, inZod)],
    ['Valibot', inValibot],
    ['a union of Valibot', v.union([v.object({ other: v.string() }), inValibot])],
    ['ArkType', inArkType],
    ['a pipe of ArkType', type('object').pipe((record) => record, inArkType)],
  ])('is exact wherever %s can take that, and else a double', async (_, schema) => {
    const { process, rows } = await serve({ schema, recordId: false });
    await process(BODY);
    expect(JSON.parse(stringify(rows))).toEqual(JSON.parse(EXPECTED));
    expect(String(rows[0].any)).toBe('0.10000000000000001');
  });

  test('runs a refinement once, falls to no default, and is not rounded to pass as text', async () => {
    const isKnown = vi.fn(async () => true);
    const outcomes = [];
    for (const schema of [
      inZod.extend({ any: z.unknown().refine(isKnown), list: z.array(z.number().catch(0)) }),
      v.object({ list: v.array(v.fallback(v.number(), 0)) }),
      z.object({ text: z.coerce.string().max(17) }),
    ]) {
      const { process, rows } = await serve({ schema, recordId: false });
      outcomes.push([(await process(BODY)).status, rows[0]?.list]);
    }
    expect(outcomes).toEqual([
      [200, [37.77493]],
      [200, [37.77493]],
      [422, undefined],
    ]);
    expect(isKnown).toHaveBeenCalledOnce();
  });
});

test("the manual's way to take a time refuses what is none", async () => {
  const at = z.iso.datetime({ offset: true }).pipe(z.coerce.date());
  const { post } = await serve({ schema: z.object({ at }), recordId: false });
  const batch = [null, 0, true, '1', '2026-05-01T10:00:00+02:00'].map((value) => ({ at: value }));
  expect((await post('/process?onInvalid=skip', batch)).json.ids).toEqual(['4']);
});
