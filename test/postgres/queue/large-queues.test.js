// These count the rows that PostgreSQL reads, which unlike time does not depend on the machine.
import { createEtlApi, drainJobs, runJob, startWorker } from 'etl-contract';
import { postgresStore } from 'etl-contract/postgres';
import { describe, expect, onTestFinished, test } from 'vitest';
import { hasPostgres, uniqueName, useDatabase } from '../../support/database.js';
import { NO_POLLING } from '../../support/jobs.js';
import { gate, newKey } from '../../support/serve.js';

const MANY = 10_000;

describe.runIf(hasPostgres)('with many jobs', () => {
  const db = useDatabase('postgres');

  /** A schema of its own, whose one session has made its plans while the tables were empty. */
  async function setUp(options) {
    const [schema, pool] = [uniqueName('s'), db.newPool({ max: 1 })];
    const store = postgresStore(pool, { schema });
    await store.migrate();
    for (const table of ['keys', 'jobs', 'reminders'])
      await db.query(`ALTER TABLE ${schema}.${table} SET (autovacuum_enabled = off)`);
    const api = createEtlApi({ name: 'orders', store, target: (_, { tx }) => tx.query('SELECT'), ...options });
    const submit = (principal) => api.submitJob([{ id: 'a' }], { principal, key: newKey() });
    await submit('first').then(() => drainJobs(api));

    /** Each of the three is SQL in which `n` counts from 1. */
    const addJobs = ({
      principal = `'flood'`,
      status = `'PENDING'`,
      dueAt = `now() - interval '1 day' + n * interval '1 ms'`,
    }) =>
      pool.query(`INSERT INTO ${schema}.jobs
          (id, created_at, due_at, record_count, groupable, status, api, owner, key_hash, correlation_id, principal, payload)
        SELECT gen_random_uuid(), clock_timestamp() - interval '2 days', ${dueAt}, 0, true, ${status}, 'orders',
          sha256(format('["owner","orders","%s"]', ${principal})::bytea), sha256(n::text::bytea), '', ${principal}, '[]'
        FROM generate_series(1, ${MANY}) n`);

    async function rowsReadBy(work) {
      const total = async () => {
        await pool.query('SELECT pg_stat_force_next_flush()');
        const sql = `SELECT (SELECT sum(idx_tup_read) FROM pg_stat_user_indexes WHERE schemaname = $1)
          + (SELECT sum(seq_tup_read) FROM pg_stat_user_tables WHERE schemaname = $1) AS total`;
        return Number((await pool.query(sql, [schema])).rows[0].total);
      };
      const before = await total();
      await work();
      return (await total()) - before;
    }
    return { api, schema, submit, addJobs, rowsReadBy };
  }

  describe.each(['principal', 'none'])('and jobOrder: %s', (jobOrder) => {
    test.each(['without', 'with'])(
      'a job passes a backlog, which no claim reads, %s statistics',
      async (statistics) => {
        const [ran, done] = [[], gate()];
        const target = (_, { tx, principal }) =>
          tx.query('SELECT').then(() => ran.push(principal) === 6 && done.open());
        const { api, schema, submit, addJobs, rowsReadBy } = await setUp({ jobOrder, target });
        await addJobs({});
        if (statistics === 'with') await db.query(`ANALYZE ${schema}.jobs, ${schema}.reminders`);
        const rows = await rowsReadBy(async () => {
          await submit('flood');
          await submit('quiet');
          const worker = startWorker(api, { ...NO_POLLING, concurrency: 1 });
          await done.opened.then(() => worker.stop());
        });
        expect(ran.slice(0, 4)).toEqual(['first', 'flood', 'quiet', 'flood']);
        expect(rows).toBeLessThan(200);
      },
    );

    test.each([
      ['many principals', 'n / 5'],
      ['one principal', `'flood'`],
    ])('the backoffs of %s are read once, and not by each claim', async (_, principal) => {
      const { api, submit, addJobs, rowsReadBy } = await setUp({ jobOrder });
      await addJobs({ principal, dueAt: `now() + interval '1 hour'` });
      await submit('quiet');
      expect((await drainJobs(api)).succeeded).toBe(1);
      const runTwo = async () => {
        await runJob(api, (await submit('quiet')).jobRecordId);
        await submit('quiet');
        expect((await drainJobs(api)).succeeded).toBe(1);
      };
      // The first scan marks the index entries of removed reminders as dead.
      await runTwo();
      expect(await rowsReadBy(runTwo)).toBeLessThan(200);
    });
  });

  test('a page of the list reads no more than it may show', async () => {
    const { api, addJobs, rowsReadBy } = await setUp();
    await addJobs({ principal: 'n', status: `'FAILED'` });
    const { nextCursor: cursor } = await api.listJobs({ limit: 1000 });
    expect(await rowsReadBy(() => api.listJobs({ limit: 10, cursor }))).toBeLessThan(100);
  });

  test.each([{}, { principal: 'flood' }])('nor does it read a page for each status: %o', async (filter) => {
    const { api, addJobs, rowsReadBy } = await setUp();
    await api.listJobs(filter);
    await addJobs({ status: `('{PENDING,SUCCEEDED,FAILED,CANCELLED}'::text[])[1 + n % 4]` });
    expect(await rowsReadBy(() => api.listJobs({ ...filter, limit: 100 }))).toBeLessThan(120);
  });

  describe('and an old open transaction', () => {
    async function holdSnapshot() {
      const old = await db.client.connect();
      await old.query('BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT 1');
      onTestFinished(() => old.release(true));
    }
    // Without a starting point, each step of 500 would read all that came before: over 10 times each row.
    const LINEAR = 6 * MANY;

    test.each(['principal', 'none'])('no claim reads the reminders that are gone (jobOrder: %s)', async (jobOrder) => {
      const [ran, done] = [[], gate()];
      const target = (_, { tx }) => tx.query('SELECT').then(() => ran.push(1) === 61 && done.open());
      const { api, schema, submit, rowsReadBy } = await setUp({ jobOrder, target });
      await holdSnapshot();
      // This is what the jobs of many principals leave behind.
      await db.query(`INSERT INTO ${schema}.reminders (api, owner, due_at, is_newcomer)
        SELECT 'orders', sha256(n::text::bytea), now() - interval '1 minute', true FROM generate_series(1, ${MANY}) n`);
      await db.query(`DELETE FROM ${schema}.reminders`);
      for (let n = 0; n < 60; n++) await submit(`tenant-${n % 20}`);
      const rows = await rowsReadBy(async () => {
        const worker = startWorker(api, { ...NO_POLLING, concurrency: 1 });
        await done.opened.then(() => worker.stop());
      });
      // The worker's one poll reads them twice.
      expect(rows).toBeLessThan(LINEAR);
    });

    test('prune does not read again the keys that it has removed', async () => {
      const { api, schema, rowsReadBy } = await setUp();
      await db.query(`INSERT INTO ${schema}.keys (hash, digest, names_job, api, response, created_at)
        SELECT sha256(n::text::bytea), '', false, 'orders', '', now() - n * interval '1 s' FROM generate_series(1, ${MANY}) n`);
      await holdSnapshot();
      const prune = async () => expect((await api.prune({ olderThanMs: 0 })).keys).toBe(MANY);
      expect(await rowsReadBy(prune)).toBeLessThan(LINEAR);
    });

    test('nor the jobs', async () => {
      const { api, addJobs, rowsReadBy } = await setUp();
      await addJobs({ status: `('{SUCCEEDED,FAILED,CANCELLED}'::text[])[1 + n % 3]` });
      await holdSnapshot();
      const prune = async () => expect((await api.prune({ olderThanMs: 3_600_000, failed: true })).jobs).toBe(MANY);
      expect(await rowsReadBy(prune)).toBeLessThan(LINEAR);
    });

    test('nor does requeueFailedJobs those that it has requeued', async () => {
      const { api, addJobs, rowsReadBy } = await setUp();
      await addJobs({ status: `'FAILED'` });
      await holdSnapshot();
      expect(await rowsReadBy(async () => expect(await api.requeueFailedJobs()).toBe(MANY))).toBeLessThan(LINEAR);
    });
  });
});
