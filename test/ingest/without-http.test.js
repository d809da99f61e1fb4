import { subscribe, unsubscribe } from 'node:diagnostics_channel';
import {
  drainJobs,
  EtlProblem,
  ExactNumber,
  memoryStore,
  pruneOnce,
  receipt,
  runOnce,
  startWorker,
  TargetFailureError,
  TransientError,
} from 'etl-contract';
import { describe, expect, onTestFinished, test, vi } from 'vitest';
import { storeKinds, useStores } from '../support/any-store.js';
import { gate, newKey, serve, times } from '../support/serve.js';

const codeOf = (promise) =>
  promise.then(
    () => 'resolved',
    (error) => error instanceof EtlProblem && error.errorCode,
  );
const principal = 'tenant-a';

describe.each(storeKinds)('on %s', (kind) => {
  const newStore = useStores(kind);

  describe('api.process and api.submitJob', () => {
    async function start(options) {
      const { store, write, stored } = await newStore();
      const target = async (records, { tx, context }) => {
        await write(
          tx,
          records.map(({ id }) => id),
        );
        return receipt({ n: records[0]?.n, context });
      };
      return { ...(await serve({ store, target, ...options })), stored };
    }

    test('share the ledger with HTTP, and take records, text or bytes', async () => {
      const { api, process, stored } = await start();
      const [key, text] = [newKey(), '[{"id":"a","n":1533947986218845197}]'];
      const result = { n: new ExactNumber('1533947986218845197'), context: { user: 1 } };
      const batches = [[{ id: 'a', n: 1533947986218845197n }], text, `\uFEFF${text}`, Buffer.from(text)];
      for (const [at, batch] of batches.entries()) {
        const answer = await api.process(batch, { principal, key, context: { user: 1 } });
        expect(answer).toEqual({ ids: ['a'], replayed: at > 0, result, rejected: [] });
      }
      expect([(await process(text, { key })).replayed, await stored()]).toEqual(['true', ['a']]);
    });

    test('skip on request, and make one job for each key', async () => {
      const { api, stored, job } = await start();
      const options = { principal, key: 'usage/0/42 😀', onInvalid: 'skip' };
      const rejected = [{ index: 0, pointer: '/0/id', rule: 'invalid_id' }];
      expect(await api.process([{}, { id: 'a' }], options)).toMatchObject({ ids: ['a'], rejected });
      const first = await api.submitJob([{ id: 'b' }], options);
      await drainJobs(api);
      expect(await api.submitJob([{ id: 'b' }], options)).toEqual({ ...first, jobStatus: 'SUCCEEDED', replayed: true });
      expect([first.replayed, (await job(first.jobRecordId)).jobStatus, await stored()]).toEqual([
        false,
        'SUCCEEDED',
        ['a', 'b'],
      ]);
    });

    test('have the checks, limits, reports and events of the routes', async () => {
      const { api, reports, stored } = await start({ maxPayloadBytes: 50, maxBatchRecords: 2 });
      const events = [];
      const listener = (event) => event.api === api.settings.name && events.push(event);
      subscribe('etl-contract:request', listener);
      onTestFinished(() => unsubscribe('etl-contract:request', listener));
      await api.process([], { principal, key: 'k', correlationId: 'trace-123' });

      const cases = [
        ['etl_idempotency_principal_required', 'process', [], { principal: undefined }],
        ['etl_internal_error', 'process', [], { principal: 7 }],
        ['etl_invalid_idempotency_key', 'process', [], { key: '' }],
        ['etl_invalid_idempotency_key', 'process', [], { key: 'k'.repeat(513) }],
        ['etl_invalid_idempotency_key', 'submitJob', [], {}],
        ['etl_payload_too_large', 'process', [{ id: 'é'.repeat(25) }], { key: 'k' }],
        ['etl_idempotency_key_reused', 'process', '[', { key: 'k' }],
        ['etl_invalid_json', 'process', '["\ud800"]', {}],
        ['etl_invalid_json', 'process', [{ id: 'a', n: Number.NaN }], {}],
        ['etl_batch_too_large', 'process', [1, 2, 3], {}],
        ['etl_invalid_record', 'submitJob', [{}], { key: 'k' }],
      ];
      for (const [code, route, batch, options] of cases)
        expect(await codeOf(api[route](batch, { principal, ...options }))).toBe(code);
      expect(reports.map(({ errorCode }) => errorCode)).toEqual(cases.map(([code]) => code));
      expect(events).toMatchObject([
        { route: 'process', outcome: 'succeeded', status: 200, correlationId: 'trace-123' },
        ...cases.map(([errorCode, route]) => ({ errorCode, route })),
      ]);
      expect(await stored()).toEqual([]);
      await expect(api.process([], { principal, onInvalid: 'ignore' })).rejects.toThrow(/"onInvalid"/);
    });
  });

  describe('runOnce', () => {
    async function start() {
      const { store, write, stored } = await newStore();
      const scope = newKey();
      const pay = vi.fn((tx) => write(tx, ['paid']).then(() => ({ id: 2n ** 60n, at: new Date(0) })));
      const run = (options, work = pay) =>
        runOnce(store, { scope, principal, key: 'k', input: { amount: 5 }, ...options }, work);
      return { store, scope, pay, run, stored };
    }

    test('gives the same result the first time and on a replay, and refuses other input', async () => {
      const { run, stored } = await start();
      const result = { id: new ExactNumber('1152921504606846976'), at: '1970-01-01T00:00:00.000Z' };
      expect(await run()).toEqual({ result, replayed: false });
      for (const input of [{ amount: 5 }, '{"amount":5}', Buffer.from('{"amount":5}')])
        expect(await run({ input })).toEqual({ result, replayed: true });
      expect([await codeOf(run({ input: { amount: 6 } })), await stored()]).toEqual([
        'etl_idempotency_key_reused',
        ['paid'],
      ]);
    });

    test.each([[undefined], [null], [''], [0], [[]]])('stores the result %j', async (result) => {
      const { run } = await start();
      expect([await run({}, () => result), await run()]).toEqual([
        { result, replayed: false },
        { result, replayed: true },
      ]);
    });

    test.each([
      {},
      { shared: false },
      { shared: 'yes' },
      { shared: true, principal },
      { shared: true, principal: undefined },
    ])('refuses %o, which does not say whose key it is', async (owner) => {
      const { store, scope, pay } = await start();
      const refusal = await runOnce(store, { scope, key: 'k', input: '', ...owner }, pay).catch((error) => error);
      expect([refusal.name, refusal.message]).toEqual(['TypeError', expect.stringContaining('"shared')]);
      expect(pay).not.toHaveBeenCalled();
    });

    test('keeps its keys apart by principal and scope, and from an API of the same name', async () => {
      const { run, store, scope } = await start();
      const { api } = await serve({ name: scope, store, target() {} });
      await api.process([], { principal, key: 'k' });
      const firsts = [await run(), await run({ principal: 'other' }), await run({ scope: newKey() })];
      firsts.push(await runOnce(store, { scope, shared: true, key: 'k', input: '' }, () => {}));
      expect(firsts.map(({ replayed }) => replayed)).toEqual([false, false, false, false]);
      expect(await codeOf(run({ principal: undefined }))).toBe('etl_idempotency_principal_required');

      expect(await pruneOnce(store, { scope, olderThanMs: 60_000 })).toEqual({ keys: 0 });
      expect(await api.prune({ olderThanMs: 0 })).toEqual({ keys: 1, jobs: 0 });
      expect(await pruneOnce(store, { scope, olderThanMs: 0 })).toEqual({ keys: 3 });
      expect((await run()).replayed).toBe(false);
    });

    test('stores nothing of work that fails, lets its error through, and retries what is transient', async () => {
      const { run, pay, stored } = await start();
      const declined = new Error('declined');
      await expect(run({}, (tx) => pay(tx).then(() => Promise.reject(declined)))).rejects.toBe(declined);
      await expect(run({}, (tx) => pay(tx).then(() => new Map()))).rejects.toThrow(/must be JSON/);
      expect(await codeOf(run({ timeoutMs: 100 }, (tx) => pay(tx).then(() => gate().opened)))).toBe(
        'etl_target_unavailable',
      );
      const flaky = (tx, { attempt }) =>
        pay(tx).then(() => (attempt < 2 ? Promise.reject(new TransientError('busy')) : attempt));
      await expect.poll(() => run({}, flaky)).toEqual({ result: 2, replayed: false });
      expect(await stored()).toEqual(['paid']);
    });

    test('runs once for many callers at a time', async () => {
      const { run, stored } = await start();
      const outcomes = await Promise.all(times(20, () => codeOf(run())));
      expect(
        outcomes.filter((outcome) => !['resolved', 'etl_idempotency_request_in_progress'].includes(outcome)),
      ).toEqual([]);
      expect(await stored()).toEqual(['paid']);
    });

    test.skipIf(kind === 'pglite')('tells a rival that the key is in progress', async () => {
      const { run } = await start();
      const [started, finish] = [gate(), gate()];
      const first = run({}, () => Promise.all([started.open(), finish.opened]));
      await started.opened;
      expect(await codeOf(run()).finally(finish.open)).toBe('etl_idempotency_request_in_progress');
      await first;
    });
  });
});

