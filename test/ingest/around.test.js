import { drainJobs, receipt, TransientError } from 'etl-contract';
import { tableTarget } from 'etl-contract/postgres';
import { describe, expect, test } from 'vitest';
import { engines, useDatabase } from '../support/database.js';
import { newKey, serve } from '../support/serve.js';

const ONE = [{ id: 'a' }];

test('wraps the target and its check on every path, and each gets the facts of its call', async () => {
  const seen = [];
  const note =
    (place) =>
    (_, { correlationId, attempt, jobId }) => {
      seen.push([place, correlationId, attempt, jobId]);
      if (place === 'target' && attempt === 1) throw new TransientError('busy');
    };
  const { api, process, submit } = await serve({
    target: Object.assign(note('target'), { check: note('check') }),
    around: ({ principal }, run) => seen.push(principal) && run(),
    retry: { baseDelayMs: 0 },
  });
  await process(ONE, { headers: { 'correlation-id': 'by-request' } });
  await api.process(ONE, { principal: 'code', correlationId: 'by-a-call' });
  const jobId = await submit(ONE, { headers: { 'correlation-id': 'by-a-job' } });
  await expect.poll(() => drainJobs(api, { retryDelayMs: 1 })).toMatchObject({ succeeded: 1 });

  const twice = (principal, id, job) => [1, 2].flatMap((attempt) => [principal, ['target', id, attempt, job]]);
  expect(seen).toEqual([
    ...twice('tenant-a', 'by-request'),
    ...twice('code', 'by-a-call'),
    ...['tenant-a', ['check', 'by-a-job', 1, undefined]],
    ...twice('tenant-a', 'by-a-job', jobId),
  ]);
});

test.each([
  ['never calls run', () => {}],
  ['calls run twice', (_, run) => run().then(run)],
  ['throws afterwards', (_, run) => run().then(() => JSON.parse('{'))],
  ['swallows the failure of the target', (_, run) => run().catch(() => {}), true],
  ['does not await a target that fails', (_, run) => void run(), true],
])('a hook that %s commits nothing', async (_, around, fails) => {
  const target = async (records, { tx }) => tx.insert(records) ?? (fails && JSON.parse('{'));
  const { api, process, rows } = await serve({ around, target });
  expect((await process(ONE, { key: newKey() })).code).toBe('etl_internal_error');
  expect([rows, (await api.prune({ olderThanMs: 0 })).keys]).toEqual([[], 0]);
});

test('a hook that returns nothing loses no receipt', async () => {
  const { api } = await serve({ around: async (_, run) => void (await run()), target: () => receipt({ n: 1 }) });
  expect((await api.process(ONE, { principal: 'a' })).result).toEqual({ n: 1 });
});

describe.each(engines)('on %s', (engine) => {
  const db = useDatabase(engine);

  test('it may call the tableTarget of its API with records of its own', async () => {
    const table = await db.createTable();
    const target = tableTarget({ table, jsonColumn: 'data' });
    const around = (context, run) => run().then(() => target([{ id: 'end' }], context));
    await (await serve({ store: db.store, target, around })).process(ONE);
    expect(await db.query(`SELECT data FROM ${table} ORDER BY 1`)).toEqual([{ data: ONE[0] }, { data: { id: 'end' } }]);
  });

  test('a tableTarget runs inside it, also for jobs', async () => {
    const table = await db.createTable(`tenant text DEFAULT current_setting('app.tenant'), data jsonb`);
    const { api, process, submit } = await serve({
      store: db.store,
      target: tableTarget({ table, jsonColumn: 'data' }),
      around: ({ tx, principal }, run) => tx.query(`SELECT set_config('app.tenant', $1, true)`, [principal]).then(run),
    });
    for (const tenant of ['a', 'a', 'b']) {
      await process([{ id: tenant }], { tenant, key: newKey() });
      await submit([{ id: tenant }], { tenant });
    }
    await drainJobs(api);
    expect(await db.count(`${table} WHERE tenant = data ->> 'id'`)).toBe(6);
  });
});
