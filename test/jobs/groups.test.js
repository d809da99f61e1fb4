// Small jobs for a table that only appends go to it as one batch. Nobody may be able to tell.
import { drainJobs, EtlProblem, receipt } from 'etl-contract';
import { tableTarget } from 'etl-contract/postgres';
import { describe, expect, test } from 'vitest';
import { engines, hasPostgres, useDatabase } from '../support/database.js';
import { submitEach } from '../support/jobs.js';
import { newKey, serve, times } from '../support/serve.js';

const counts = (inserted) => ({ inserted, updated: 0, unchanged: 0 });

async function setUp(db, options) {
  const table = await db.createTable(
    `n serial, tx text DEFAULT txid_current(), tenant text, data jsonb CHECK (data ->> 'id' <> 'bad')`,
  );
  const server = await serve({
    store: db.store,
    target: tableTarget({ table, jsonColumn: 'data', principalColumn: 'tenant' }),
    principal: (headers) => ({ id: headers['x-tenant'], context: headers['x-user'] }),
    jobCancellation: true,
    ...options,
  });
  const transactions = async () => {
    const sql = `SELECT string_agg(data ->> 'id', '' ORDER BY n) AS ids FROM ${table} GROUP BY tx ORDER BY 1`;
    return (await db.query(sql)).map((row) => row.ids);
  };
  const drain = () => drainJobs(server.api, { concurrency: 1 });
  const receipts = (ids) => Promise.all(ids.map(async (id) => (await server.api.getJob(id)).result));
  return { ...server, table, transactions, drain, receipts };
}

describe.each(engines)('groups of jobs on %s', (engine) => {
  const db = useDatabase(engine);

  test.each([undefined, 'none'])('have one principal and one context (jobOrder: %s)', async (jobOrder) => {
    const server = await setUp(db, { jobOrder });
    await submitEach(server, 'ab');
    await submitEach(server, 'xy', { tenant: 'other' });
    await submitEach(server, 'c');
    await submitEach(server, 'de', { headers: { 'x-user': 'someone' } });
    await submitEach(server, 'f');
    await server.submit([{ id: 'g', pad: 'x'.repeat(70_000) }]);
    await submitEach(server, 'hi');
    expect((await server.drain()).succeeded).toBe(11);
    expect(await server.transactions()).toEqual(['abc', 'de', 'f', 'g', 'hi', 'xy']);
    expect(await db.count(`${server.table} WHERE (tenant = 'other') = (data ->> 'id' >= 'x')`)).toBe(11);
  });

  test('make way for a principal that had no jobs', async () => {
    const server = await setUp(db);
    for (const [user, ids] of Object.entries({ one: 'ab', two: 'cd' })) {
      await submitEach(server, ids, { headers: { 'x-user': user } });
    }
    await submitEach(server, 'xy', { tenant: 'other' });
    await server.drain();
    const [{ ids }] = await db.query(`SELECT string_agg(data ->> 'id', '' ORDER BY n) AS ids FROM ${server.table}`);
    expect([ids, await server.transactions()]).toEqual(['abxycd', ['ab', 'cd', 'xy']]);
  });

  test('are not formed under an around', async () => {
    const server = await setUp(db, { around: (_, run) => run() });
    await submitEach(server, 'ab');
    await server.drain();
    expect(await server.transactions()).toEqual(['a', 'b']);
  });

  test('give each job its own receipt and rejections, however its text is laid out', async () => {
    const server = await setUp(db);
    const skipping = (batch) =>
      server.api.submitJob(batch, { principal: 'tenant-a', key: newKey(), onInvalid: 'skip' });
    const ids = [await server.submit('\ufeff [ {"id":"a"} ,\n{"id":"b"} ]\r\n'), await server.submit('[ ]')];
    for (const batch of [[7, { id: 'c' }], [7]]) ids.push((await skipping(batch)).jobRecordId);
    await server.drain();
    expect([await server.transactions(), await server.receipts(ids)]).toEqual([['abc'], [2, 0, 1, 0].map(counts)]);
    expect((await server.api.getJob(ids[2])).rejected).toMatchObject([{ index: 0 }]);
  });

  test('fall apart at a bad job, which fails alone, and the others erase what they held', async () => {
    const server = await setUp(db);
    const ids = times(20, (n) => (n === 13 ? 'bad' : `secret${n}`));
    await submitEach(server, ids, { tenant: 'secret', headers: { 'x-user': 'secret' } });
    expect(await server.drain()).toEqual({ succeeded: 19, failed: 1, retrying: 0 });
    expect([await db.count(server.table), server.reports.length]).toEqual([19, 1]);
    const leftOver = `SELECT status FROM etl_contract.jobs WHERE api = $1 AND (jobs::text LIKE '%secret%' OR attempts <> 1)`;
    expect(await db.query(leftOver, [server.api.settings.name])).toEqual([{ status: 'FAILED' }]);
  });

  test('have true receipts where a trigger drops a row', async () => {
    const server = await setUp(db);
    await db.query(
      `CREATE FUNCTION ${server.table}_drop() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN RETURN NULL; END'`,
    );
    await db.query(`CREATE TRIGGER drop_b BEFORE INSERT ON ${server.table} FOR EACH ROW
      WHEN (NEW.data ->> 'id' = 'b') EXECUTE FUNCTION ${server.table}_drop()`);
    const ids = await submitEach(server, 'abc');
    await server.drain();
    expect((await server.receipts(ids)).map(({ inserted }) => inserted)).toEqual([1, 0, 1]);
  });
});