test('an API on a store with keys alone serves /process and leaves the jobs out', async () => {
  const { once, transact, findKey, pruneKeys, rows } = memoryStore();
  const store = { once, transact, findKey, pruneKeys };
  const { api, process, post } = await serve({ store });
  const key = newKey();
  expect([(await process([{ id: 'a' }], { key })).replayed, (await process([{ id: 'a' }], { key })).replayed]).toEqual([
    'false',
    'true',
  ]);
  expect([await post('/jobs', [], { key }), api.routes, rows]).toMatchObject([
    { status: 404, text: '' },
    [{ name: 'process' }],
    [{ id: 'a' }],
  ]);
  expect(await api.prune({ olderThanMs: 0 })).toEqual({ keys: 1, jobs: 0 });
  expect(() => startWorker(api)).toThrow(/has no jobs/);
  await expect(api.submitJob([], { principal, key })).rejects.toThrow(/has no jobs/);
  await expect(serve({ store, jobListing: true })).rejects.toThrow(/"jobListing" needs a store with jobs/);
});

test('runOnce does not blame an earlier attempt for a failure before the work', async () => {
  const inner = memoryStore();
  const once = vi.fn(() => Promise.reject(new TargetFailureError('refused'))).mockImplementationOnce(inner.once);
  const work = () => Promise.reject(new TransientError('busy'));
  const outcome = runOnce({ ...inner, once }, { scope: 'payments', shared: true, key: newKey(), input: {} }, work);
  await expect(outcome).rejects.toMatchObject({ errorCode: 'etl_target_failure' });
});
