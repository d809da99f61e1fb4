import { setTimeout as sleep } from 'node:timers/promises';
import { drainJobs, EtlProblem, receipt, TransientError } from 'etl-contract';
import { postgresStore } from 'etl-contract/postgres';
import { describe, expect, test, vi } from 'vitest';
import { startProxy } from '../faults/support/proxy.js';
import { storeKinds } from '../support/any-store.js';
import { engines, hasPostgres, useDatabase } from '../support/database.js';
import { collect, NO_POLLING, useJobServers } from '../support/jobs.js';
import { gate, newKey, serve, times } from '../support/serve.js';

const ONE = [{ id: 'a' }];

describe.each(storeKinds)('jobs on %s', (kind) => {
  const start = useJobServers(kind);

  test('the target gets the same from a job as from /process, and the transform runs once', async () => {
    const calls = [];
    const transform = vi.fn((record) => ({ ...record, at: new Date(0) }));
    const principal = () => ({ id: 'tenant ß', context: { user: 2n ** 60n, note: 'a\0' } });
    const server = await start(
      (records, { json, principal, context }) => calls.push({ records, json, principal, context }),
      { transform, principal },
    );
    const body = `[{"id":"a","n":1e1000,"m":99999999999999.99,"pad":"${'é'.repeat(70_000)}"}]`;
    await server.process(body);
    server.startWorker();
    await server.waitFor(await server.submit(body), 'SUCCEEDED');
    expect(calls[1]).toStrictEqual(calls[0]);
    expect([String(calls[1].context.user), transform.mock.calls.length]).toEqual(['1152921504606846976', 2]);
  });

  test('runs oldest first, and only the jobs of its own API', async () => {
    const server = await start();
    const other = await start(undefined, { store: server.api.settings.store });
    const foreign = await other.submit(ONE);
    for (const id of 'abcde') await server.submit([{ id }]);
    expect(await drainJobs(server.api, { concurrency: 1 })).toEqual({ succeeded: 5, failed: 0, retrying: 0 });
    expect([(await server.stored()).join(''), (await other.job(foreign)).jobStatus]).toEqual(['abcde', 'PENDING']);
  });

  test('a job from the same process needs no poll', async () => {
    const server = await start();
    server.startWorker(NO_POLLING);
    for (let round = 0; round < 5; round++) await server.waitFor(await server.submit(ONE), 'SUCCEEDED');
  });

  test('a transient failure comes back, and ends FAILED once the budget is spent', async () => {
    let failuresLeft = 2;
    const server = await start(() => failuresLeft-- > 0 && Promise.reject(new TransientError('busy')));
    server.startWorker({ retryDelayMs: 5, retryBudgetMs: 1500, pollIntervalMs: 10 });
    expect((await server.waitFor(await server.submit(ONE), 'SUCCEEDED')).attemptCount).toBe(3);
    failuresLeft = Infinity;
    const failed = await server.waitFor(await server.submit([{ id: 'b' }]), 'FAILED');
    expect(failed.failureCode).toBe('etl_target_unavailable');
    expect(failed.attemptCount).toSatisfy((count) => count > 1 && count < 15);
    expect(await server.stored()).toEqual(['a']);
  });

  test('another failure ends the job at once, and the host can requeue one or all', async () => {
    let isBroken = true;
    const server = await start(() => isBroken && Promise.reject(new EtlProblem('etl_invalid_record')));
    const { api, reports } = server;
    server.startWorker(NO_POLLING);
    const ids = [await server.submit(ONE), await server.submit(ONE), await server.submit(ONE)];
    for (const id of ids)
      expect(await server.waitFor(id, 'FAILED')).toMatchObject({ attemptCount: 1, failureCode: 'etl_invalid_record' });
    expect(reports.map((report) => report.jobId).sort()).toEqual(ids.toSorted());

    isBroken = false;
    expect([await api.requeueJob(ids[0]), await api.requeueJob(newKey())]).toEqual([true, false]);
    expect(await server.waitFor(ids[0], 'SUCCEEDED')).not.toHaveProperty('failureCode');
    expect(await api.requeueFailedJobs()).toBe(2);
    await expect.poll(server.stored).toEqual(['a', 'a', 'a']);
  });

  test('a job that outlasts its timeout is aborted and tried again', async () => {
    const signals = [];
    const server = await start((_, { signal }) => signals.push(signal) === 1 && new Promise(() => {}));
    server.startWorker({ jobTimeoutMs: 400, retryDelayMs: 1, pollIntervalMs: 10 });
    expect((await server.waitFor(await server.submit(ONE), 'SUCCEEDED')).attemptCount).toBe(2);
    expect([signals[0].aborted, await server.stored()]).toEqual([true, ['a']]);
  });

  test('stop() lets a job finish within the grace period, and takes no more', async () => {
    const [started, finish] = [gate(), gate()];
    const server = await start(() => Promise.all([started.open(), finish.opened]));
    const ids = [await server.submit(ONE), await server.submit(ONE)];
    const worker = server.startWorker({ concurrency: 1 });
    await started.opened;
    await Promise.all([worker.stop(), sleep(50).then(finish.open)]);
    expect([(await server.job(ids[0])).jobStatus, (await server.job(ids[1])).jobStatus]).toEqual([
      'SUCCEEDED',
      'PENDING',
    ]);
  });

  test('after it, stop() aborts the signal and hands the job back with its attempt unused', async () => {
    const started = gate();
    const server = await start((_, { signal }) => new Promise(() => started.open(signal)));
    const id = await server.submit(ONE);
    const worker = server.startWorker({ graceMs: 20 });
    const signal = await started.opened;
    await worker.stop();
    expect(await server.job(id)).toMatchObject({ jobStatus: 'PENDING', attemptCount: 0 });
    expect([signal.aborted, await server.stored(), server.reports]).toEqual([true, [], []]);
  });

  test('of cancellation and completion, exactly one wins', async () => {
    const server = await start(([{ id }]) => sleep(Number(id) % 7));
    server.startWorker();
    const completed = [];
    for (let n = 0; n < 40; n++) {
      const id = await server.submit([{ id: String(n) }]);
      await sleep((n % 5) * 2);
      const { status, code } = await server.post(`/jobs/${id}/cancellation`);
      if (code === 'etl_job_already_succeeded') completed.push(String(n));
      else expect(status).toBe(200);
    }
    await sleep(100);
    expect(await server.stored()).toEqual(completed);
  });

  test('prune frees old keys and finished jobs, and never an active job', async () => {
    const server = await start();
    const key = newKey();
    await server.process(ONE, { key });
    const finished = await server.submit(ONE);
    await drainJobs(server.api);
    const active = await server.submit(ONE, { key });
    expect(await server.api.prune({ olderThanMs: 3_600_000 })).toEqual({ keys: 0, jobs: 0 });
    expect(await server.api.prune({ olderThanMs: 0 })).toEqual({ keys: 1, jobs: 1 });
    expect([(await server.process(ONE, { key })).replayed, (await server.get(`/jobs/${finished}`)).status]).toEqual([
      'false',
      404,
    ]);
    expect(await server.submit(ONE, { key })).toBe(active);
    await expect(server.api.prune({})).rejects.toThrow(/"olderThanMs"/);
  });

  test('publishes events and queue figures that hold no request data', async () => {
    const server = await start();
    const [requests, jobs] = ['request', 'job'].map((kind) => collect(`etl-contract:${kind}`, server.api));
    const more = { key: 'secret-0123456789', tenant: 'secret', headers: { 'correlation-id': 'trace-123' } };
    const batch = [{ id: 'secret' }, { id: 'b' }];
    const jobId = await server.submit(batch, more);
    await server.submit(batch, more);
    await server.process('[', more);
    await sleep(5);
    expect(await server.api.queueStats()).toEqual({
      pending: 1,
      running: 0,
      failed: 0,
      oldestPendingMs: expect.toSatisfy((ms) => ms > 1),
    });
    await drainJobs(server.api);

    const common = { correlationId: 'trace-123', durationMs: expect.any(Number) };
    expect(requests).toMatchObject([
      { ...common, route: 'submitJob', outcome: 'succeeded', status: 202, recordCount: 2 },
      { outcome: 'replayed' },
      { route: 'process', outcome: 'refused', errorCode: 'etl_invalid_json' },
    ]);
    expect(jobs).toMatchObject([{ ...common, jobId, outcome: 'succeeded', recordCount: 2, attemptCount: 1 }]);
    expect(JSON.stringify([requests, jobs])).not.toContain('secret');
  });
});

