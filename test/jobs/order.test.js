import { setTimeout as sleep } from 'node:timers/promises';
import { drainJobs, runJob, TransientError } from 'etl-contract';
import { describe, expect, test } from 'vitest';
import { storeKinds } from '../support/any-store.js';
import { NO_POLLING, submitEach, useJobServers } from '../support/jobs.js';
import { seededRandom } from '../support/random.js';
import { gate, times } from '../support/serve.js';

const busy = () => Promise.reject(new TransientError('busy'));

describe.each(storeKinds)('the order of jobs on %s', (kind) => {
  const start = useJobServers(kind);
  const hasSessions = kind !== 'pglite';

  test('holds for each principal across workers, backoffs and hand-backs', async () => {
    const random = seededRandom(1);
    const server = await start(() => (random(5) === 0 ? busy() : sleep(random(4))));
    const options = { retryDelayMs: 5, pollIntervalMs: 10 };
    server.startWorker(options);
    const lines = Object.fromEntries([...'abc'].map((tenant) => [tenant, times(25, (n) => `${tenant}${n}`)]));
    const submitting = Object.entries(lines).map(([tenant, ids]) => submitEach(server, ids, { tenant }));
    for (let round = 0; round < 8; round++) {
      const passing = server.startWorker(options);
      await sleep(10 + random(30)).then(() => passing.stop({ graceMs: 0 }));
    }
    await Promise.all(submitting);
    await expect.poll(server.stored).toHaveLength(75);
    const stored = await server.stored();
    for (const [tenant, ids] of Object.entries(lines)) expect(stored.filter((id) => id[0] === tenant)).toEqual(ids);
  });

  test('a job in backoff holds up only its own principal, and only until it is cancelled', async () => {
    const server = await start(([{ id }]) => id === 'a1' && busy());
    const [stuck] = await submitEach(server, ['a1', 'a2']);
    await submitEach(server, ['b1'], { tenant: 'b' });
    expect(await drainJobs(server.api, { retryDelayMs: 600_000 })).toEqual({ succeeded: 1, failed: 0, retrying: 1 });
    await server.post(`/jobs/${stuck}/cancellation`);
    await drainJobs(server.api);
    expect(await server.stored()).toEqual(['b1', 'a2']);
  });

  test('a FAILED job holds up nothing, and requeued ones run in their old order', async () => {
    let isBroken = true;
    const server = await start(([{ id }]) => isBroken && id < 'c' && Promise.reject(new Error('broken')));
    const [first] = await submitEach(server, 'abc');
    await drainJobs(server.api);
    await server.api.requeueJob(first, { overtaken: true });
    await drainJobs(server.api);
    await submitEach(server, 'd');
    isBroken = false;
    await server.api.requeueFailedJobs({ overtaken: true });
    await drainJobs(server.api);
    expect((await server.stored()).join('')).toBe('cabd');
  });

  test.runIf(hasSessions).each([
    ['different principals', {}, 'abc', 3],
    ["one principal's with jobOrder: 'none'", { jobOrder: 'none' }, 'aaa', 3],
    ["one principal's by default", {}, 'aab', 2],
  ])('jobs that run side by side: %s', async (_, options, tenants, expected) => {
    const finish = gate();
    let started = 0;
    const server = await start(() => ++started && finish.opened, options);
    for (const tenant of tenants) await submitEach(server, 'x', { tenant });
    server.startWorker(NO_POLLING);
    await expect.poll(() => started).toBe(expected);
    await sleep(100);
    expect(started).toBe(expected);
    finish.open();
    await expect.poll(server.stored).toHaveLength(3);
  });

  test.runIf(hasSessions).each(['principal', 'none'])(
    'with jobOrder: %s, a principal that comes behind a backlog gets the next free slot',
    async (jobOrder) => {
      const [started, finish] = [gate(), gate()];
      const server = await start(() => Promise.all([started.open(), finish.opened]), { jobOrder });
      await submitEach(server, 'aaaa');
      server.startWorker({ concurrency: 1 });
      await started.opened;
      await submitEach(server, 'bb', { tenant: 'b' });
      finish.open();
      await expect.poll(server.stored).toHaveLength(6);
      expect((await server.stored()).slice(0, 2)).toEqual(['a', 'b']);
    },
  );

  test.each([
    ['slow', 110, 3, /^(ab){3}$/],
    ['quick', 0, 40, /^(?!.*(a{33}b|b{33}a))/],
  ])('two backlogs of %s jobs are served in rotation', async (_, ms, count, pattern) => {
    const server = await start(() => ms && sleep(ms));
    for (const tenant of 'ab') await submitEach(server, tenant.repeat(count), { tenant });
    expect((await drainJobs(server.api, { concurrency: 1 })).succeeded).toBe(2 * count);
    expect((await server.stored()).join('')).toMatch(pattern);
  });

  test('runJob runs a job once, however often a queue delivers it', async () => {
    const server = await start();
    const [other] = await submitEach(server, 'b', { tenant: 'b' });
    const [id] = await submitEach(server, 'a');
    const results = await Promise.all(times(5, () => runJob(server.api, id)));
    expect(results.sort()).toEqual(['skipped', 'skipped', 'skipped', 'skipped', 'succeeded']);
    expect([await server.stored(), (await server.api.getJob(other)).jobStatus]).toEqual([['a'], 'PENDING']);
  });

  test('runJob first runs the jobs that are ahead, and none behind', async () => {
    const server = await start(([{ id }]) => id === 'b' && Promise.reject(new Error('broken')));
    const ids = await submitEach(server, 'abcd');
    expect([await runJob(server.api, ids[2]), await server.stored()]).toEqual(['succeeded', ['a', 'c']]);
    expect(await runJob(server.api, ids[0])).toBe('skipped');
  });

  test('runJob strands none of the jobs that a queue delivers all at once and backwards', async () => {
    const server = await start(() => sleep(5));
    const ids = await submitEach(server, 'abcdefgh');
    const results = await Promise.all(ids.toReversed().map((id) => runJob(server.api, id)));
    expect([results.includes('retrying'), (await server.stored()).join('')]).toEqual([false, 'abcdefgh']);
  });

  test.each(['succeeds', 'is cancelled'])(
    'runJob says retrying behind a job in backoff, and onJobDue names the next when that one %s',
    async (ending) => {
      const delivered = [];
      const onJobDue = (id) => void delivered.push(id);
      const server = await start(([{ id }], { attempt }) => id === 'a' && attempt === 1 && busy(), { onJobDue });
      const ids = await submitEach(server, 'abc');
      expect(delivered.splice(0)).toEqual(ids);
      for (const id of ids) expect(await runJob(server.api, id, { retryDelayMs: 600_000 })).toBe('retrying');
      expect(await server.job(ids[0])).toMatchObject({ attemptCount: 1 });

      if (ending === 'is cancelled') await server.post(`/jobs/${ids[0]}/cancellation`);
      delivered.push(ids[0]);
      for (const id of delivered) await runJob(server.api, id);
      expect([delivered, (await server.stored()).join('')]).toEqual([ids, ending === 'succeeds' ? 'abc' : 'bc']);
    },
  );
});
