import { setTimeout as sleep } from 'node:timers/promises';
import { drainJobs, memoryStore, runJob } from 'etl-contract';
import { describe, expect, test, vi } from 'vitest';
import { gate, newKey, serve, times } from '../support/serve.js';

/** The target holds every batch but those of `quiet` until `finish` opens. */
async function start(options) {
  const [running, finish] = [[], gate()];
  const target = (_, { principal }) => principal !== 'quiet' && running.push(principal) && finish.opened;
  const server = await serve({ target, ...options });
  const send = (principal, batch = []) => server.api.process(batch, { principal, key: newKey() });
  return { ...server, running, finish, send };
}

test.each([
  ['slots', { maxConcurrentRequests: 10 }],
  ['connections', { store: { ...memoryStore(), pool: { size: 10 } } }],
])('busy principals leave a fifth of the %s to newcomers', async (_, options) => {
  const { running, finish, send } = await start(options);
  const busy = [...times(20, () => send('a')), ...times(20, () => send('b'))];
  await expect.poll(() => running).toEqual([...times(8, () => 'a'), 'b']);
  await send('quiet');
  finish.open();
  expect(await Promise.all(busy)).toHaveLength(40);
});

test('a principal whose requests and job are stuck holds up neither the job nor the request of another', async () => {
  const { api, running, finish, send, startWorker } = await start({ store: { ...memoryStore(), pool: { size: 10 } } });
  startWorker();
  const submit = (principal) => api.submitJob([], { principal, key: newKey() });
  await submit('a');
  await expect.poll(() => running).toHaveLength(1);
  const busy = times(10, () => send('a'));
  await expect.poll(() => running).toHaveLength(8);
  const { jobRecordId } = await submit('quiet');
  await expect.poll(() => api.getJob(jobRecordId), { timeout: 5000 }).toMatchObject({ jobStatus: 'SUCCEEDED' });
  await submit('b');
  await submit('c');
  await expect.poll(() => running).toContain('b');
  await send('quiet').finally(finish.open);
  await Promise.all(busy);
});

describe.each([2, 3, 5, 10])('in a pool of %i that the stuck requests of a principal have filled', (size) => {
  test.each(['principal', 'none'])('its jobs hold up no other principal, with jobOrder %s', async (jobOrder) => {
    const store = { ...memoryStore(), pool: { size } };
    const { api, running, finish, send, startWorker } = await start({ store, jobOrder });
    const submit = async (principal) => (await api.submitJob([], { principal, key: newKey() })).jobRecordId;
    const succeeds = (id) =>
      expect.poll(() => api.getJob(id), { timeout: 5000 }).toMatchObject({ jobStatus: 'SUCCEEDED' });
    const own = [await submit('a'), await submit('a')];
    const busy = times(10, () => send('a'));
    const share = Math.floor(size * 0.8);
    await expect.poll(() => running).toHaveLength(share);
    const claims = vi.spyOn(store.jobs, 'claimJobs');
    startWorker({ pollIntervalMs: 60_000 });
    await expect.poll(() => claims.mock.settledResults[0]).toEqual({ type: 'fulfilled', value: undefined });
    expect(running).toHaveLength(share);
    await send('quiet');
    await succeeds(await submit('quiet'));
    finish.open();
    await Promise.all([...busy, ...own.map(succeeds)]);
  });

  test.each(['a worker', 'runJob'])(
    '%s runs its jobs all the same if the requests are not stuck, but never end',
    async (by) => {
      const store = { ...memoryStore(), pool: { size } };
      const target = vi.fn(() => sleep(5));
      const { api, startWorker } = await serve({ store, target });
      const options = () => ({ principal: 'a', key: newKey() });
      const { jobRecordId } = await api.submitJob([], options());
      let isOn = true;
      const flood = times(20, async () => {
        while (isOn) await api.process([], options());
      });
      await expect.poll(() => target.mock.calls.length).toBeGreaterThan(size);
      if (by === 'runJob') flood.push(runJob(api, jobRecordId));
      else startWorker({ pollIntervalMs: 60_000 });
      await expect
        .poll(() => api.getJob(jobRecordId), { timeout: 5000 })
        .toMatchObject({ jobStatus: 'SUCCEEDED' })
        .finally(() => (isOn = false));
      await Promise.all(flood);
    },
  );
});

