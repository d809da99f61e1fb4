import assert from 'node:assert/strict';
import { interleave, median, printTable, ratio, whole } from './figures.js';
import { startChild } from './processes.js';

/** queue.js adds its jobs 50 at a time. */
const jobCountFor = (shrink) => 50 * Math.ceil(240 / shrink);
const PEERS = ['graphile-worker', 'pg-boss'];
const OURS = {
  'ours, 1 principal': ['ours', { principals: 1 }],
  "ours, 1 principal, jobOrder: 'none'": ['ours', { principals: 1, jobOrder: 'none' }],
  'ours, 100 principals': ['ours', { principals: 100 }],
  'ours, hand-written target, 100 principals': ['ours, hand-written target', { principals: 100 }],
  'the same, jobsPerTransaction: 32': ['ours, hand-written target', { principals: 100, jobsPerTransaction: 32 }],
  'ours, hand-written target, 1 principal': ['ours, hand-written target', { principals: 1 }],
};

/** Jobs a second, after checking that each job's rows are there once. */
export async function measureDrain({ pool, databaseUrl, shrink }, contender, options = {}) {
  const jobs = jobCountFor(shrink);
  await pool.query('TRUNCATE orders');
  const queue = await startChild('queue.js', { contender, databaseUrl, jobs, ...options });
  await pool.query('ANALYZE');
  await pool.query('CHECKPOINT');
  const ms = await queue.ask('drain').finally(queue.stop);
  assert.equal(Number((await pool.query('SELECT count(*) FROM orders')).rows[0].count), jobs * 10);
  return (jobs * 1000) / ms;
}

export async function benchJobs(setting) {
  const names = [...PEERS, ...Object.keys(OURS)];
  const rates = await interleave(names, setting.rounds, async (name) => {
    await setting.pool.query(
      'DROP SCHEMA IF EXISTS graphile_worker, pgboss CASCADE; TRUNCATE etl_contract.keys, etl_contract.jobs, etl_contract.reminders',
    );
    return measureDrain(setting, ...(OURS[name] ?? [name]));
  });
  const fasterPeer = rates[PEERS.toSorted((a, b) => median(rates[b]) - median(rates[a]))[0]];
  printTable(
    `Draining ${whole(jobCountFor(setting.shrink))} jobs of 10 records, 8 at a time`,
    ['Queue', 'Jobs/s', '× the faster peer'],
    names.map((name) => [
      name,
      whole(median(rates[name])),
      rates[name] === fasterPeer ? '' : ratio(rates[name], fasterPeer),
    ]),
  );
}