describe.each(engines)('jobs in the tables of %s', (engine) => {
  const db = useDatabase(engine);

  test('paging through jobs of the same instant misses none', async () => {
    const server = await serve({ store: db.store, jobListing: true });
    const ids = await Promise.all(times(12, () => server.submit(ONE)));
    await db.query(`UPDATE etl_contract.jobs SET created_at = '2020-01-01 00:00:00.000123Z' WHERE id = ANY ($1)`, [
      ids.slice(2),
    ]);
    const seen = [];
    for (let query = ''; query !== undefined; await server.submit(ONE)) {
      const { jobs, nextCursor } = (await server.get(`/jobs?limit=5${query}`)).json;
      seen.push(...jobs.map((job) => job.jobRecordId));
      query = nextCursor && `&cursor=${nextCursor}`;
    }
    expect(seen.sort()).toEqual(ids.sort());
  });

  test('prune works through more than one batch', async () => {
    await db.query(`INSERT INTO etl_contract.keys (hash, digest, names_job, api, response, created_at)
      SELECT sha256(n::text::bytea), '', false, 'many', '', now() - interval '2 days' FROM generate_series(1, 1234) n`);
    const { api } = await serve({ name: 'many', store: db.store });
    expect(await api.prune({ olderThanMs: 86_400_000 })).toEqual({ keys: 1234, jobs: 0 });
  });
});

