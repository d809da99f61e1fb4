// What commit 75762cf stored in version 2 of the schema must open whole.
import { readFileSync } from 'node:fs';
import { drainJobs, ExactNumber, pruneOnce, receipt, runOnce } from 'etl-contract';
import { createEtlClient } from 'etl-contract/client';
import { migrations, tableTarget } from 'etl-contract/postgres';
import { beforeEach, describe, expect, test, vi } from 'vitest';
import { z } from 'zod';
import { engines, useDatabase } from '../../support/database.js';
import { serve } from '../../support/serve.js';

const read = (file) => readFileSync(new URL(file, import.meta.url), 'utf8');
const keyOf = (name) => `version-2-key:${name}`;
const REJECTED = [{ index: 1, pointer: '/1', rule: 'not_an_object' }];

/** Each job's principal has the job's name, unless another is given. */
const JOBS = {
  'overtaken-by-pruned': { jobStatus: 'FAILED', attemptCount: 2 },
  overtaken: { jobStatus: 'FAILED', attemptCount: 1 },
  succeeded: { of: 'overtaken', jobStatus: 'SUCCEEDED', result: { written: 1 }, rejected: REJECTED },
  failed: { jobStatus: 'FAILED', attemptCount: 1, failure: { errorCode: 'etl_internal_error' } },
  retrying: { jobStatus: 'PENDING', attemptCount: 1, failure: { errorCode: 'etl_target_unavailable' } },
  behind: { of: 'retrying', jobStatus: 'PENDING', attemptCount: 0 },
  cancelled: { jobStatus: 'CANCELLED', attemptCount: 0 },
  crashed: { jobStatus: 'PENDING', attemptCount: 1 },
  running: { jobStatus: 'RUNNING', attemptCount: 1 },
  pending: { jobStatus: 'PENDING', attemptCount: 0 },
};

/** Puts the database back to where that commit left it, an hour ago by this machine's clock. */
function restore(db) {
  const shift = (column) => `${column} = ${column} + (now() - timestamptz '2027-01-01 11:45Z')`;
  return (db.client.exec ?? db.client.query).call(
    db.client,
    `DROP SCHEMA etl_contract CASCADE; DROP TABLE IF EXISTS orders, typed;
    ${read('version-1/schema.sql')} ${read('version-2/schema.sql')}
    ALTER TABLE etl_contract.jobs DISABLE TRIGGER on_submit;
    ${read('version-2/data.sql')}
    ALTER TABLE etl_contract.jobs ENABLE ALWAYS TRIGGER on_submit;
    UPDATE etl_contract.jobs SET ${['created_at', 'updated_at', 'due_at', 'failing_since'].map(shift)};
    UPDATE etl_contract.keys SET ${shift('created_at')};
    UPDATE etl_contract.turns SET ${shift('due_at')};`,
  );
}

async function writeOrders(records, { tx, json, principal, context }) {
  const sql = 'INSERT INTO orders SELECT $1, $2::text::jsonb, jsonb_array_elements($3::text::jsonb)';
  await tx.query(sql, [principal, JSON.stringify(context), json]);
  return receipt({ written: records.length });
}

test('the second migration is the released text', () => {
  expect(migrations()[1]).toEqual({ version: 2, sql: read('version-2/schema.sql') });
});

