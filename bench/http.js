import assert from 'node:assert/strict';
import { setTimeout as sleep } from 'node:timers/promises';
import { interleave, median, printTable, ratio, whole } from './figures.js';
import { CONNECTIONS, load, startRedis, startServer } from './processes.js';
import { ordersJson } from './records.js';

const MAIN = ['bare', 'peer', 'ours'];
const OTHERS = ['ours, hand-written target', 'ours, node:http', 'ours, Express 5', 'ours, Fetch API'];

/** Requests that were under way when a load ended still commit, unacknowledged. */
const settle = (size) => sleep(size >= 1000 ? 500 : 100);

/** Writes under load into an empty table, and checks that every acknowledged row is there. */
export async function measureWrites({ pool, seconds }, server, size) {
  // A process that has sat out a few turns has shrunk its heap, and must warm up again.
  await load(`${server.url}/process`, { seconds: 1, body: ordersJson(size) });
  await settle(size);
  await pool.query('TRUNCATE orders');
  await pool.query('CHECKPOINT');
  const result = await load(`${server.url}/process`, { seconds, body: ordersJson(size) });
  await settle(size);
  const batches = Number((await pool.query('SELECT count(*) FROM orders')).rows[0].count) / size;
  const unacknowledged = batches - result.answered;
  assert.ok(
    Number.isInteger(batches) && unacknowledged >= 0 && unacknowledged <= CONNECTIONS,
    `${batches} stored, ${result.answered} acknowledged`,
  );
  return result;
}

export async function benchHttp(setting) {
  const names = setting.isBrief ? MAIN : [...MAIN, ...OTHERS];
  const redis = await startRedis();
  const servers = {};
  try {
    for (const contender of names) {
      servers[contender] = await startServer({ contender, databaseUrl: setting.databaseUrl, redisUrl: redis.url });
    }
    for (const size of setting.sizes) {
      await setting.pool.query('TRUNCATE etl_contract.keys');
      for (const name of names) await measureWrites({ ...setting, seconds: 1 }, servers[name], size);
      const results = await interleave(names, setting.rounds, (name) => measureWrites(setting, servers[name], size));
      const rates = (name) => results[name].map((result) => result.perSecond);
      printTable(
        `Batches of ${whole(size)}`,
        ['Contender', 'Requests/s', '× bare', '× peer', 'p99 ms'],
        names.map((name) => [
          name,
          whole(median(rates(name))),
          ...['bare', 'peer'].map((other) => (other === name ? '' : ratio(rates(name), rates(other)))),
          median(results[name].map((result) => result.p99Ms)).toFixed(1),
        ]),
      );
    }
  } finally {
    await Promise.all([...Object.values(servers), redis].map((each) => each.stop()));
  }
}
