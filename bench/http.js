import assert from 'node:assert/strict';
import { existsSync, readFileSync } from 'node:fs';
import { setTimeout as sleep } from 'node:timers/promises';
import { interleave, median, printTable, ratio, whole } from './figures.js';
import { CONNECTIONS, load, startChild, startRedis, startServer } from './processes.js';
import { addFirstRows, bodyOf, createTable, PRINCIPALS, workloads } from './workloads.js';

/** Requests that were under way when a load ended still commit, unacknowledged. */
async function settle(pool, size) {
  const busy = `SELECT FROM pg_stat_activity WHERE backend_type = 'client backend' AND pid <> pg_backend_pid()
    AND (state <> 'idle' OR state_change > clock_timestamp() - interval '${size >= 1000 ? 400 : 100} ms')`;
  while ((await pool.query(busy)).rowCount > 0) await sleep(30);
}

/** The CPU time of the server, and on Linux that of PostgreSQL's processes, in microseconds. */
async function cpuTimes(pool, server) {
  const { rows } = await pool.query(`SELECT pid FROM pg_stat_activity WHERE backend_type <> 'autovacuum worker'`);
  const files = rows.map(({ pid }) => `/proc/${pid}/schedstat`).filter(existsSync);
  const postgres = files.reduce((sum, file) => sum + Number.parseInt(readFileSync(file, 'utf8'), 10) / 1000, 0);
  return { node: (await server.ask('usage')).cpuMicroseconds, postgres };
}

/** Writes under load into an empty table, and checks that every acknowledged row is there. */
export async function measureWrites({ pool, seconds }, server, size, workload = workloads.json) {
  const { table, updates } = workload;
  async function write(forSeconds) {
    await pool.query(`TRUNCATE ${table}`);
    const firstRows = updates ? await addFirstRows(pool, workload, size) : 0;
    await pool.query('CHECKPOINT');
    const before = await cpuTimes(pool, server);
    const result = await load(`${server.url}/process`, { seconds: forSeconds, body: bodyOf(workload, size), updates });
    await settle(pool, size);
    return { ...result, firstRows, before, after: await cpuTimes(pool, server) };
  }
  // A process that has sat out a few turns has shrunk its heap, and must warm up again.
  await write(1);
  const { before, after, firstRows, ...result } = await write(seconds);

  const rows = Number((await pool.query(`SELECT count(*) FROM ${table}`)).rows[0].count) - firstRows;
  const batches = (updates ? 2 * rows : rows) / size;
  const unacknowledged = batches - result.answered;
  // Single records take turns to insert and update, a round of the principals at a time.
  const slack = updates && size % 2 === 1 ? PRINCIPALS : 0;
  assert.ok(
    (slack > 0 || Number.isInteger(batches)) && unacknowledged >= -slack && unacknowledged <= CONNECTIONS + slack,
    `${batches} stored, ${result.answered} acknowledged`,
  );
  const each = (name) => (after[name] - before[name]) / Math.max(batches, result.answered);
  return { ...result, nodeMicroseconds: each('node'), postgresMicroseconds: each('postgres') };
}

async function benchWorkload(setting, name, redisUrl) {
  const workload = workloads[name];
  const { contenders, delayMs, sizes = setting.sizes } = workload;
  await createTable(setting.pool, workload);
  const url = new URL(setting.databaseUrl);
  const delay = delayMs && (await startChild('delay.js', { port: Number(url.port), delayMs }));
  if (delay) url.port = delay.first.port;
  const servers = {};
  const rows = [];
  try {
    for (const contender of contenders) {
      servers[contender] = await startServer({ contender, workload: name, databaseUrl: url.href, redisUrl });
    }
    for (const size of setting.sizes.filter((each) => sizes.includes(each))) {
      await setting.pool.query('TRUNCATE etl_contract.keys');
      const measure = (contender) => measureWrites(setting, servers[contender], size, workload);
      // Code that runs once for each request is compiled only after some thousands of them.
      for (const contender of contenders)
        await measureWrites({ ...setting, seconds: size === sizes[0] ? 4 : 1 }, servers[contender], size, workload);
      const results = await interleave(contenders, setting.rounds, measure);
      const all = (contender, figure) => results[contender].map((result) => result[figure]);
      for (const contender of contenders) {
        rows.push([
          whole(size),
          contender,
          whole(median(all(contender, 'perSecond'))),
          contender === 'bare' ? '' : ratio(all(contender, 'perSecond'), all('bare', 'perSecond')),
          median(all(contender, 'p99Ms')).toFixed(1),
          ['nodeMicroseconds', 'postgresMicroseconds']
            .map((figure) => whole(median(all(contender, figure))))
            .join(' + '),
        ]);
      }
    }
  } finally {
    await Promise.all([...Object.values(servers), ...(delay ? [delay] : [])].map((each) => each.stop()));
  }
  printTable(
    workload.title,
    ['Records', 'Contender', 'Requests/s', '× bare', 'p99 ms', 'CPU µs, Node.js + PostgreSQL'],
    rows,
  );
}

export async function benchHttp(setting) {
  const redis = await startRedis();
  try {
    for (const name of setting.workloads) await benchWorkload(setting, name, redis.url);
  } finally {
    await redis.stop();
  }
}