test('beside a principal that is stuck, the jobs of many others do not wait for it', async () => {
  const { api, running, finish, send } = await start({
    store: { ...memoryStore(), pool: { size: 10 } },
    target: (_, { principal }) => principal === 'stuck' && running.push(principal) && finish.opened,
  });
  const submit = async (principal) => (await api.submitJob([], { principal, key: newKey() })).jobRecordId;
  const busy = times(8, () => send('stuck'));
  await expect.poll(() => running).toHaveLength(8);
  const [first, second] = [await submit('quiet'), await submit('quiet')];
  expect([await runJob(api, second), await runJob(api, first)]).toEqual(['succeeded', 'skipped']);
  for (const principal of times(50, String)) await submit(principal);
  expect((await drainJobs(api)).succeeded).toBe(50);
  finish.open();
  expect(await Promise.all(busy)).toHaveLength(8);
});

test('beside a principal that is stuck, another gets all the kept connections but the last', async () => {
  const finish = gate();
  let [running, most] = [0, 0];
  async function target(_, { principal }) {
    if (principal === 'stuck') return finish.opened;
    most = Math.max(most, ++running);
    await sleep(20);
    running--;
  }
  const { api } = await serve({ store: { ...memoryStore(), pool: { size: 20 } }, target });
  const send = (principal) => times(20, () => api.process([], { principal, key: newKey() }));
  const busy = send('stuck');
  await Promise.all(send('quiet')).finally(finish.open);
  expect(most).toBe(3);
  await Promise.all(busy);
});

test('two APIs on one pool leave a connection to a newcomer', async () => {
  const pool = { size: 5 };
  const [one, two] = await Promise.all(times(2, () => start({ store: { ...memoryStore(), pool } })));
  const busy = [one, two].flatMap(({ send }) => times(3, () => send('a')));
  await two.send('quiet');
  expect(one.running.length + two.running.length).toBe(4);
  for (const { finish } of [one, two]) finish.open();
  await Promise.all(busy);
});

test('batches that weigh far more than their bytes do not hold up a small one', async () => {
  const { running, finish, send } = await start();
  const heavy = JSON.stringify([{ id: 'a', v: times(340_000, () => ({})) }]);
  const busy = ['a', 'b'].map((principal) => send(principal, heavy));
  await expect.poll(() => running).toEqual(['a', 'b']);
  expect((await send('quiet').finally(finish.open)).replayed).toBe(false);
  await Promise.all(busy);
});

test('under lasting overload, refusals fall on the principal with the most requests', async () => {
  const { finish, send } = await start({ maxConcurrentRequests: 2 });
  const outcome = (principal) =>
    send(principal).then(
      () => `${principal} ok`,
      ({ status }) => `${principal} ${status}`,
    );
  const early = [...times(10, () => outcome('heavy')), ...times(2, () => outcome('light'))];
  // Overload begins once a request has waited for 500 ms.
  await sleep(550);
  const late = ['heavy', 'light', 'quiet'].map(outcome);
  finish.open();
  expect(await Promise.all(late)).toEqual(['heavy 503', 'light ok', 'quiet ok']);
  expect(new Set(await Promise.all(early))).toEqual(new Set(['heavy ok', 'heavy 503', 'light ok']));
});

test('repeats of a request that waits for a connection cannot pile up without bound', async () => {
  const { api, running, finish, send } = await start({ store: { ...memoryStore(), pool: { size: 1 } } });
  const stuck = send('a');
  await expect.poll(() => running).toHaveLength(1);
  const key = newKey();
  const statuses = [];
  const repeats = times(2100, () =>
    api.process([], { principal: 'a', key }).catch(({ status }) => statuses.push(status)),
  );
  await sleep(0);
  const refusedAtOnce = [...statuses];
  finish.open();
  await Promise.all([stuck, ...repeats]);
  expect(refusedAtOnce).toEqual(times(2100 - 1 - 2048, () => 503));
  expect(running).toHaveLength(2);
});

test('a key stays in progress while hundreds of other requests come and go', async () => {
  const [started, mayEnd] = [gate(), gate()];
  const store = memoryStore();
  let askedCount = 0;
  const once = (...given) => ++askedCount && store.once(...given);
  function target(_, { principal }) {
    if (principal !== 'slow') return;
    started.open();
    return mayEnd.opened;
  }
  const { api } = await serve({ store: { ...store, once }, target });
  const sendSlow = () => api.process([], { principal: 'slow', key: 'k' });
  const first = sendSlow();
  await started.opened;
  await Promise.all(times(400, (n) => api.process([], { principal: `p${n}`, key: 'k' })));
  await expect(sendSlow()).rejects.toMatchObject({ errorCode: 'etl_idempotency_request_in_progress' });
  // The repeat was answered from the running request, without the store.
  expect(askedCount).toBe(401);
  mayEnd.open();
  expect(await first).toMatchObject({ replayed: false });
});