describe.each(engines)('jobs whose records point to each other, on %s', (engine) => {
  const db = useDatabase(engine);
  const orphanCheck = `CREATE FUNCTION $t_check() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
    IF NEW.up NOT IN (SELECT id FROM $t) THEN RAISE 'no parent'; END IF;
    RETURN NULL;
  END $$`;
  const foreignKey = 'ALTER TABLE $t ADD FOREIGN KEY (up) REFERENCES $t';
  const links = {
    'a foreign key': [foreignKey],
    'a deferred foreign key': [`${foreignKey} INITIALLY DEFERRED`],
    'a trigger': [orphanCheck, 'CREATE TRIGGER up AFTER INSERT ON $t FOR EACH ROW EXECUTE FUNCTION $t_check()'],
    'a deferred trigger': [
      orphanCheck,
      'CREATE CONSTRAINT TRIGGER up AFTER INSERT ON $t INITIALLY DEFERRED FOR EACH ROW EXECUTE FUNCTION $t_check()',
    ],
  };

  /** Runs a job for each batch, and gives what became of each and of the table. */
  async function run(link, batches, { onInvalid = 'skip', ...options } = {}) {
    const table = await db.createTable('id text PRIMARY KEY, up text, tx text DEFAULT txid_current()');
    for (const sql of links[link]) await db.query(sql.replaceAll('$t', table));
    const { api } = await serve({ store: db.store, target: tableTarget({ table, columns: ['id', 'up'] }), ...options });
    const ids = [];
    for (const batch of batches)
      ids.push((await api.submitJob(batch, { principal: 'p', key: newKey(), onInvalid })).jobRecordId);
    await drainJobs(api, { concurrency: 8 });
    const jobs = await Promise.all(ids.map((id) => api.getJob(id)));
    return {
      jobs: jobs.map(({ jobStatus, result, rejected }) => ({ jobStatus, result, rejected })),
      stored: (await db.query(`SELECT id FROM ${table} ORDER BY id`)).map(({ id }) => id),
      transactions: await db.count(`(SELECT DISTINCT tx FROM ${table}) each_one`),
    };
  }

  test.each(Object.keys(links))('find those of earlier jobs through %s, in order and in groups', async (link) => {
    const chain = times(150, (n) => [{ id: `n${n}`, up: n > 0 ? `n${n - 1}` : null }]);
    const { jobs, transactions } = await run(link, chain);
    expect(jobs).toEqual(chain.map(() => ({ jobStatus: 'SUCCEEDED', result: counts(1), rejected: [] })));
    expect(transactions).toBe(2);
  });

  test.each(Object.keys(links))('are kept apart by %s that was added after the first group', async (link) => {
    const table = await db.createTable('id text PRIMARY KEY, up text');
    const { api, submit } = await serve({ store: db.store, target: tableTarget({ table, columns: ['id', 'up'] }) });
    for (const id of 'ab') await submit([{ id }]);
    await drainJobs(api);
    for (const record of [{ id: 'early', up: 'c' }, { id: 'c' }]) await submit([record]);
    for (const sql of links[link]) await db.query(sql.replaceAll('$t', table));
    expect(await drainJobs(api)).toEqual({ succeeded: 1, failed: 1, retrying: 0 });
  });

  describe.each(['skip', 'refuse'])('with onInvalid: %s', (onInvalid) => {
    test.each(Object.keys(links))('do not find those of later jobs through %s, just as one by one', async (link) => {
      const batches = [[{ id: 'a' }], [{ id: 'early', up: 'b' }], [{ id: 'b', up: 'a' }]];
      const grouped = await run(link, batches, { onInvalid });
      expect(grouped).toEqual(await run(link, batches, { onInvalid, around: (_, write) => write() }));
      expect(grouped.stored).toEqual(['a', 'b']);
    });
  });
});

