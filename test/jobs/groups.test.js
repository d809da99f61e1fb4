// Small jobs for a table that only appends go to it as one batch. Nobody may be able to tell.
import { drainJobs } from 'etl-contract';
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

  test.each([undefined, 'principal'])('have one principal and one context (jobOrder: %s)', async (jobOrder) => {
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

  test('are not formed under an around, which keeps the order too', async () => {
    const server = await setUp(db, { around: (_, run) => run() });
    await submitEach(server, 'ab');
    await server.drain();
    expect([await server.transactions(), server.api.settings.jobOrder]).toEqual([['a', 'b'], 'principal']);
    expect((await setUp(db)).api.settings.jobOrder).toBe('none');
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

  test('fall apart where a trigger drops a row, so that each receipt is true', async () => {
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
