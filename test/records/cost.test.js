// Tests batches that are within the limits, but could cost far more time or memory than their size suggests. No test
// measures time: the batches are so large that quadratic work would outlast the test's time limit.
import { isDeepStrictEqual } from 'node:util';
import { createEtlApi, ExactNumber, memoryStore } from 'etl-contract';
import fc from 'fast-check';
import { describe, expect, test } from 'vitest';
import { newKey, serve, times } from '../support/serve.js';

const roomy = { maxPayloadBytes: 2 ** 25, maxBatchRecords: 100_000, recordId: false, extendedProblems: true };

/** The rejections, as `pointer rule`, of records whose member `v` has these values. */
async function rejectionsOf(schema, values, $defs = {}) {
  const { post } = await serve({ ...roomy, schema: { properties: { v: schema }, $defs }, target() {} });
  const records = values.map((v) => ({ v }));
  const { json } = await post('/process?onInvalid=skip', records);
  return json.rejected.map(({ pointer, rule }) => `${pointer} ${rule}`);
}

describe('uniqueItems', () => {
  test('goes by equality of value, whatever the order of members', async () => {
    const long = 'x'.repeat(70);
    const { value } = fc.letrec((tie) => ({
      value: fc.oneof(
        { maxDepth: 2 },
        fc.constantFrom(1, '1', null, 'null', '1,1', '[]', long, `${long}y`),
        fc.array(tie('value'), { maxLength: 2 }),
        fc.dictionary(fc.constantFrom('a', 'b'), tie('value'), { noNullPrototype: true }),
      ),
    }));
    const lists = fc.sample(fc.array(value), { seed: 20_270_101, numRuns: 2_000 });
    lists.push([
      { a: long, b: [1] },
      { b: [1], a: long },
    ]);
    const repeats = (list) => list.some((a, at) => list.slice(0, at).some((b) => isDeepStrictEqual(a, b)));
    const expected = lists.flatMap((list, index) => (repeats(list) ? `/${index}/v uniqueItems` : []));
    expect(await rejectionsOf({ uniqueItems: true }, lists)).toEqual(expected);
    expect(await rejectionsOf({ uniqueItems: false }, [[1, 1]])).toEqual([]);
  });

  test('takes 100,000 objects', async () => {
    const list = times(100_000, (n) => ({ n }));
    expect(await rejectionsOf({ uniqueItems: true }, [list, [{ n: 0 }, ...list]])).toEqual(['/1/v uniqueItems']);
  });
});

test('contains passes over 300,000 items', async () => {
  const $defs = { tree: { type: 'object', properties: { child: { $ref: '#/$defs/tree' } } } };
  const misses = times(300_000, () => 1);
  const schema = { contains: { $ref: '#/$defs/tree' }, minContains: 2 };
  const lists = [
    [{}, ...misses, {}],
    [...misses, {}],
  ];
  expect(await rejectionsOf(schema, lists, $defs)).toEqual(['/1/v contains']);
});

test('many values under one long name, and pointers through odd names', async () => {
  const schema = { additionalProperties: { items: { anyOf: [{ type: 'string' }, { type: 'number' }] } } };
  const values = [{ ['/'.repeat(300_000)]: times(300_000, () => 1) }, { 'a/~1': [1, null] }, { '': [null] }];
  expect(await rejectionsOf(schema, values)).toEqual(['/1/v/a~1~01/1 anyOf', '/2/v//0 anyOf']);
});

test('a text that overflows a pattern is refused, also under not', async () => {
  const pattern = '^(a|b)*$';
  const long = 'a'.repeat(2 ** 24);
  expect(await rejectionsOf({ pattern }, ['ab', 'c', long])).toEqual(['/1/v pattern', '/2 too_long_for_pattern']);
  expect(await rejectionsOf({ not: { pattern } }, [long])).toEqual(['/0 too_long_for_pattern']);
});

test('the fault of a schema is named plainly', () => {
  const options = { name: 'a', store: memoryStore(), target() {}, schema: { properties: { a: { type: 'text' } } } };
  expect(() => createEtlApi(options)).toThrow('data/properties/a/type');
});

test('small records after a very wide one', async () => {
  const { process } = await serve({ ...roomy, target() {} });
  const wide = `{${times(500_000, (n) => `"k${n}":1`)},"z":1}`;
  const { json } = await process(`[${wide},${'{"z":1},'.repeat(99_998)}{"z":1,"Z":1}]`);
  expect(json.errors).toEqual([{ pointer: '/99999/Z', rule: 'name_collision', detail: expect.any(String) }]);
});

describe('numbers that grow when they are written out', () => {
  const batchOf = (literal, count) => `[{"id":"a","v":[${times(count, () => literal)}]}]`;

  test.each(['1e1000', '-1E+1000', '1.5e-1000', '0e-1000', '1e-250'])(
    '%s counts against the limit',
    async (literal) => {
      const { process, post, rows } = await serve({ maxPayloadBytes: 10_000 });
      const most = 40_000 / literal.match(/\d+$/)[0];
      for (const path of ['/process', '/process?onInvalid=skip', '/jobs']) {
        expect((await post(path, batchOf(literal, most + 1), { key: newKey() })).code).toBe('etl_payload_too_large');
      }
      expect(rows).toEqual([]);
      expect((await process(batchOf(literal, most))).status).toBe(200);
    },
  );

  test('also when a transform makes them', async () => {
    const transform = ({ v }) => ({ v: v.map((text) => new ExactNumber(text)) });
    const { process } = await serve({ maxPayloadBytes: 10_000, transform });
    expect((await process(batchOf('"1e1000"', 41))).code).toBe('etl_payload_too_large');
  });

  test('what was accepted earlier still replays and runs', async () => {
    const shared = { name: 'numbers', store: memoryStore() };
    const [earlier, now] = [await serve(shared), await serve({ ...shared, maxPayloadBytes: 10_000 })];
    const [body, key] = [batchOf('1e1000', 100), newKey()];
    await earlier.process(body, { key });
    expect((await now.process(body, { key })).replayed).toBe('true');
    const id = await earlier.submit(body);
    now.startWorker();
    await now.waitFor(id, 'SUCCEEDED');
    expect(now.rows).toHaveLength(2);
  });
});
