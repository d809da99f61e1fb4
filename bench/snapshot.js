// A second night's export, in which 1% of the records have changed and 1% have left, goes into the table of the first night.
import assert from 'node:assert/strict';
import { execFile } from 'node:child_process';
import { appendFileSync, mkdtempSync, readFileSync, rmSync, statSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { promisify } from 'node:util';
import { findProgram } from '../test/support/cluster.js';
import { interleave, median, printTable, ratio, whole } from './figures.js';
import { COLUMNS, csvLine, runLoader } from './loader.js';
import { startChild } from './processes.js';
import { ordersJson } from './records.js';

const TABLE = 'synced_orders';
const NAMES = COLUMNS.match(/\w+(?= [a-z])/g);
const PLAIN = 'load, which removes nothing';
const BY_HAND = '\\copy, upsert and DELETE';

function writeExports(count, first, second) {
  for (const file of [first, second]) writeFileSync(file, `${NAMES}\n`);
  for (let start = 0; start < count; start += 1000) {
    // Two seeds can give the same id.
    const records = JSON.parse(ordersJson(1000, start + 1).replaceAll('"ord-', `"${start / 1000}-`));
    const next = records.flatMap((record, at) => [[], { ...record, status: 'changed' }][at % 100] ?? record);
    appendFileSync(first, records.map(csvLine).join(''));
    appendFileSync(second, next.map(csvLine).join(''));
  }
}

function runPsql(databaseUrl, ...commands) {
  const flags = ['--no-psqlrc', '--single-transaction', '--set', 'ON_ERROR_STOP=1'];
  const url = `${databaseUrl}?application_name=${TABLE}`;
  return promisify(execFile)(findProgram('psql'), [...flags, ...commands.flatMap((each) => ['-c', each]), url]);
}

const copyInto = (table, file) => `\\copy ${table} (${NAMES}) FROM '${file}' (FORMAT csv, HEADER)`;

/** It too leaves a row alone that has not changed. */
async function syncByHand(databaseUrl, file) {
  const [stored, sent] = ['stored', 'excluded'].map((row) => NAMES.map((name) => `${row}.${name}`));
  await runPsql(
    databaseUrl,
    `CREATE TEMP TABLE staging (${COLUMNS.replace('PRIMARY KEY', '')}) ON COMMIT DROP`,
    copyInto('staging', file),
    'ANALYZE staging (id)',
    `INSERT INTO ${TABLE} AS stored (${NAMES}) SELECT * FROM staging
      ON CONFLICT (tenant, id) DO UPDATE SET (${NAMES}) = (${sent}) WHERE (${stored}) IS DISTINCT FROM (${sent})`,
    `DELETE FROM ${TABLE} AS stored WHERE tenant = 'tenant-1' AND NOT EXISTS (SELECT FROM staging WHERE id = stored.id)`,
  );
}

/** Samples the private memory of the contender's sessions, which leaves out the shared buffers. `stop` gives the largest. */
function watchSessions(pool) {
  let peak = 0;
  const timer = setInterval(async () => {
    const { rows } = await pool.query('SELECT pid FROM pg_stat_activity WHERE application_name = $1', [TABLE]);
    for (const { pid } of rows) {
      try {
        peak = Math.max(peak, 1024 * /RssAnon:\s*(\d+)/.exec(readFileSync(`/proc/${pid}/status`, 'utf8'))[1]);
      } catch {
        // The session has ended.
      }
    }
  }, 100);
  return { stop: () => clearInterval(timer) ?? peak };
}

async function benchSize({ pool, databaseUrl, rounds }, count, folder) {
  const [first, second] = ['first.csv', 'second.csv'].map((name) => join(folder, name));
  writeExports(count, first, second);
  const contenders = {
    [PLAIN]: (url) => runLoader(url, second),
    'load --snapshot': (url) => runLoader(url, second, '--snapshot'),
    [BY_HAND]: () => syncByHand(databaseUrl, second),
  };

  const results = await interleave(Object.keys(contenders), rounds, async (name) => {
    await runPsql(databaseUrl, `TRUNCATE ${TABLE}`, copyInto(TABLE, first));
    for (const upkeep of ['VACUUM ANALYZE', 'CHECKPOINT']) await pool.query(upkeep);
    const server = await startChild('snapshot-server.js', { databaseUrl, table: TABLE, columns: NAMES });
    const sessions = watchSessions(pool);
    try {
      const start = performance.now();
      const commandBytes = await contenders[name](server.first);
      const seconds = (performance.now() - start) / 1000;
      const peaks = [commandBytes, commandBytes && (await server.ask('peak')), sessions.stop()];
      const { rows } = await pool.query(
        `SELECT count(*)::int AS rows, count(*) FILTER (WHERE status = 'changed')::int AS changed FROM ${TABLE}`,
      );
      assert.deepEqual(rows[0], { rows: name === PLAIN ? count : count - count / 100, changed: count / 100 });
      return { seconds, peaks };
    } finally {
      sessions.stop();
      await server.stop();
    }
  });

  const seconds = (name) => results[name].map((run) => run.seconds);
  printTable(
    `A snapshot of ${whole(count)} rows, ${whole(statSync(second).size / 1e6)} MB of CSV`,
    ['Contender', 'Seconds', '× load', 'Command, MB', 'Server and worker, MB', 'PostgreSQL session, MB'],
    Object.entries(results).map(([name, runs]) => [
      name,
      median(seconds(name)).toFixed(1),
      name === PLAIN ? '' : ratio(seconds(name), seconds(PLAIN)),
      ...runs[0].peaks.map((peak, at) => (peak ? whole(Math.max(...runs.map(({ peaks }) => peaks[at])) / 1e6) : '')),
    ]),
  );
}

export async function benchSnapshot(setting) {
  const { pool, snapshotSizes, isBrief } = setting;
  const folder = mkdtempSync(join(tmpdir(), 'etl-contract-bench-'));
  await pool.query(`CREATE TABLE ${TABLE} (
    tenant text DEFAULT 'tenant-1', ${COLUMNS.replace('PRIMARY KEY', '')}, PRIMARY KEY (tenant, id))`);
  try {
    for (const count of snapshotSizes ?? (isBrief ? [100_000] : [100_000, 1_000_000]))
      await benchSize(setting, count, folder);
  } finally {
    await pool.query(`DROP TABLE ${TABLE}`);
    rmSync(folder, { recursive: true });
  }
}
