// What release 0.1.0 stored must open whole.
import { readFileSync } from 'node:fs';
import { drainJobs, receipt } from 'etl-contract';
import { migrations, postgresStore } from 'etl-contract/postgres';
import { describe, expect, onTestFinished, test } from 'vitest';
import { engines, hasPostgres, uniqueName, useDatabase } from '../../support/database.js';
import { newKey, serve } from '../../support/serve.js';

const read = (file) => readFileSync(new URL(`version-1/${file}`, import.meta.url), 'utf8');
const BATCH = '[{"id":"a"},{"id":"ß 😀"}]';
const JOBS = {
  succeeded: { jobStatus: 'SUCCEEDED', attemptCount: 1 },
  failed: { jobStatus: 'FAILED', attemptCount: 1, failureCode: 'etl_internal_error' },
  cancelled: { jobStatus: 'CANCELLED', attemptCount: 0 },
  retrying: { jobStatus: 'PENDING', attemptCount: 1 },
  crashed: { jobStatus: 'PENDING', attemptCount: 1 },
  running: { jobStatus: 'RUNNING', attemptCount: 1 },
  pending: { jobStatus: 'PENDING', attemptCount: 0 },
};

/** Puts the database back to where 0.1.0 left it, an hour ago by this machine's clock. */
function restore(db) {
  const shift = (column) => `${column} = ${column} + (now() - timestamptz '2027-01-01 03:30Z')`;
  return (db.client.exec ?? db.client.query).call(
    db.client,
    `DROP SCHEMA etl_contract CASCADE; DROP TABLE IF EXISTS orders; ${read('schema.sql')} ${read('data.sql')}
    UPDATE etl_contract.jobs SET ${['created_at', 'updated_at', 'due_at', 'failing_since'].map(shift)};
    UPDATE etl_contract.keys SET ${shift('created_at')};`,
  );
}

async function start(store) {
  const server = await serve({
    name: 'orders',
    store,
    principal: () => ({ id: 'tenant ß', context: { user: 7 } }),
    async target(_, { tx, json, principal, context }) {
      const sql = 'INSERT INTO orders SELECT $1, $2::text::jsonb, jsonb_array_elements($3::text::jsonb)';
      await tx.query(sql, [principal, JSON.stringify(context), json]);
      return receipt({ isNew: true });
    },
  });
  return { ...server, repeat: (path, name, body) => server.post(path, body, { key: `release-0.1.0:${name}` }) };
}

async function expectAllWhole(db, store) {
  const { api, repeat, job } = await start(store);
  expect(await repeat('/process', 'batch', BATCH)).toMatchObject({
    replayed: 'true',
    text: 'Processed: a\nProcessed: ß 😀',
  });
  expect(await repeat('/process', 'empty', '[]')).toMatchObject({ status: 200, replayed: 'true', text: '' });
  expect((await repeat('/process?receipt=true', 'batch', BATCH)).json).toEqual({ ids: ['a', 'ß 😀'], rejected: [] });
  const reused = await repeat('/process?receipt=true', 'batch', '[]');
  expect([reused.code, reused.headers['stored-record-count']]).toEqual(['etl_idempotency_key_reused', '2']);

  for (const [name, status] of Object.entries(JOBS)) {
    const replay = await repeat('/jobs', name, `[{"id":"${name}","n":9007199254740993}]`);
    expect([replay.replayed, await job(replay.json.jobRecordId)]).toMatchObject(['true', status]);
  }
  expect([await api.requeueFailedJobs(), await api.requeueFailedJobs({ overtaken: true })]).toEqual([0, 1]);
  await expect.poll(() => drainJobs(api).then(api.queueStats)).toMatchObject({ pending: 0, running: 0, failed: 0 });
  const rows = await db.query(`SELECT data ->> 'id' AS id FROM orders
    WHERE tenant = 'tenant ß' AND context = '{"user":7}' AND data ->> 'n' = '9007199254740993' ORDER BY 1`);
  expect(rows.map(({ id }) => id)).toEqual(['crashed', 'failed', 'pending', 'retrying', 'running', 'succeeded']);
  expect(await db.count('orders')).toBe(8);
  expect(await api.prune({ olderThanMs: 0 })).toEqual({ keys: 2, jobs: 7 });
}

test('the first migration is the released text', () => {
  expect(migrations()[0]).toEqual({ version: 1, sql: read('schema.sql') });
});

describe.each(engines)('a database of 0.1.0 on %s', (engine) => {
  const db = useDatabase(engine);

  test('has all its replays and jobs after a migration that does not rewrite the ledger', async () => {
    await restore(db);
    const files = () => db.query(`SELECT relname, relfilenode FROM pg_class WHERE relname LIKE 'keys%' ORDER BY 1`);
    const before = await files();
    await db.store.migrate();
    expect(await files()).toEqual(before);
    await expectAllWhole(db, db.store);
  });

  test('says that it must be migrated', async () => {
    await restore(db);
    const { process, reports } = await start(db.store);
    expect([(await process('[]', { key: newKey() })).status, await db.count('etl_contract.keys')]).toEqual([500, 9]);
    expect(reports[0].cause.message).toMatch(/store\.migrate\(\)/);
  });
});

describe.runIf(hasPostgres)('during an upgrade', () => {
  const db = useDatabase('postgres');

  test('a role with the grants of 0.1.0 still serves', async () => {
    await restore(db);
    const role = uniqueName('etl_role');
    await db.query(`CREATE ROLE ${role};
      GRANT USAGE ON SCHEMA etl_contract TO ${role};
      GRANT SELECT ON etl_contract.migrations TO ${role};
      GRANT SELECT, INSERT, UPDATE, DELETE ON etl_contract.keys, etl_contract.jobs TO ${role};
      GRANT EXECUTE ON ALL FUNCTIONS IN SCHEMA etl_contract TO ${role};
      GRANT INSERT ON orders TO ${role}`);
    onTestFinished(() => db.query(`DROP OWNED BY ${role}; DROP ROLE ${role}`));
    await db.store.migrate();
    const store = postgresStore(db.newPool({ options: `-c role=${role}` }));
    await expectAllWhole(db, store);
    const { process, submit, api } = await start(store);
    await submit(BATCH);
    expect([(await process(BATCH, { key: newKey() })).status, (await drainJobs(api)).succeeded]).toEqual([200, 1]);
  });

  test('a migration that waits for a long transaction lets requests pass', async () => {
    await restore(db);
    const long = await db.client.connect();
    await long.query('BEGIN; SELECT FROM etl_contract.keys');
    const migrating = db.store.migrate();
    await expect
      .poll(() => db.count(`pg_locks WHERE relation = 'etl_contract.keys'::regclass AND NOT granted`))
      .toBe(1);
    expect(await db.count('etl_contract.keys')).toBe(9);
    await long.query('COMMIT').finally(() => long.release());
    await migrating;
    expect(await db.count('etl_contract.migrations')).toBe(migrations().length);
  });
});
