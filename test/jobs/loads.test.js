// How a worker runs loads and snapshots.
import { readFileSync } from 'node:fs';
import { setTimeout as sleep } from 'node:timers/promises';
import { drainJobs, EtlProblem, ExactNumber, receipt, TransientError } from 'etl-contract';
import { postgresStore, tableTarget } from 'etl-contract/postgres';
import { describe, expect, onTestFinished, test, vi } from 'vitest';
import { storeKinds, useStores } from '../support/any-store.js';
import { administer, hasPostgres, uniqueName, useDatabase } from '../support/database.js';
import { collect, NO_POLLING, useJobServers } from '../support/jobs.js';
import { batchesOf, sendLoad, sendParts } from '../support/loads.js';
import { gate, newKey, serve } from '../support/serve.js';
import { errorsOf, serveTable } from '../support/tables.js';

const statusOf = async ({ get }, id) => (await get(`/jobs/${id}?receipt=true`)).json;
const refusalAt = (pointer) => new EtlProblem('etl_invalid_record', { errors: [{ pointer, rule: 'own' }] });

describe.each(storeKinds)('a load on %s', (kind) => {
  const newServer = useJobServers(kind);
  const serveLoads = (after, options) => newServer(after, { loads: true, extendedProblems: true, ...options });
  const hasSessions = kind !== 'pglite';

  test('takes its place in line, runs `around` for each part, and adds up the receipts', async () => {
    const around = vi.fn((_, run) => run());
    const big = new ExactNumber('9007199254740993');
    const count = ({ length }) => receipt({ length, amount: 0.1, inner: { big }, note: 'text' });
    const server = await serveLoads(count, { around });
    const events = collect('etl-contract:job', server.api);
    await server.submit([{ id: '<' }]);
    const id = await sendLoad(server, batchesOf('ab', 'c', 'de'));
    await server.submit([{ id: '>' }]);
    await drainJobs(server.api);
    expect((await server.stored()).join('')).toBe('<abcde>');
    expect(around).toHaveBeenCalledTimes(5);
    expect(events[1]).toMatchObject({ jobId: id, outcome: 'succeeded', recordCount: 5 });
    const { text } = await server.get(`/jobs/${id}?receipt=true`);
    expect(text).toContain('"result":{"length":5,"amount":0.3,"inner":{"big":27021597764222979}}');
  });

  test('stores nothing if a part is refused, points into the whole load, and can be requeued', async () => {
    let isMended = false;
    const server = await serveLoads(([{ id }]) => (id === 'd' && !isMended ? Promise.reject(refusalAt('/1/id')) : 0));
    const id = await sendLoad(server, batchesOf('ab', 'c', 'de'));
    await drainJobs(server.api);
    expect(await statusOf(server, id)).toMatchObject({ jobStatus: 'FAILED', errors: [{ pointer: '/4/id' }] });
    expect(await server.stored()).toEqual([]);
    isMended = true;
    await server.api.requeueJob(id);
    await drainJobs(server.api);
    expect(await server.stored()).toEqual([...'abcde']);
  });

  test('gives the target the dates and bigints that the transform made', async () => {
    const after = vi.fn();
    const made = { at: new Date(0), n: 2n ** 64n };
    const server = await serveLoads(after, { transform: ({ id }) => ({ id, ...made }) });
    await sendLoad(server, batchesOf('a'));
    await drainJobs(server.api);
    expect(after.mock.calls[0][0]).toEqual([{ id: 'a', ...made }]);
  });

  test('starts again from its first part after a part has timed out', async () => {
    const server = await serveLoads(([{ id }], { attempt }) => id === 'b' && attempt === 1 && gate().opened);
    const id = await sendLoad(server, batchesOf('a', 'b'));
    await drainJobs(server.api, { jobTimeoutMs: 200, retryDelayMs: 1 }).then(() => server.startWorker());
    await server.waitFor(id, 'SUCCEEDED');
    expect(await server.stored()).toEqual(['a', 'b']);
  });

  test.runIf(hasSessions)('stops at the next part when it is cancelled, and reports no error', async () => {
    const after = vi.fn((_, { jobId }) => server.post(`/jobs/${jobId}/cancellation`));
    const server = await serveLoads(after);
    await sendLoad(server, batchesOf('a', 'b', 'c'));
    await drainJobs(server.api);
    expect([after.mock.calls.length, await server.stored(), server.reports]).toEqual([1, [], []]);
  });

  // A pool of 10 gives jobs 8 connections, and so loads 4, whatever the concurrency. The memory store has no pool.
  test.runIf(hasSessions).each([
    ['principal', 4],
    ['none', kind === 'memory' ? 4 : 8],
  ])('waits while four others run, and lets other jobs pass (jobOrder: %s)', async (jobOrder, concurrency) => {
    const { opened, open } = gate();
    const server = await serveLoads(([{ id }]) => id === 'l' && opened, { jobOrder });
    const claims = vi.spyOn(server.api.settings.store.jobs, 'claimJobs');
    onTestFinished(() => claims.mockRestore());
    // The last load is reached by a claim that goes on from the job before it.
    const loads = [];
    for (let n = 0; n < 9; n++) {
      if (n === 8) await server.submit([{ id: 'x' }], { tenant: `tenant-${n}` });
      loads.push(await sendLoad(server, batchesOf('l'), { tenant: `tenant-${n}` }));
    }
    server.startWorker({ ...NO_POLLING, concurrency });
    try {
      await expect.poll(server.api.queueStats, { timeout: 5000 }).toMatchObject({ running: 4, pending: 5 });
      await server.submit([{ id: 'y' }], { tenant: 'other' });
      await expect.poll(server.stored, { timeout: 5000 }).toEqual(['x', 'y']);
      claims.mockClear();
      await sleep(300);
      expect(claims.mock.calls.length).toBeLessThan(10);
    } finally {
      open();
    }
    await expect
      .poll(() => Promise.all(loads.map((id) => server.api.getJob(id))), { timeout: 5000 })
      .toMatchObject(loads.map(() => ({ jobStatus: 'SUCCEEDED', attemptCount: 1 })));
  });

  test.runIf(hasSessions)(
    'outlasts the time limit while it makes progress, and holds up no other principal',
    async () => {
      const server = await serveLoads((_, { principal }) => principal === 'tenant-a' && sleep(100));
      const id = await sendLoad(server, batchesOf(...'a'.repeat(32)));
      server.startWorker({ jobTimeoutMs: 1_000, pollIntervalMs: 50, concurrency: 1 });
      await server.waitFor(id, 'RUNNING');
      await server.submit([{ id: 'x' }], { tenant: 'tenant-b' });
      await expect.poll(server.stored).toEqual(['x']);
      expect(await server.waitFor(id, 'SUCCEEDED')).toMatchObject({ attemptCount: 1 });
    },
  );
});