describe.each(engines)('jobsPerTransaction on %s', (engine) => {
  const db = useDatabase(engine);

  async function setUpOwnTarget() {
    const server = await setUp(db, {
      async target(records, { tx, json, jobId }) {
        const errors = records.flatMap(({ id }, n) => (id === '?' ? [{ pointer: `/${n}`, rule: 'unknown' }] : []));
        if (errors.length > 0) throw new EtlProblem('etl_invalid_record', { errors });
        await tx.query(`INSERT INTO ${server.table} (data) SELECT jsonb_array_elements($1::text::jsonb)`, [json]);
        return receipt({ jobId });
      },
    });
    return server;
  }

  test.each([
    [undefined, ['a', 'b', 'c', 'd', 'e', 'x']],
    [3, ['abc', 'd', 'e', 'x']],
  ])('of %s gives a hand-written target these transactions: %j', async (jobsPerTransaction, expected) => {
    const server = await setUpOwnTarget();
    const ids = await submitEach(server, 'abcd');
    await submitEach(server, 'e', { headers: { 'x-user': 'someone' } });
    await submitEach(server, 'x', { tenant: 'other' });
    await drainJobs(server.api, { jobsPerTransaction });
    expect(await server.transactions()).toEqual(expected);
    expect(await server.receipts(ids)).toEqual(ids.map((jobId) => ({ jobId })));
  });

  test('lets a bad job fail alone, and a job skip its bad record', async () => {
    const server = await setUpOwnTarget();
    for (const ids of [['a'], ['bad'], ['?', 'b'], ['c']]) {
      const records = ids.map((id) => ({ id }));
      await server.api.submitJob(records, { principal: 'p', key: newKey(), onInvalid: 'skip' });
    }
    expect(await drainJobs(server.api, { jobsPerTransaction: 8 })).toEqual({ succeeded: 3, failed: 1, retrying: 0 });
    expect(await server.transactions()).toEqual(['a', 'b', 'c']);
  });

  test('applies upserts in order, and counts each by itself', async () => {
    const table = await db.createTable('id text PRIMARY KEY, n integer');
    const target = tableTarget({ table, columns: ['id', 'n'], onConflict: { key: ['id'], action: 'update' } });
    const { api, submit } = await serve({ store: db.store, target });
    const ids = [];
    for (const n of [1, 2, 2]) ids.push(await submit([{ id: 'a', n }]));
    await drainJobs(api, { jobsPerTransaction: 8 });
    const results = await Promise.all(ids.map(async (id) => (await api.getJob(id)).result));
    expect(results).toEqual([counts(1), { ...counts(0), updated: 1 }, { ...counts(0), unchanged: 1 }]);
    expect(await db.query(`SELECT n FROM ${table}`)).toEqual([{ n: 2 }]);
  });

  test('of 1 turns the groups of a tableTarget off', async () => {
    const server = await setUp(db);
    await submitEach(server, 'ab');
    await drainJobs(server.api, { jobsPerTransaction: 1 });
    expect(await server.transactions()).toEqual(['a', 'b']);
  });
});

describe.runIf(hasPostgres)('a running group', () => {
  const db = useDatabase('postgres');

  test('loses the job that is cancelled, and no other', async () => {
    const server = await setUp(db);
    const ids = await submitEach(server, 'abc');
    const blocker = await db.client.connect();
    await blocker.query(`BEGIN; LOCK ${server.table}`);
    const draining = server.drain();
    await server.waitFor(ids[1], 'RUNNING');
    expect((await server.post(`/jobs/${ids[1]}/cancellation`)).status).toBe(200);
    await blocker.query('COMMIT').finally(() => blocker.release());
    expect([(await draining).succeeded, await server.transactions()]).toEqual([2, ['a', 'c']]);
  });
});
