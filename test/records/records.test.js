import { EtlProblem, ExactNumber, mightyEtlTransform } from 'etl-contract';
import { parseJsonArray } from 'etl-contract/json';
import { describe, expect, test, vi } from 'vitest';
import { newKey, serve, times } from '../support/serve.js';

/** The input errors of a body as `pointer rule`, or nothing if it is stored. */
async function errorsOf(body, options) {
  const { process, rows } = await serve({ extendedProblems: true, ...options });
  const { status, json } = await process(body);
  expect(status).toBe(rows.length > 0 ? 200 : 422);
  return json?.errors.map(({ pointer, rule }) => `${pointer} ${rule}`).join();
}

describe('the rules of the contract', () => {
  test.each([
    1,
    null,
    '',
    ' a',
    'a\u00a0',
    'a\u3000',
    'a\nb',
    'a\u200bb',
    'a\u2028b',
    'a\u0085b',
    'a\u{e0001}',
    'x'.repeat(257),
    undefined,
  ])('refuses the id %j', async (id) => expect(await errorsOf([{ id: 'fine' }, { id }])).toBe('/1/id invalid_id'));

  test('counts an id in code points', async () => expect(await errorsOf([{ id: '😀'.repeat(256) }])).toBeUndefined());

  test.each(['null', '[]', '"a"', '12345678901234567890'])('refuses the record %s', async (record) => {
    expect(await errorsOf(`[${record}]`)).toBe('/0 not_an_object');
  });

  test('refuses top-level names that are equal in upper case, after any earlier shape', async () => {
    const earlier = [
      { id: 'a', name: 1, n: { x: 1, X: 2 } },
      { id: 'b', NAME: 1 },
    ];
    expect(await errorsOf([...earlier, { id: 'c', NAME: 1, name: 2 }, { id: 'd', ß: 1, ss: 2 }])).toBe(
      '/2/name name_collision,/3/ss name_collision',
    );
  });

  test('reports at most 20 errors, to onError too, and never a value', async () => {
    const { process, reports } = await serve({ extendedProblems: true });
    const { json, text } = await process(times(50, () => ({ id: ' secret' })));
    expect(json.errors).toHaveLength(20);
    expect(text).not.toContain('secret');
    expect(reports).toMatchObject([{ status: 422, errors: json.errors, correlationId: json.correlation_id }]);
  });

  test('passes records and their text on unchanged', async () => {
    const target = vi.fn();
    const body = '[ {"id":"a", "n":1533947986218845197, "x":1.50} ]';
    await (await serve({ target })).process(body);
    const record = { id: 'a', n: new ExactNumber('1533947986218845197'), x: 1.5 };
    expect(target.mock.calls).toEqual([[[record], expect.objectContaining({ json: body, principal: 'tenant-a' })]]);
  });
});

describe('recordId', () => {
  test('names a member, which may hold a number', async () => {
    const { process } = await serve({ recordId: 'order_id' });
    const { text } = await process('[{"order_id":7},{"order_id":9007199254740993},{"order_id":"x"}]');
    expect(text).toBe('Processed: 7\nProcessed: 9007199254740993\nProcessed: x');
    expect(await errorsOf([{ id: 'a', order_id: true }], { recordId: 'order_id' })).toBe('/0/order_id invalid_id');
  });

  test('or is a function, whose ids keep the rules', async () => {
    const recordId = (record) => record.order.id;
    expect(await errorsOf([{ order: { id: 1 } }, {}, { order: { id: 'a\nb' } }], { recordId })).toBe(
      '/1 invalid_id,/2 invalid_id',
    );
  });
});

describe('schema', () => {
  test.each([
    [
      { type: 'integer' },
      ['1.0', '9007199254740993', '1e400'],
      ['"1"', '1.00000000000000000001', '9007199254740993.5', '1e-400'],
    ],
    [{ type: 'number', multipleOf: 0.01 }, ['19.99', '99999999999999.99', '0'], ['19.999', '19.990000000000000001']],
    [{ multipleOf: 2 }, ['9007199254740994'], ['9007199254740993']],
    [{ maximum: 9007199254740992 }, ['9007199254740992', '-1e400', '"text"'], ['9007199254740993', '1e400']],
    [{ exclusiveMinimum: 0 }, ['1e-400'], ['0', '-1e-400']],
    [{ minimum: 1, exclusiveMaximum: 2 }, ['1', '1.99999999999999999999'], ['0.99999999999999999999', '2']],
    [{ enum: [9007199254740992, 0.1] }, ['9007199254740992'], ['9007199254740993', '0.10000000000000000001']],
    [{ uniqueItems: true }, ['[9007199254740992,9007199254740993]'], ['[9007199254740993,9007199254740993.0]']],
    [{ format: 'int64' }, ['9223372036854775807'], ['9223372036854775808', '1.5']],
    [
      { type: 'string', format: 'date', 'x-note': 1, example: 1 },
      ['"2026-02-28"'],
      ['"2026-02-30"', '12345678901234567890'],
    ],
    [{ type: 'object' }, ['{}'], ['12345678901234567890']],
  ])('judges %j by exact values', async (v, good, bad) => {
    const { process } = await serve({ schema: { properties: { v } } });
    const statusOf = async (value) => [value, (await process(`[{"id":"a","v":${value}}]`)).status];
    expect(await Promise.all([...good, ...bad].map(statusOf))).toEqual([
      ...good.map((x) => [x, 200]),
      ...bad.map((x) => [x, 422]),
    ]);
  });

  test('points at the member, and neither fills in nor replaces anything', async () => {
    const schema = {
      required: ['n'],
      additionalProperties: false,
      properties: { id: {}, n: { maximum: 1e30 }, d: { default: 1 } },
    };
    expect(await errorsOf([{ id: 'a' }, { id: 'b', n: 1, 'x/y': 1 }, { id: 'c', n: 2e30 }], { schema })).toBe(
      '/0/n required,/1/x~1y additionalProperties,/2/n maximum',
    );
    const { process, rows } = await serve({ schema });
    await process('[{"id":"a","n":9007199254740993}]');
    expect(rows).toStrictEqual([{ id: 'a', n: new ExactNumber('9007199254740993') }]);
  });

  test('follows the draft that it names', async () => {
    const schema = {
      $schema: 'http://json-schema.org/draft-07/schema#',
      properties: { v: { items: [{ type: 'string' }] } },
    };
    expect(await errorsOf([{ id: 'a', v: [1] }], { schema })).toBe('/0/v/0 type');
  });
});