test('a load fails as soon as the sum of its receipts is too large', async () => {
  const target = vi.fn(([{ id }]) => receipt({ [id.repeat(600_000)]: 1 }));
  const server = await serve({ loads: true, target });
  await sendLoad(server, batchesOf(...'abcd'));
  expect([(await drainJobs(server.api)).failed, target.mock.calls.length]).toEqual([1, 2]);
});

test.each(['load', 'other job'])('a crashed %s does not make others wait for a load', async (crashed) => {
  const { opened, open } = gate();
  const server = await serve({ loads: true, target: (_, { principal }) => principal === 'tenant-a' && opened });
  const { name, store } = server.api.settings;
  const submitOther = () => server.submit([{ id: 'b' }], { tenant: 'tenant-b' });
  const ids = { load: await sendLoad(server, batchesOf('a')), 'other job': await submitOther() };
  // Nobody completes this claim, so it counts as a crash when its time is up.
  await store.jobs.claimJobs({ api: name, jobId: ids[crashed], timeoutMs: 1 });
  server.startWorker({ pollIntervalMs: 20 });
  await expect.poll(() => server.api.getJob(ids[crashed])).toMatchObject({ attemptCount: 2 });
  const later = await submitOther();
  await expect.poll(() => server.api.getJob(later)).toMatchObject({ jobStatus: 'SUCCEEDED' });
  open();
  await server.waitFor(ids.load, 'SUCCEEDED');
});

