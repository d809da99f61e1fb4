import { createEtlApi, EtlProblem, memoryStore, receipt, runJob } from 'etl-contract';
import { tableTarget } from 'etl-contract/postgres';
import { describe, expect, onTestFinished, test, vi } from 'vitest';
import { engines, useDatabase } from '../support/database.js';
import { gate, newKey, serve } from '../support/serve.js';

const SKIP = '/process?onInvalid=skip';
const refuseFirst = () => new EtlProblem('etl_invalid_record', { errors: [{ pointer: '/0', rule: 'own' }] });

describe.each(engines)('on %s', (engine) => {
  const db = useDatabase(engine);

  test.each([
    ['alone', undefined],
    [
      'within an around that sends queries',
      ({ tx }, run) =>
        tx
          .query('SELECT')
          .then(run)
          .then(() => tx.query('SELECT')),
    ],
    [
      'behind queries of around that still wait',
      ({ tx }, run) => Promise.all([tx.query('SELECT'), tx.query('SELECT'), run()]),
    ],
  ])('a target that never uses tx fails each batch and leaves its key free, %s', async (_, around) => {
    const logged = vi.spyOn(console, 'error').mockImplementation(() => {});
    onTestFinished(() => logged.mockRestore());
    const target = vi.fn(() => new Promise((resolve) => setTimeout(resolve, 30)));
    const api = createEtlApi({ name: newKey(), store: db.store, target, around });
    const options = { principal: 'a', key: newKey() };
    await expect(api.process([{ id: 'a' }], options)).rejects.toMatchObject({ errorCode: 'etl_internal_error' });
    expect(await runJob(api, (await api.submitJob([{ id: 'a' }], options)).jobRecordId)).toBe('failed');
    expect(logged.mock.calls).toEqual(Array(2).fill([expect.stringContaining('without using tx')]));

    expect((await api.process([], { principal: 'a' })).ids).toEqual([]);
    target.mockImplementation(() => receipt({}));
    expect(await api.process([{ id: 'a' }], options)).toMatchObject({ ids: ['a'], replayed: false });
  });

  test('the receipt of a tableTarget has three zeros where skipping leaves no record', async () => {
    const table = await db.createTable('id text, n int');
    const { post } = await serve({ store: db.store, target: tableTarget({ table, columns: ['id', 'n'] }) });
    const result = { inserted: 0, updated: 0, unchanged: 0 };
    for (const record of [{}, { id: 'a', n: 'x' }]) {
      expect((await post(SKIP, [record], { key: newKey() })).json).toEqual({
        ids: [],
        rejected: [{ index: 0 }],
        result,
      });
    }
  });
});

test('where skipping leaves no record, neither the target nor its check is called', async () => {
  const [target, check] = [vi.fn(() => Promise.reject(refuseFirst())), vi.fn()];
  const { api, post } = await serve({ target: Object.assign(target, { check }) });
  const runAsJob = async (batch) =>
    runJob(api, (await post('/jobs?onInvalid=skip', batch, { key: newKey() })).json.jobRecordId);
  for (const batch of [[{}], [{ id: 'a' }]]) {
    expect((await post(SKIP, batch)).json).toEqual({ ids: [], rejected: [{ index: 0 }] });
    expect(await runAsJob(batch)).toBe('succeeded');
  }
  const sizes = ({ mock }) => mock.calls.map(([records]) => records.length);
  expect([sizes(target), sizes(check)]).toEqual([[1, 1], [1]]);
});

test.each([
  ['process', newKey],
  ['process', () => undefined],
  ['submitJob', newKey],
])('a batch keeps its connection for the call after a refusal (%s, %#)', async (method, keyOf) => {
  const [calls, queued] = [[], gate()];
  async function target([{ id }]) {
    calls.push(id);
    await queued.opened;
    if (id === 'bad') throw refuseFirst();
  }
  const store = { ...memoryStore(), pool: { size: 1 } };
  const { api } = await serve({ store, target: Object.assign(target, { check: target }) });
  const send = (principal, batch) => api[method](batch, { principal, key: keyOf(), onInvalid: 'skip' });
  const sent = [send('a', [{ id: 'bad' }, { id: 'good' }]), send('b', [{ id: 'other' }])];
  setTimeout(queued.open, 20);
  await Promise.all(sent);
  expect(calls).toEqual(['bad', 'good', 'other']);
});