describe('transform', () => {
  test('gets the principal, feeds records and json, and does not run for a replay', async () => {
    const transform = vi.fn(async (record, { index, principal, context }) => ({
      index,
      principal,
      context,
      at: new Date(0),
      n: BigInt(record.n),
    }));
    const target = vi.fn();
    const { process } = await serve({ transform, target, principal: () => ({ id: 'p', context: ['c'] }) });
    const send = (key) => process('[{"id":"a","n":"9007199254740993"}]', { key });
    const key = newKey();
    expect([(await send(key)).text, (await send(key)).replayed]).toEqual(['Processed: a', 'true']);
    const json = '[{"index":0,"principal":"p","context":["c"],"at":"1970-01-01T00:00:00.000Z","n":9007199254740993}]';
    const record = { index: 0, principal: 'p', context: ['c'], at: new Date(0), n: 9007199254740993n };
    expect(target.mock.calls).toEqual([[[record], expect.objectContaining({ json })]]);
    expect(transform).toHaveBeenCalledOnce();
  });

  test.each([
    [() => ({ a: 1, A: 2 }), '/0 name_collision'],
    [() => ({ cut: '😀'.slice(0, 1) }), '/0 unpaired_surrogate'],
    [(record) => ({ n: Number(record.id) }), '/0 not_json'],
    [() => Promise.reject(new EtlProblem('etl_invalid_record')), '/0 transform'],
  ])('has its results checked (%#)', async (transform, expected) => {
    expect(await errorsOf([{ id: 'a' }], { transform })).toBe(expected);
  });

  test.each([
    [() => undefined, 'etl_internal_error'],
    [() => Promise.reject(new Error('a bug')), 'etl_internal_error'],
    [() => Promise.reject(new EtlProblem('etl_target_unavailable')), 'etl_target_unavailable'],
    [() => new Promise(() => {}), 'etl_target_unavailable', { timeoutMs: 200 }],
  ])('that fails stores nothing (%#)', async (transform, code, options = {}) => {
    const { process, rows } = await serve({ transform, ...options });
    expect([(await process([{ id: 'a' }])).code, rows]).toEqual([code, []]);
  });
});

describe('mightyEtlTransform', () => {
  const amountOf = (literal) => mightyEtlTransform(parseJsonArray(`[{"amount":${literal}}]`)[0]).AMOUNT;

  test('changes names, NAME and EMAIL, and nothing below the top level', () => {
    const record = { id: 'a', name: 'straße', Email: 'A@EXAMPLE.COM', amount: null, more: { name: 'x' } };
    expect(mightyEtlTransform(record)).toEqual({
      ID: 'a',
      NAME: 'STRASSE',
      EMAIL: 'a@example.com',
      AMOUNT: null,
      MORE: { name: 'x' },
    });
  });

  test.each([
    ['1.005', '1.01'],
    ['-2.5', '-2.50'],
    ['"-1.005"', '-1.01'],
    ['1.00499999999999999999', '1.00'],
    ['-0.001', '0.00'],
    ['99999999999999.995', '100000000000000.00'],
    ['1e2', '100.00'],
    ['" +007.5 "', '7.50'],
    ['".5"', '0.50'],
    ['9'.repeat(38), `${'9'.repeat(38)}.00`],
  ])('AMOUNT %s is %s', (literal, expected) => expect(amountOf(literal)).toBe(expected));

  test.each([
    '""',
    '"."',
    '"abc"',
    '"1,5"',
    '"NaN"',
    '"0x10"',
    'true',
    '[1]',
    '1e38',
    '"1e999999999"',
    `0.${'1'.repeat(39)}`,
  ])('AMOUNT %s is a 422', async (literal) => {
    expect(await errorsOf(`[{"id":"a","amount":${literal}}]`, { transform: mightyEtlTransform })).toBe(
      '/0/amount invalid_amount',
    );
  });
});

test('a number as an id is answered whole, also where it prints longer than it was written', async () => {
  const { process } = await serve({ recordId: 'n' });
  const { text } = await process('[{"n":1e15},{"n":-1e-6},{"n":"\\u20ac"}]', { key: newKey() });
  expect(text).toBe('Processed: 1000000000000000\nProcessed: -0.000001\nProcessed: €');
});