describe.each(storeKinds)('a hand-written snapshot on %s', (kind) => {
  const newStore = useStores(kind);

  /** The target stores each snapshot as one text, after `before` has run. */
  async function serveSnapshots(before, options) {
    const { store, write, stored } = await newStore();
    async function snapshot(batches, context) {
      await before(batches, context);
      let ids = '';
      for await (const batch of batches) ids += batch.map(({ id }) => id).join('');
      await write(context.tx, [ids]);
      return receipt({ maxMissing: context.maxMissing ?? 'default' });
    }
    const target = Object.assign((_, { tx }) => write(tx, ['batch']), { snapshot });
    return { ...(await serve({ store, target, loads: true, ...options })), stored };
  }

  test('can read its batches again, inside `around`, and gets maxMissing', async () => {
    const around = vi.fn((_, run) => run());
    const spoil = async (batches) => {
      for await (const batch of batches) return batch.pop();
    };
    const server = await serveSnapshots(spoil, { around });
    const ids = [
      await sendLoad(server, batchesOf('ab', 'c'), { snapshot: {} }),
      await sendLoad(server, batchesOf(''), { snapshot: {} }),
      await sendLoad(server, [], { snapshot: { maxMissing: 7 } }),
    ];
    await drainJobs(server.api);
    expect([await server.stored(), around.mock.calls.length]).toEqual([['abc', '', ''], 3]);
    const statuses = await Promise.all(ids.map((id) => statusOf(server, id)));
    expect(statuses.map(({ result }) => result.maxMissing)).toEqual(['default', 0, 7]);
  });

  test('tells the client and the host how many rows were missing', async () => {
    const tooMany = new EtlProblem('etl_snapshot_too_many_missing', { extensions: { missing: 42 } });
    const server = await serveSnapshots(() => Promise.reject(tooMany));
    const id = await sendLoad(server, batchesOf('a'), { snapshot: {} });
    await drainJobs(server.api);
    expect(await statusOf(server, id)).toMatchObject({ failureCode: tooMany.errorCode, missing: 42 });
    expect(await server.job(id)).not.toHaveProperty('missing');
    expect((await server.api.getJob(id)).failure.missing).toBe(42);
  });

  test.each(['principal', 'none'])(
    'is not undone by the requeue of an older one, with jobOrder %s',
    async (jobOrder) => {
      let failure = new Error('bad deploy');
      const server = await serveSnapshots(() => failure && Promise.reject(failure), { jobOrder });
      const older = await sendLoad(server, batchesOf('old'), { snapshot: {} });
      await drainJobs(server.api);
      failure = undefined;
      await sendLoad(server, batchesOf('new'), { snapshot: {} });
      await drainJobs(server.api);
      expect(await server.api.requeueJob(older)).toBe(false);
      await server.api.requeueJob(older, { overtaken: true });
      await drainJobs(server.api);
      expect(await server.stored()).toEqual(['new']);
      expect(await statusOf(server, older)).toMatchObject({ jobStatus: 'SUCCEEDED', result: { superseded: true } });
    },
  );

  test('is not undone by the retry of an older one where jobs have no order', async () => {
    const failOlder = (_, { jobId }) => jobId === older && Promise.reject(new TransientError());
    const server = await serveSnapshots(failOlder, { jobOrder: 'none' });
    const older = await sendLoad(server, batchesOf('old'), { snapshot: {} });
    await sendLoad(server, batchesOf('new'), { snapshot: {} });
    server.startWorker({ retryDelayMs: 20, pollIntervalMs: 20 });
    await server.waitFor(older, 'SUCCEEDED');
    expect(await server.stored()).toEqual(['new']);
  });
});

