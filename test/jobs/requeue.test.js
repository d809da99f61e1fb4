// A job that runs after a later one could overwrite newer values with older ones.
import { drainJobs } from 'etl-contract';
import { tableTarget } from 'etl-contract/postgres';
import { describe, expect, test } from 'vitest';
import { storeKinds } from '../support/any-store.js';
import { engines, hasPostgres, useDatabase } from '../support/database.js';
import { submitEach, useJobServers } from '../support/jobs.js';
import { serve, times } from '../support/serve.js';

describe.each(storeKinds)('a FAILED job on %s', (kind) => {
  const start = useJobServers(kind);

  /** Runs a job for each id. Those in capitals fail, and would succeed from then on. */
  async function runAll(ids, options) {
    let isBroken = true;
    const server = await start(([{ id }]) => isBroken && id < 'a' && Promise.reject(new Error('broken')), options);
    const jobIds = await submitEach(server, ids);
    await drainJobs(server.api);
    isBroken = false;
    server.reports.length = 0;
    const drain = () => drainJobs(server.api).then(async () => (await server.stored()).join(''));
    return { ...server, jobIds, drain };
  }

  test('stays FAILED once it is overtaken, and the host is told how to run it anyway', async () => {
    const { api, jobIds, reports, drain } = await runAll('AbC');
    expect([await api.requeueJob(jobIds[0]), await api.requeueFailedJobs(), await drain()]).toEqual([false, 1, 'bC']);
    const told = { jobId: jobIds[0], cause: { message: expect.stringContaining('{ overtaken: true }') } };
    expect(reports).toMatchObject([told, told]);
    expect([await api.requeueJob(jobIds[0], { overtaken: true }), await drain()]).toEqual([true, 'bCA']);
    await expect(api.requeueFailedJobs({ overtake: true })).rejects.toThrow(/unknown option "overtake"/);
  });

  test("is requeued all the same under jobOrder: 'none'", async () => {
    const { api, reports, drain } = await runAll('Ab', { jobOrder: 'none' });
    expect([await api.requeueFailedJobs(), await drain(), reports]).toEqual([1, 'bA', []]);
  });

  test('is found behind more overtaken jobs than one step takes, and each of those is reported once', async () => {
    const { api, jobIds, reports } = await runAll([...times(210, () => 'A'), 'b', 'C']);
    expect(await api.requeueFailedJobs()).toBe(1);
    expect(reports.map(({ jobId }) => jobId)).toEqual(jobIds.slice(0, 210));
  });

  test('outlives a prune, still overtaken, unless failed jobs are to go too', async () => {
    const { api, drain } = await runAll('AbC');
    expect(await api.prune({ olderThanMs: 0 })).toEqual({ keys: 0, jobs: 1 });
    expect([await api.requeueFailedJobs(), await drain()]).toEqual([1, 'bC']);
    expect(await api.prune({ olderThanMs: 0, failed: true })).toEqual({ keys: 0, jobs: 2 });
    expect((await api.listJobs()).jobs).toEqual([]);
  });
});

describe.each(engines)('an overtaken job of a tableTarget on %s', (engine) => {
  const db = useDatabase(engine);
  const upsert = { key: ['id'], action: 'update' };

  test.each([
    ['stays FAILED under update', { onConflict: upsert }, false, [2]],
    ['stays FAILED under skip', { onConflict: { key: ['id'], action: 'skip' } }, false, [2]],
    ['runs under newerBy', { onConflict: { ...upsert, newerBy: 'v' } }, true, [2]],
    ['runs if it only appends', {}, true, [1, 2]],
    ['stays FAILED under an around, which may write more', { around: (_, run) => run() }, false, [2]],
  ])('%s', async (_, { onConflict, around }, isRequeued, values) => {
    const table = await db.createTable(`id text ${onConflict ? 'UNIQUE' : ''}, v int CONSTRAINT strict CHECK (v > 1)`);
    const target = tableTarget({ table, columns: ['id', 'v'], onConflict });
    const { api, submit } = await serve({ store: db.store, target, around });
    const first = await submit([{ id: 'a', v: 1 }]);
    await submit([{ id: 'a', v: 2 }]);
    expect(await drainJobs(api)).toMatchObject({ failed: 1, succeeded: 1 });
    await db.query(`ALTER TABLE ${table} DROP CONSTRAINT strict`);
    expect(await api.requeueJob(first)).toBe(isRequeued);
    await drainJobs(api);
    expect((await db.query(`SELECT v FROM ${table} ORDER BY v`)).map(({ v }) => v)).toEqual(values);
  });
});

describe.runIf(hasPostgres)('a requeue while a later job is being started', () => {
  const db = useDatabase('postgres');

  /** Holds up the statement that starts a job, after it has chosen that job. Gives the function that lets it go on. */
  async function holdStartOf(jobId) {
    const blocker = await db.client.connect();
    await blocker.query('SELECT pg_advisory_lock(1)');
    await db.query(`CREATE OR REPLACE FUNCTION hold_up() RETURNS trigger LANGUAGE plpgsql
        AS 'BEGIN PERFORM pg_advisory_xact_lock(1); RETURN NEW; END';
      CREATE OR REPLACE TRIGGER hold_up BEFORE UPDATE ON etl_contract.jobs FOR EACH ROW
        WHEN (NEW.id = '${jobId}' AND NEW.status = 'RUNNING') EXECUTE FUNCTION hold_up()`);
    return () => blocker.release(true);
  }
  const waiting = () => db.count(`pg_stat_activity WHERE datname = current_database() AND wait_event = 'advisory'`);

  test.each([
    ['by a claim', 'b'],
    ['in the claim of an earlier job that was requeued', 'ab'],
  ])('%s waits, and leaves the job FAILED', async (_, failing) => {
    let isBroken = true;
    const target = (_, { tx }) => tx.query(isBroken ? 'SELECT 1 / 0' : 'SELECT');
    const server = await serve({ store: db.store, target });
    const ids = await submitEach(server, failing);
    await drainJobs(server.api);
    isBroken = false;
    const [later] = await submitEach(server, 'c');
    for (const earlier of ids.slice(0, -1)) await server.api.requeueJob(earlier);

    const goOn = await holdStartOf(later);
    const draining = drainJobs(server.api, { concurrency: 1 });
    await expect.poll(waiting).toBe(1);
    let hasAnswered = false;
    const requeuing = server.api.requeueJob(ids.at(-1)).finally(() => {
      hasAnswered = true;
    });
    await expect.poll(async () => hasAnswered || (await waiting()) === 2).toBe(true);
    goOn();
    await draining;
    expect([await requeuing, (await server.job(later)).jobStatus]).toEqual([false, 'SUCCEEDED']);
  });
});
