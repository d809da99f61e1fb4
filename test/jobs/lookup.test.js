import { drainJobs, EtlProblem, memoryStore, receipt, TransientError } from 'etl-contract';
import { describe, expect, test } from 'vitest';
import { storeKinds } from '../support/any-store.js';
import { engines, useDatabase } from '../support/database.js';
import { submitEach, useJobServers } from '../support/jobs.js';
import { seededRandom } from '../support/random.js';
import { newKey, serve, times } from '../support/serve.js';

const refusal = (errors) => Promise.reject(new EtlProblem('etl_invalid_record', { errors }));

describe.each(storeKinds)("the host's view of jobs on %s", (kind) => {
  const start = useJobServers(kind);

  test('says whose job failed and where, of which its client learns only the errors', async () => {
    const errors = times(25, (n) => ({ pointer: `/1/qty${n}`, rule: 'minimum', detail: 'must be at least 1' }));
    let isBroken = true;
    const target = () => (isBroken ? refusal(errors) : receipt({ fresh: 2 }));
    const { api, submit, get } = await start(target, { extendedProblems: true, jobListing: true });
    const id = await submit([{ id: 'a' }, { id: 'b' }], { headers: { 'correlation-id': 'trace-123' } });
    await drainJobs(api);

    const own = (await get(`/jobs/${id}`)).json;
    const failure = { errorCode: 'etl_invalid_record', errors: errors.slice(0, 20) };
    const facts = { principal: 'tenant-a', correlationId: 'trace-123', recordCount: 2 };
    expect((await get(`/jobs/${id}?receipt=true`)).json).toEqual({ ...own, errors: failure.errors });
    expect(await api.getJob(id.toUpperCase())).toEqual({ ...own, ...facts, failure });
    expect(await api.listJobs()).toEqual({ jobs: [{ ...own, ...facts, failure }] });
    expect(JSON.stringify([own, (await get('/jobs')).json])).not.toMatch(/qty|tenant|trace/);

    isBroken = false;
    await api.requeueJob(id).then(() => drainJobs(api));
    const erased = { principal: undefined, failure: undefined };
    expect(await api.getJob(id)).toMatchObject({ ...facts, ...erased, result: { fresh: 2 }, rejected: [] });
  });

  test('shows why a job waits to be tried again, until it is cancelled', async () => {
    const server = await start(() => Promise.reject(new TransientError('busy')));
    const [id] = await submitEach(server, 'a');
    await drainJobs(server.api, { retryDelayMs: 600_000 });
    expect((await server.api.getJob(id)).failure).toEqual({ errorCode: 'etl_target_unavailable', errors: [] });
    await server.post(`/jobs/${id}/cancellation`);
    expect(await server.api.getJob(id)).toMatchObject({ principal: undefined, failure: undefined });
  });

  test('pages through all principals, or one, or one status, and never through another API', async () => {
    const server = await start(([{ id }]) => id === 'bad' && refusal([]));
    const { api } = server;
    const [foreign] = await submitEach(await start(undefined, { store: api.settings.store }), 'x');
    const ids = [];
    for (let n = 0; n < 9; n++)
      ids.unshift(await server.submit([{ id: n % 3 ? 'ok' : 'bad' }], { tenant: `t${n % 2}` }));
    await drainJobs(api);

    async function all(filter) {
      const { jobs, nextCursor: cursor } = await api.listJobs({ limit: 2, ...filter });
      return [...jobs.map((job) => job.jobRecordId), ...(cursor ? await all({ ...filter, cursor }) : [])];
    }
    expect(await all()).toEqual(ids);
    expect(await all({ principal: 't1' })).toEqual([ids[1], ids[3], ids[5], ids[7]]);
    expect(await all({ status: 'FAILED' })).toEqual([ids[2], ids[5], ids[8]]);
    expect([await api.getJob(foreign), await api.getJob(newKey())]).toEqual([undefined, undefined]);
    await expect(api.getJob('7')).rejects.toThrow(/must be a UUID/);
    await expect(api.listJobs({ status: 'failed' })).rejects.toThrow(/"status" must be one of PENDING/);
    await expect(api.listJobs({ cursor: 'x' })).rejects.toMatchObject({ errorCode: 'etl_invalid_job_page_cursor' });
  });
});

describe.each(engines)("the host's view of a refusal by %s", (engine) => {
  const db = useDatabase(engine);

  test('has the SQLSTATE and the constraint, and no value', async () => {
    const table = await db.createTable(`id text CONSTRAINT not_secret CHECK (id <> 'hunter2')`);
    const target = ([{ id }], { tx }) => tx.query(`INSERT INTO ${table} VALUES ($1)`, [id]);
    const server = await serve({ store: db.store, target });
    const [id] = await submitEach(server, ['hunter2']);
    await drainJobs(server.api);
    const failure = { errorCode: 'etl_target_failure', errors: [], sqlState: '23514', constraint: 'not_secret' };
    expect((await server.api.getJob(id)).failure).toEqual(failure);
  });
});

test("a job's times are printed as a Date prints them", async () => {
  const random = seededRandom(1);
  const instants = [0, 1_709_251_199_999_999, ...times(300, () => random(2 ** 32) * 1_000_000 + random(1_000_000))];
  const store = memoryStore();
  const listJobs = async () => instants.map((time) => ({ status: 'PENDING', createdAt: time, updatedAt: time }));
  const { api } = await serve({ store: { ...store, jobs: { ...store.jobs, listJobs } } });
  const { jobs } = await api.listJobs({ limit: 1000 });
  expect(jobs.map((job) => job.createdAt)).toEqual(instants.map((time) => new Date(time / 1000).toISOString()));
});