describe.runIf(hasPostgres)('on PostgreSQL', () => {
  const db = useDatabase('postgres');
  const serveOn = (options) => serve({ store: db.store, loads: true, extendedProblems: true, ...options });
  const partsOf = ({ api }) =>
    db.count('etl_contract.load_parts JOIN etl_contract.loads USING (key_hash) WHERE api = $1', [api.settings.name]);

  test('parts go with their payload, and a worker removes those that were abandoned a day ago', async () => {
    const server = await serveOn({ jobCancellation: true, target: ([{ id }]) => receipt(id === 'f' ? null : {}) });
    await server.post(`/jobs/${await sendLoad(server, batchesOf('c'))}/cancellation`);
    for (const id of 'sf') await sendLoad(server, batchesOf(id));
    await drainJobs(server.api);
    await sendParts(server, batchesOf('a', 'b'), { key: newKey() });
    await db.query(`UPDATE etl_contract.loads SET last_part_at = now() - interval '24:01'`);
    await sendParts(server, batchesOf('a'), { key: newKey(), tenant: 'tenant-b' });
    expect(await partsOf(server)).toBe(4);
    server.startWorker();
    await expect.poll(() => partsOf(server)).toBe(2);
    await server.api.prune({ olderThanMs: 0, failed: true });
    expect(await partsOf(server)).toBe(1);
  });

  test('the parts of failed snapshots go once a later one of their principal has succeeded', async () => {
    let isBroken = true;
    const write = () => receipt(isBroken ? null : {});
    const server = await serveOn({ target: Object.assign(write, { snapshot: write }) });
    await sendLoad(server, batchesOf('a', 'b'), { snapshot: {} });
    await sendLoad(server, batchesOf('c'), { snapshot: {}, tenant: 'tenant-b' });
    await sendLoad(server, batchesOf('d'));
    expect(await drainJobs(server.api)).toMatchObject({ failed: 3 });
    expect(await partsOf(server)).toBe(4);
    isBroken = false;
    await sendLoad(server, batchesOf('e'), { snapshot: {} });
    expect(await drainJobs(server.api)).toMatchObject({ succeeded: 1 });
    expect(await partsOf(server)).toBe(2);
  });

  test('a load needs one connection, and goes on under a role that may not see the store', async () => {
    const [role, table] = [uniqueName('etl_role'), await db.createTable('id text')];
    await db.query(`CREATE ROLE ${role}; GRANT INSERT ON ${table} TO ${role}`);
    onTestFinished(() => db.query(`DROP OWNED BY ${role}`).then(() => administer(`DROP ROLE ${role}`)));
    const server = await serveOn({
      store: postgresStore(db.newPool({ max: 1 })),
      around: ({ tx }, run) => tx.query(`SET LOCAL ROLE ${role}`).then(run),
      target: tableTarget({ table, columns: { id: 'id' } }),
    });
    const id = await sendLoad(server, batchesOf('ab', 'c'));
    await drainJobs(server.api);
    expect(await statusOf(server, id)).toMatchObject({ result: { inserted: 3 } });
  });

  test('a deferred foreign key may point into a later part, and one to another table names its record', async () => {
    const other = await db.createTable('id text PRIMARY KEY');
    const table = await db.createTable(
      `id text PRIMARY KEY, parent text, other text REFERENCES ${other} INITIALLY DEFERRED`,
    );
    await db.query(`ALTER TABLE ${table} ADD FOREIGN KEY (parent) REFERENCES ${table} INITIALLY DEFERRED`);
    const target = tableTarget({ table, columns: { id: 'id', parent: 'parent', other: 'other' } });
    const server = await serveOn({ target });
    await sendLoad(server, [[{ id: 'a', parent: 'b' }], [{ id: 'b' }]]);
    const bad = await sendLoad(server, [[{ id: 'c' }], [{ id: 'd', other: 'x' }]]);
    expect(await drainJobs(server.api)).toMatchObject({ succeeded: 1, failed: 1 });
    expect((await statusOf(server, bad)).errors).toMatchObject([{ pointer: '/1/other' }]);
  });

  test.each([
    ['a missing parent', { parent: 'x' }, '/3/parent constraint_foreign_key'],
    ['a unique value of an earlier part', { place: 1 }, '/3/place constraint_unique'],
  ])('a deferred constraint within the table names only the record with %s', async (_, fault, named) => {
    const server = await serveTable(
      db,
      'id text PRIMARY KEY, parent text, place int UNIQUE INITIALLY DEFERRED',
      {
        columns: ['id', 'parent', 'place'],
        after: 'ALTER TABLE % ADD FOREIGN KEY (parent) REFERENCES % INITIALLY DEFERRED',
      },
      { loads: true, around: (_, run) => run() },
    );
    const parts = [
      [{ id: 'a', parent: 'e', place: 1 }, { id: 'b' }],
      [{ id: 'c' }, { id: 'd', ...fault }],
      [{ id: 'e', parent: 'a' }],
    ];
    const answerTo = async (id) => drainJobs(server.api).then(() => server.get(`/jobs/${id}?receipt=true`));
    const answer = await answerTo(await sendLoad(server, parts));
    expect([answer.json.failureCode, errorsOf(answer), await server.stored()]).toEqual([
      'etl_invalid_record',
      named,
      [],
    ]);
  });

  test('the search for the record that failed a commit stores nothing, even if it finds none', async () => {
    const other = await db.createTable('v int UNIQUE INITIALLY DEFERRED');
    // Two parts make this fail, and the search calls it only once.
    const around = ({ tx, jobId }, run) => (jobId ? tx.query(`INSERT INTO ${other} VALUES (1)`).then(run) : run());
    const server = await serveTable(db, 'id text', { columns: ['id'] }, { loads: true, around });
    const id = await sendLoad(server, batchesOf('a', 'b'));
    await drainJobs(server.api);
    expect([(await statusOf(server, id)).failureCode, await server.stored()]).toEqual(['etl_target_failure', []]);
  });

  test("a host's own snapshot on a tableTarget gets the dates that the transform made", async () => {
    const seen = [];
    async function snapshot(batches) {
      for await (const batch of batches) seen.push(...batch);
      return receipt({});
    }
    const target = Object.assign(tableTarget({ table: await db.createTable(), jsonColumn: 'data' }), { snapshot });
    const server = await serveOn({ target, transform: () => ({ at: new Date(0) }) });
    await sendLoad(server, batchesOf('a'), { snapshot: {} });
    await drainJobs(server.api);
    expect(seen).toEqual([{ at: new Date(0) }]);
  });

  test('the refusal of a tableTarget that a snapshot calls points into the whole load', async () => {
    const table = tableTarget({ table: await db.createTable(`id text CHECK (id <> 'c')`), columns: { id: 'id' } });
    async function snapshot(batches, context) {
      for await (const batch of batches) await table(batch.reverse(), context);
    }
    const server = await serveOn({ target: Object.assign(() => {}, { snapshot }) });
    const id = await sendLoad(server, batchesOf('ab', 'cde'), { snapshot: {} });
    await drainJobs(server.api);
    expect((await statusOf(server, id)).errors[0].pointer).toMatch(/^\/2\b/);
  });

  test("the manual's hand-written snapshot replaces a tenant's rows, but not with an empty export", async () => {
    await db.query('CREATE TABLE tags (tenant text, id text, PRIMARY KEY (tenant, id))');
    const target = () => {};
    const [code] = readFileSync('docs/loads.md', 'utf8').match(/^target\.snapshot = [^`]+/m);
    new Function('target', 'EtlProblem', 'receipt', code)(target, EtlProblem, receipt);
    const server = await serveOn({ target });
    for (const texts of [['ab', 'c'], ['bcd']]) await sendLoad(server, batchesOf(...texts), { snapshot: {} });
    const empty = await sendLoad(server, [], { snapshot: {} });
    await drainJobs(server.api);
    expect(await db.query(`SELECT string_agg(id, '' ORDER BY id) AS ids FROM tags`)).toEqual([{ ids: 'bcd' }]);
    expect(await statusOf(server, empty)).toMatchObject({ jobStatus: 'FAILED', missing: 3 });
  });

  test('a snapshot that only reads its batches has not used tx, and fails', async () => {
    async function snapshot(batches) {
      for await (const _ of batches);
    }
    const server = await serveOn({ target: Object.assign(() => {}, { snapshot }) });
    await sendLoad(server, batchesOf('a'), { snapshot: {} });
    expect(await drainJobs(server.api)).toMatchObject({ failed: 1 });
    expect(server.reports[0].cause.message).toContain('without using tx');
  });
});