describe.each(engines)('a database of version 2 on %s', (engine) => {
  const db = useDatabase(engine);
  beforeEach(() => restore(db).then(() => db.store.migrate()));

  async function start(options) {
    const context = { user: 7 };
    const principal = () => ({ id: 'tenant ß', context });
    const server = await serve({ name: 'orders', store: db.store, target: writeOrders, principal, ...options });
    const repeatJob = (name, principal = name) =>
      server.api.submitJob(`[{"id":"${name}","n":9007199254740993},7]`, {
        principal,
        context,
        key: keyOf(name),
        onInvalid: 'skip',
      });
    return { ...server, repeatJob, repeat: (path, name, body) => server.post(path, body, { key: keyOf(name) }) };
  }

  test('replays its batches with their receipts and rejections', async () => {
    const { repeat } = await start();
    const [batch, skipping] = ['[{"id":"a"},{"id":"ß 😀"}]', '[{"id":"b"},7,{"id":"c"}]'];
    expect([
      await repeat('/process', 'batch', batch),
      await repeat('/process', 'empty', '[]'),
      await repeat('/process?receipt=true', 'batch', batch),
      await repeat('/process?onInvalid=skip', 'skipping', skipping),
      await repeat('/process', 'skipping', skipping),
      await repeat('/process?receipt=true', 'skipping', '[]'),
    ]).toMatchObject([
      { replayed: 'true', text: 'Processed: a\nProcessed: ß 😀' },
      { replayed: 'true', text: '' },
      { replayed: 'true', json: { ids: ['a', 'ß 😀'], rejected: [], result: { written: 2 } } },
      { replayed: 'true', json: { ids: ['b', 'c'], rejected: [{ index: 1 }], result: { written: 2 } } },
      { code: 'etl_idempotency_key_reused' },
      { code: 'etl_idempotency_key_reused', headers: { 'stored-record-count': '3' } },
    ]);
    expect(await db.count('orders')).toBe(10);
  });

  test('knows a labelled load again, and stores only what is new in it', async () => {
    const { baseUrl } = await start();
    const records = ['l1', 'l2', 'l3', 'l4'].map((id) => ({ id }));
    const counts = await createEtlClient({ baseUrl }).load(records, { label: 'März 2027', batchSize: 2 });
    expect([counts.alreadyStored, await db.count(`orders WHERE data ->> 'id' LIKE 'l_'`)]).toEqual([3, 4]);
  });

  test('replays the keys of runOnce, those without a principal as shared ones', async () => {
    const work = vi.fn();
    const repeat = (owner) => runOnce(db.store, { scope: 'payments', key: 'k', input: { amount: 5 }, ...owner }, work);
    expect([await repeat({ principal: 'tenant ß' }), await repeat({ shared: true }), work.mock.calls]).toEqual([
      { replayed: true, result: { owner: 'tenant', n: new ExactNumber('9007199254740993') } },
      { replayed: true, result: { owner: 'all' } },
      [],
    ]);
    expect(await pruneOnce(db.store, { scope: 'payments', olderThanMs: 0 })).toEqual({ keys: 2 });
  });

  test('has its jobs in every state, and runs each once and in order', async () => {
    const { api, repeatJob, reports } = await start();
    const ids = {};
    for (const [name, { of, ...status }] of Object.entries(JOBS)) {
      const { replayed, jobRecordId } = await repeatJob(name, of);
      expect([name, replayed, await api.getJob(jobRecordId)]).toMatchObject([name, true, status]);
      ids[name] = jobRecordId;
    }
    expect(await api.requeueFailedJobs()).toBe(1);
    expect(reports.map(({ jobId }) => jobId)).toEqual([ids['overtaken-by-pruned'], ids.overtaken]);
    await expect.poll(() => drainJobs(api).then(api.queueStats)).toMatchObject({ pending: 0, running: 0, failed: 2 });
    expect(await api.requeueFailedJobs({ overtaken: true })).toBe(2);
    await drainJobs(api);

    const lines = await db.query(`SELECT tenant, string_agg(data ->> 'id', ' ' ORDER BY xmin::text::bigint) AS ids
      FROM orders WHERE context = '{"user":7}' AND data ->> 'n' = '9007199254740993' GROUP BY tenant`);
    expect(Object.fromEntries(lines.map((line) => [line.tenant, line.ids]))).toEqual({
      'overtaken-by-pruned': 'pruned overtaken-by-pruned',
      overtaken: 'succeeded overtaken',
      retrying: 'retrying behind',
      ...Object.fromEntries(['deleted', 'failed', 'crashed', 'running', 'pending'].map((name) => [name, name])),
    });
    expect((await api.getJob(ids.pending)).rejected).toEqual(REJECTED);
    expect(await api.prune({ olderThanMs: 0 })).toEqual({ keys: 5, jobs: 10 });
    for (const table of ['keys', 'reminders'])
      expect(await db.count(`etl_contract.${table} WHERE api = 'orders'`)).toBe(0);
  });

  test('has freed the key of a job that was deleted by hand', async () => {
    const { repeatJob } = await start();
    expect(await repeatJob('deleted')).toMatchObject({ replayed: false, jobStatus: 'PENDING' });
  });

  const schema = z.object({ id: z.string().toUpperCase(), at: z.coerce.date(), n: z.coerce.bigint() });
  const transform = ({ id, at, n }) => ({ id: id.toUpperCase(), at: new Date(at), n: BigInt(n) });
  const intoColumns = { target: tableTarget({ table: 'typed', columns: ['id', 'at', 'n'] }) };
  const FROM_JSON = '(SELECT row.* FROM orders, jsonb_populate_record(NULL::typed, data) row) rows';

  test.each([
    ['zod', { schema, ...intoColumns }, 'typed'],
    ['transform', { transform, ...intoColumns }, 'typed'],
    ['zod-by-hand', { schema }, FROM_JSON],
  ])('runs the jobs whose records were reshaped at intake: %s', async (name, options, rows) => {
    const { api, repeat } = await start({ name, ...options });
    const sent = `[{"id":"${name}1","at":"2026-02-03T05:06:07.089+01:00","n":"9007199254740993"}]`;
    expect((await repeat('/jobs', 'reshaped-1', sent)).replayed).toBe('true');
    expect(await drainJobs(api)).toEqual({ succeeded: 2, failed: 0, retrying: 0 });
    const stored = await db.query(
      `SELECT id FROM ${rows} WHERE at = '2026-02-03 04:06:07.089Z' AND n = 9007199254740993 ORDER BY id`,
    );
    expect(stored.map(({ id }) => id)).toEqual([1, 2].map((n) => `${name.toUpperCase()}${n}`));
  });
});
