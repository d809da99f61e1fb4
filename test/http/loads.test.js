// The two routes of loads.
import { gzipSync } from 'node:zlib';
import { createEtlApi, drainJobs, EtlProblem, memoryStore } from 'etl-contract';
import { describe, expect, test, vi } from 'vitest';
import { hosts } from '../support/hosts.js';
import { batchesOf, sendLoad, sendParts } from '../support/loads.js';
import { newKey, serve, times } from '../support/serve.js';

test.each(Object.keys(hosts))('on %s, a load makes a job that writes the parts in the listed order', async (host) => {
  const server = await serve({ host, loads: true });
  const key = newKey();
  const [a, b] = await sendParts(server, batchesOf('ab', 'c', 'x'), { key });
  const first = await server.post('/loads', { parts: [b, a, b] }, { key });
  const statusUrl = `/api/etl/jobs/${first.json.jobRecordId}`;
  expect(first).toMatchObject({
    status: 202,
    replayed: 'false',
    json: { statusUrl },
    headers: { location: statusUrl },
  });
  expect(server.rows).toEqual([]);
  await drainJobs(server.api);
  expect(server.rows.map(({ id }) => id)).toEqual([...'cabc']);
});

test('the routes are off by default, and need a store that has loads', async () => {
  const { api } = await serve();
  expect([api.match('POST', '/api/etl/loads'), api.match('POST', '/api/etl/loads/parts')]).toEqual([
    undefined,
    undefined,
  ]);
  const whole = memoryStore();
  const options = { name: 'a', target() {}, store: { ...whole, jobs: { ...whole.jobs, loads: undefined } } };
  expect(createEtlApi(options).routes).toHaveLength(3);
  expect(() => createEtlApi({ ...options, loads: true })).toThrow('option "loads" needs a store');
});

test('a client can start again from the top, and nothing is transformed or applied twice', async () => {
  const transform = vi.fn((record) => record);
  const server = await serve({ loads: true, transform, maxLoadBytes: 30, maxBatchRecords: 1 });
  const key = newKey();
  const id = await sendLoad(server, batchesOf('a', 'b'), { key });
  await drainJobs(server.api);
  const parts = await sendParts(server, batchesOf('a', 'b', 'c', 'd'), { key });
  const again = await server.post('/loads', { parts: parts.slice(0, 2) }, { key });
  expect(again).toMatchObject({ replayed: 'true', json: { jobRecordId: id, jobStatus: 'SUCCEEDED' } });
  expect([transform.mock.calls.length, server.rows.length]).toEqual([2, 2]);

  for (const body of [{ parts }, '{']) {
    expect((await server.post('/loads', body, { key })).code).toBe('etl_job_submission_key_reused');
  }
  expect((await server.post('/loads/parts', batchesOf('ab')[0], { key })).code).toBe('etl_batch_too_large');
  expect(await server.post('/jobs', [], { key })).toMatchObject({ status: 202, replayed: 'false' });
});

test('a part has the same id however it is encoded, and only its principal and key can list it', async () => {
  const server = await serve({ loads: true });
  const key = newKey();
  const text = '[{"id":"a"}]';
  const parts = await sendParts(server, [text, `\uFEFF${text}`], { key });
  parts.push(...(await sendParts(server, [gzipSync(text)], { key, headers: { 'content-encoding': 'gzip' } })));
  expect(new Set(parts).size).toBe(1);
  for (const request of [{ key: newKey() }, { key, tenant: 'tenant-b' }]) {
    expect((await server.post('/loads', { parts }, request)).code).toBe('etl_load_part_not_found');
  }
  expect((await server.post('/loads', { parts: ['a,"\u0000'] }, { key })).code).toBe('etl_load_part_not_found');
  expect((await server.post('/loads', `\uFEFF${JSON.stringify({ parts })}`, { key })).status).toBe(202);
});

test("a part must pass the target's check", async () => {
  const check = () => Promise.reject(new EtlProblem('etl_invalid_record', { errors: [{ pointer: '/0', rule: 'no' }] }));
  const server = await serve({ loads: true, extendedProblems: true, target: Object.assign(() => {}, { check }) });
  const { json } = await server.post('/loads/parts', [{ id: 'a' }], { key: newKey() });
  expect(json).toMatchObject({ errorCode: 'etl_invalid_record', errors: [{ pointer: '/0', rule: 'no' }] });
});

describe('the list of parts', () => {
  test('may have 10,000 entries, however low maxPayloadBytes is', async () => {
    const server = await serve({ loads: true, maxPayloadBytes: 100 });
    const key = newKey();
    const [id] = await sendParts(server, [[]], { key });
    expect((await server.post('/loads', { parts: times(10_001, () => id) }, { key })).code).toBe('etl_invalid_load');
    expect((await server.post('/loads', { parts: times(10_000, () => id) }, { key })).status).toBe(202);
  });

  test.each([
    '',
    '[]',
    'null',
    '{}',
    '{"parts":[1]}',
    '{"parts":"a"}',
    '{"parts":[],"parts":[]}',
    '{"parts":[]},{"parts":[]}',
    '{"parts":[],"snapshots":{}}',
    '{"parts":[],"__proto__":{}}',
    ...['true', 'null', '[]', '{"max":1}'].map((snapshot) => `{"parts":[],"snapshot":${snapshot}}`),
    ...['-1', '0.5', '"1"', 'null', '1e400'].map((limit) => `{"parts":[],"snapshot":{"maxMissing":${limit}}}`),
  ])('is not %j', async (body) => {
    const server = await serve({ loads: true });
    expect(await server.post('/loads', body, { key: newKey() })).toMatchObject({
      status: 400,
      code: 'etl_invalid_load',
    });
  });
});

test('neither route skips records, and a snapshot needs a target that takes one', async () => {
  const { post } = await serve({ loads: true });
  const key = newKey();
  expect((await post('/loads/parts?onInvalid=skip', [], { key })).code).toBe('etl_invalid_load');
  expect((await post('/loads?onInvalid=skip', { parts: [] }, { key })).code).toBe('etl_invalid_load');
  expect((await post('/loads', { parts: [], snapshot: {} }, { key })).code).toBe('etl_snapshot_not_offered');
});
