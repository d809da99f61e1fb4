// What a job costs while many others wait, and while a long transaction holds back vacuum.
import assert from 'node:assert/strict';
import pg from 'pg';
import { createEtlApi, drainJobs, startWorker } from '../dist/index.js';
import { migrations, postgresStore } from '../dist/postgres.js';
import { interleave, median, printTable, ratio, whole } from './figures.js';

const ORDERS = ['principal', 'none'];

/** `principal` and `isBackingOff` are SQL, in which `n` counts the jobs. */
const BACKLOGS = {
  '20,000 of 100 principals': { jobs: 20_000, principal: 'n % 100' },
  '1,000,000 of one principal': { jobs: 1_000_000, principal: '1' },
  '1,000,000 of 100,000 principals': { jobs: 1_000_000, principal: 'n % 100000' },
  'The same, 98% of the principals in backoff': {
    jobs: 1_000_000,
    principal: 'n % 100000',
    isBackingOff: 'n % 50 > 0',
  },
};

async function fill(pool, { jobs, principal, isBackingOff = 'false' }) {
  await pool.query(`
    INSERT INTO backlog.jobs (id, created_at, due_at, record_count, groupable, api, owner, key_hash, correlation_id, principal, payload)
    SELECT gen_random_uuid(), at, CASE WHEN ${isBackingOff} THEN now() + interval '1 day' ELSE at END, 1, true, 'orders',
      sha256(format('["owner","orders","%s"]', ${principal})::bytea), sha256(int8send(n)), gen_random_uuid(), ${principal}, '[{"id":"a"}]'
    FROM generate_series(1::bigint, ${jobs}) n, LATERAL (SELECT now() - (${jobs} - n) * interval '1 ms' AS at) time`);
  await pool.query('VACUUM ANALYZE backlog.jobs');
}

/** Milliseconds for each job, one at a time, with a target that writes nothing. */
async function timeJobs(store, jobOrder, timedJobs) {
  let [count, worker] = [0, undefined];
  const startedAt = performance.now();
  await new Promise((resolve) => {
    const target = (_, { tx }) => tx.query('SELECT 1').then(() => ++count === timedJobs && resolve());
    worker = startWorker(createEtlApi({ name: 'orders', store, target, jobOrder }), { concurrency: 1 });
  });
  await worker.stop();
  return (performance.now() - startedAt) / count;
}

/** Jobs a second, 8 at a time, where each principal has one job. The open transaction is like that of a load or a dump. */
async function drainMany({ pool, databaseUrl }, jobs, holdsVacuum) {
  const ownPool = new pg.Pool({ connectionString: databaseUrl });
  const store = postgresStore(ownPool, { schema: 'backlog' });
  await store.migrate();
  await fill(pool, { jobs, principal: 'n' });
  const long = await pool.connect();
  if (holdsVacuum) await long.query('BEGIN; SELECT pg_current_xact_id()');
  const api = createEtlApi({ name: 'orders', store, target: (_, { tx }) => tx.query('SELECT 1') });
  const startedAt = performance.now();
  const { succeeded } = await drainJobs(api, { concurrency: 8 });
  const rate = (jobs * 1000) / (performance.now() - startedAt);
  assert.equal(succeeded, jobs);
  await long.query('ROLLBACK').finally(() => long.release());
  await ownPool.end();
  await pool.query('DROP SCHEMA backlog CASCADE');
  return rate;
}

export async function benchBacklog(setting) {
  await benchWaiting(setting);
  const jobs = Math.ceil(30_000 / setting.shrink);
  const { free, held } = await interleave(['free', 'held'], setting.rounds, (name) =>
    drainMany(setting, jobs, name === 'held'),
  );
  printTable(
    `Draining one job each of ${whole(jobs)} principals`,
    ['Jobs/s', 'Beside a long transaction', 'Ratio'],
    [[whole(median(free)), whole(median(held)), ratio(held, free)]],
  );
}

/** The jobs are stored as 0.1.0 would have left them, and then migrated. */
async function benchWaiting({ pool, databaseUrl, rounds, shrink }) {
  const rows = [];
  for (const [name, backlog] of Object.entries(BACKLOGS)) {
    await pool.query(migrations({ schema: 'backlog' })[0].sql);
    await fill(pool, { ...backlog, jobs: Math.ceil(backlog.jobs / shrink) });
    const ownPool = new pg.Pool({ connectionString: databaseUrl });
    const store = postgresStore(ownPool, { schema: 'backlog' });
    const startedAt = performance.now();
    await store.migrate();
    const migrationSeconds = (performance.now() - startedAt) / 1000;
    await pool.query('CHECKPOINT');
    const times = await interleave(ORDERS, rounds, (jobOrder) => timeJobs(store, jobOrder, Math.ceil(500 / shrink)));
    rows.push([name, ...ORDERS.map((order) => median(times[order]).toFixed(2)), migrationSeconds.toFixed(1)]);
    await ownPool.end();
    await pool.query('DROP SCHEMA backlog CASCADE');
  }
  printTable(
    shrink > 1 ? `With 1/${shrink} of these jobs waiting` : 'With jobs waiting',
    ['Pending jobs', 'ms a job, in order', 'ms a job, no order', 'Migration, s'],
    rows,
  );
}
