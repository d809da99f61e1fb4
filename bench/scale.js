import { randomUUID } from 'node:crypto';
import { postgresStore } from '../dist/postgres.js';
import { interleave, median, printTable, ratio, whole } from './figures.js';
import { measureWrites } from './http.js';
import { measureDrain } from './jobs.js';
import { load, startServer } from './processes.js';
import { ordersJson } from './records.js';

const SCHEMAS = ['empty', 'full'];

/** The finished jobs all belong to the principal whose jobs are then listed. */
async function fillStore(pool, { keys, jobs }) {
  await pool.query(`
    INSERT INTO "full".keys (hash, digest, names_job, api, response, created_at)
    SELECT sha256(int8send(n)), sha256(int8send(-n)), n <= ${jobs}, 'orders', 'ord-' || n, now() - (${keys} - n) * interval '1 s'
    FROM generate_series(1::bigint, ${keys}) n`);
  await pool.query(`
    INSERT INTO "full".jobs (id, created_at, updated_at, due_at, attempts, record_count, groupable, status, api, owner, key_hash, correlation_id)
    SELECT gen_random_uuid(), at, at, at, 1, 10, true, 'SUCCEEDED', 'orders', sha256('["owner","orders","tenant-1"]'), sha256(int8send(n)), gen_random_uuid()
    FROM generate_series(1::bigint, ${jobs}) n, LATERAL (SELECT now() - (${keys} - n) * interval '1 s' AS at) time`);
  await pool.query('VACUUM ANALYZE');
}

export async function benchScale(setting) {
  const { pool, databaseUrl, seconds, rounds, shrink } = setting;
  const stored = { keys: Math.ceil(10_000_000 / shrink), jobs: Math.ceil(1_000_000 / shrink) };
  const servers = {};
  for (const schema of SCHEMAS) {
    await postgresStore(pool, { schema }).migrate();
    servers[schema] = await startServer({ contender: 'ours', databaseUrl, schema, options: { jobListing: true } });
  }
  await fillStore(pool, stored);

  const work = {
    Writes: async (schema) => (await measureWrites(setting, servers[schema], 1)).perSecond,
    async Replays(schema) {
      const keys = { body: ordersJson(1), keyPrefix: randomUUID() };
      const { answered } = await load(`${servers[schema].url}/process`, { ...keys, seconds: 2 });
      return (await load(`${servers[schema].url}/process`, { ...keys, seconds, keyCount: answered >> 1 })).perSecond;
    },
    'Jobs drained': (schema) => measureDrain(setting, 'ours', { schema }),
    async 'Pages of 50 jobs'(schema) {
      // An empty list would be no work at all, so the empty store gets one page.
      const submit = () =>
        fetch(`${servers[schema].url}/jobs`, {
          method: 'POST',
          body: '[]',
          headers: { 'idempotency-key': randomUUID() },
        });
      await Promise.all(Array.from({ length: 51 }, submit));
      return (await load(`${servers[schema].url}/jobs`, { seconds })).perSecond;
    },
  };

  const rows = [];
  for (const [name, measure] of Object.entries(work)) {
    // Each round truncates the empty store, so only the full one would still have the dead rows of the step before.
    await pool.query('VACUUM (ANALYZE, INDEX_CLEANUP ON) "full".jobs, "full".reminders');
    const { empty, full } = await interleave(SCHEMAS, rounds, async (schema) => {
      await pool.query('TRUNCATE empty.keys, empty.jobs, empty.reminders');
      return measure(schema);
    });
    rows.push([name, whole(median(empty)), whole(median(full)), ratio(full, empty)]);
  }
  await Promise.all(Object.values(servers).map((server) => server.stop()));
  await pool.query('DROP SCHEMA empty, "full" CASCADE');
  printTable(
    `With ${whole(stored.keys)} keys and ${whole(stored.jobs)} finished jobs stored`,
    ['A second', 'Empty', 'Full', 'Full ÷ empty'],
    rows,
  );
}