describe.runIf(hasPostgres)('a worker on a shared pool', () => {
  const db = useDatabase('postgres');

  test('leaves connections for requests, and does not block the cancellation of a running job', async () => {
    const finish = gate();
    const table = await db.createTable();
    let running = 0;
    const target = async ([record], { tx }) => {
      if (record.id !== 'slow') return receipt({});
      await tx.query(`INSERT INTO ${table} DEFAULT VALUES`);
      running++;
      await finish.opened;
    };
    const server = await serve({
      store: postgresStore(db.newPool({ max: 3 })),
      target,
      jobCancellation: true,
      jobOrder: 'none',
    });
    const ids = [];
    for (let n = 0; n < 6; n++) ids.push(await server.submit([{ id: 'slow' }]));
    for (let n = 0; n < 2; n++) server.startWorker({ concurrency: 8 });
    await expect.poll(() => running).toBe(2);
    expect((await server.process(ONE, { key: newKey() })).status).toBe(200);
    expect((await server.job(ids[0])).jobStatus).toBe('RUNNING');
    expect((await server.post(`/jobs/${ids[0]}/cancellation`)).status).toBe(200);
    finish.open();
    for (const id of ids.slice(1)) await server.waitFor(id, 'SUCCEEDED');
    expect(await db.count(table)).toBe(5);
  });

  test('waits for a free connection for longer than a request may', async () => {
    const server = await serve({
      store: postgresStore(db.newPool({ max: 2 })),
      target: () => sleep(700, receipt({})),
      timeoutMs: 600,
    });
    for (let n = 0; n < 3; n++) await server.submit(ONE);
    expect([await drainJobs(server.api), server.reports]).toEqual([{ succeeded: 3, failed: 0, retrying: 0 }, []]);
  });

  test('a stop that meets a claim leaves no job RUNNING', async () => {
    const server = await serve({ store: db.store, target: () => new Promise(() => {}) });
    const id = await server.submit([{ id: 'a', pad: 'x'.repeat(100_000) }]);
    for (let round = 0; round < 30; round++) {
      const worker = server.startWorker();
      await sleep(round % 6);
      await worker.stop({ graceMs: 0 });
      expect(await server.job(id)).toMatchObject({ jobStatus: 'PENDING', attemptCount: 0 });
    }
  });

  test('sends one statement for each idle poll', async () => {
    const proxy = await startProxy(db.url);
    const store = postgresStore(db.newPool({ connectionString: proxy.url }));
    let statements = 0;
    // Query and Execute are the two messages that run a statement.
    proxy.inspect = ({ from, type }) => {
      if (from === 'client' && 'QE'.includes(type)) statements++;
    };
    const counts = [];
    const pollJobs = (...args) => counts.push(statements) && store.jobs.pollJobs(...args);
    const server = await serve({ store: { ...store, jobs: { ...store.jobs, pollJobs } } });
    server.startWorker({ concurrency: 16, pollIntervalMs: 10 });
    await expect.poll(() => counts.length).toBeGreaterThan(11);
    // The first also finds out whether a pooler is in between.
    expect(counts[11] - counts[1]).toBe(10);
  });

  test('quick jobs that share a claim have a transaction each, also when one fails or is large', async () => {
    const table = await db.createTable(`id text CHECK (id <> 'bad'), tx bigint DEFAULT txid_current(), seen text`);
    const insert = `INSERT INTO ${table} (id, seen) VALUES ($1, current_setting('app.last', true))`;
    const target = ([{ id }], { tx }) => tx.query(insert, [id]).then(() => tx.query(`SET LOCAL app.last = 'job'`));
    const server = await serve({ store: db.store, target });
    for (let n = 0; n < 30; n++)
      await server.submit([{ id: n === 12 ? 'bad' : 'a', pad: 'x'.repeat(n % 7 ? 0 : 70_000) }]);
    expect(await drainJobs(server.api)).toEqual({ succeeded: 29, failed: 1, retrying: 0 });
    expect(await db.count(`(SELECT DISTINCT tx FROM ${table} WHERE seen IS DISTINCT FROM 'job') own`)).toBe(29);
  });

  test('a job that was started by a commit whose reply is lost runs at once, with no crash counted', async () => {
    const proxy = await startProxy(db.url);
    const server = await serve({
      store: postgresStore(db.newPool({ connectionString: proxy.url })),
      target: () => receipt({}),
    });
    const ids = [];
    for (let n = 0; n < 30; n++) ids.push(await server.submit(ONE));
    let tags = '';
    // The statement between the SAVEPOINT and the COMMIT returns a row when it has started the next job.
    proxy.inspect = ({ from, type, bytes }) => {
      if (from === 'database' && type === 'C') tags += bytes.subarray(5).toString();
      if (!tags.endsWith('SAVEPOINT\0SELECT 1\0COMMIT\0BEGIN\0')) return undefined;
      proxy.inspect = undefined;
      return 'cut before';
    };
    expect([(await drainJobs(server.api, { concurrency: 1 })).succeeded, proxy.inspect]).toEqual([30, undefined]);
    expect(await db.count('etl_contract.jobs WHERE id = ANY ($1) AND attempts = 1', [ids])).toBe(30);
  });

  test('a lost connection is a transient failure, not a crash', async () => {
    let tries = 0;
    const target = (_, { tx }) => tx.query(++tries < 5 ? 'SELECT pg_terminate_backend(pg_backend_pid())' : 'SELECT');
    const server = await serve({ store: db.store, target });
    server.startWorker({ retryDelayMs: 1, pollIntervalMs: 10 });
    expect((await server.waitFor(await server.submit(ONE), 'SUCCEEDED')).attemptCount).toBe(5);
  });
});
