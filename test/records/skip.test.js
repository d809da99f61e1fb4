import { EtlProblem } from 'etl-contract';
import { parseJsonArray } from 'etl-contract/json';
import { parseProblem } from 'etl-contract/problems';
import { describe, expect, test, vi } from 'vitest';
import { newKey, serve, times } from '../support/serve.js';

const SKIP = '/process?onInvalid=skip';
const named = (rejected) => rejected.map(({ index, pointer, rule }) => `${index} ${pointer} ${rule}`);

describe('onInvalid=skip', () => {
  test('names each bad record once, and passes on the others as they were written', async () => {
    const target = vi.fn();
    const schema = { properties: { qty: { minimum: 0 } } };
    const { post } = await serve({ extendedProblems: true, schema, target });
    const good = ['{"id":"é","n":1.50}', ' {"id":"b", "n":1533947986218845197,"s":"],\\"{"}'];
    const records = [
      '{"id":"x","a":["\\u0000","\\ud800"]}',
      good[0],
      '7',
      '{"id":7}',
      '{"id":"x","a":1,"A":2}',
      '{"id":"x","__proto__":{}}',
      good[1],
      '{"id":"x","n":1e1001}',
      '{"id":"x","qty":-1}',
    ];
    const { json } = await post(SKIP, `\uFEFF[${records.join(',')}]`);
    expect(json.ids).toEqual(['é', 'b']);
    expect(named(json.rejected)).toEqual([
      '0 /0/a/0 nul_character',
      '2 /2 not_an_object',
      '3 /3/id invalid_id',
      '4 /4/A name_collision',
      '5 /5 prototype_member',
      '7 /7/n number_too_large',
      '8 /8/qty minimum',
    ]);
    const text = `[${good.join(',')}]`;
    expect(target.mock.calls).toEqual([[parseJsonArray(text), expect.objectContaining({ json: text })]]);
  });

  test.each(['{"id":"x","a":"\\u0000","b":"\\u0000"}', '{"id":"x","__proto__":1}', '{}', 'null'])(
    'leaves out 20,000 times %s, and replays that',
    async (bad) => {
      const { post, rows } = await serve({ maxBatchRecords: 20_001 });
      const [body, key] = [`[${`${bad},`.repeat(20_000)}{"id":"last"}]`, newKey()];
      const expected = JSON.stringify({ ids: ['last'], rejected: times(20_000, (index) => ({ index })) });
      expect((await post(SKIP, body, { key })).text).toBe(expected);
      expect(await post(SKIP, body, { key })).toMatchObject({ text: expected, replayed: 'true' });
      expect(rows).toEqual([{ id: 'last' }]);
    },
  );

  test('covers what a transform refuses or makes, and gives it the index in the request', async () => {
    const nest = (depth) => (depth === 0 ? 1 : { a: nest(depth - 1) });
    const results = {
      refused: () => Promise.reject(new EtlProblem('etl_invalid_record')),
      nan: () => ({ n: Number.NaN }),
      nul: () => ({ s: '\0' }),
      deep: () => nest(128),
    };
    const transform = ({ id }, { index }) => results[id]?.() ?? { id, index };
    const { post, rows } = await serve({ extendedProblems: true, transform });
    const batch = ['nul', '', 'a', 'refused', 'nan', 'deep', 'b'].map((id) => ({ id }));
    const { json } = await post(SKIP, batch);
    expect(named(json.rejected)).toEqual([
      '0 /0 nul_character',
      '1 /1/id invalid_id',
      '3 /3 transform',
      '4 /4 not_json',
      '5 /5 not_json',
    ]);
    expect(json.ids).toEqual(['a', 'b']);
    expect(rows).toEqual([
      { id: 'a', index: 2 },
      { id: 'b', index: 6 },
    ]);
  });

  test.each([undefined, (record) => record])('commits a batch with no good record (%#)', async (transform) => {
    const { post, rows } = await serve({ transform });
    expect([(await post(SKIP, [{}])).json, rows]).toEqual([{ ids: [], rejected: [{ index: 0 }] }, []]);
  });

  test('holds for a job', async () => {
    const { post, rows, startWorker, waitFor, get } = await serve();
    const { jobRecordId } = (await post('/jobs?onInvalid=skip', [{}, { id: 'a' }], { key: newKey() })).json;
    startWorker();
    await waitFor(jobRecordId, 'SUCCEEDED');
    expect((await get(`/jobs/${jobRecordId}?receipt=true`)).json.rejected).toEqual([{ index: 0 }]);
    expect(rows).toEqual([{ id: 'a' }]);
  });

  test.each([
    ['[{"id":"a"},{]', 'etl_invalid_json'],
    ['[{"id":"a"},{"id":"b","id":"c"}]', 'etl_invalid_json'],
    [`[{"id":"a"},${'['.repeat(128)}${']'.repeat(128)}]`, 'etl_invalid_json'],
    ['[{"id":"a"},1,2]', 'etl_batch_too_large'],
  ])('still refuses a whole request (%#)', async (body, code) => {
    const { post, rows } = await serve({ maxBatchRecords: 2 });
    expect([(await post(SKIP, body)).code, rows]).toEqual([code, []]);
  });

  test('counts rejected records in the ids of recordId: false', async () => {
    const { post, process } = await serve({ recordId: false });
    expect((await post(SKIP, [{}, 1, { id: null }])).json.ids).toEqual(['0', '2']);
    expect((await process([{ id: 'a' }, {}])).text).toBe('Processed: 0\nProcessed: 1');
  });
});

describe('a refusal for a client that asks for receipts', () => {
  const refuseAll = () => Promise.reject(new EtlProblem('etl_invalid_record'));

  test.each([
    ['ids', (count) => times(count, () => ({}))],
    ['values of one record', (count) => [{ id: 'a', list: times(count, () => '\0') }]],
    ['a transform', (count) => times(count, () => ({ id: 'a' })), refuseAll],
  ])('tells that there were more errors in %s', async (_, batchOf, transform) => {
    const { post } = await serve({ extendedProblems: true, transform });
    for (const count of [20, 21, 90]) {
      const { errors, errorsTruncated } = parseProblem((await post('/process?receipt=true', batchOf(count))).text);
      expect([errors.length, errorsTruncated]).toEqual([20, count > 20]);
    }
  });

  test('has the offset of a syntax error, in bytes of the body', async () => {
    const before = '\uFEFF[{"id":"é😀",';
    const body = `${before}}]`;
    const { post } = await serve({ extendedProblems: true });
    expect(parseProblem((await post(SKIP, body)).text).offset).toBe(Buffer.byteLength(before));
    expect((await post('/process', body)).json).not.toHaveProperty('offset');
    expect((await (await serve()).post(SKIP, body)).json).not.toHaveProperty('offset');
  });
});
