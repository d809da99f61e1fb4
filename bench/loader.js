import assert from 'node:assert/strict';
import { execFile } from 'node:child_process';
import { randomUUID } from 'node:crypto';
import { appendFileSync, mkdtempSync, rmSync, statSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { promisify } from 'node:util';
import { findProgram } from '../test/support/cluster.js';
import { interleave, median, printTable, ratio, whole } from './figures.js';
import { startChild } from './processes.js';
import { ordersJson } from './records.js';

const BATCH_SIZE = 1_000;
const TABLE = 'loaded_orders';
export const COLUMNS = `id text PRIMARY KEY, customer_id integer, email text, status text, sku text, description text,
  quantity integer, unit_price numeric(12,2), discount numeric(4,2), currency char(3), city text, latitude float8,
  longitude float8, placed_at timestamptz, shipped_at timestamptz, coupon text, note text`;
const CLI = fileURLToPath(new URL('../dist/cli.js', import.meta.url));
// The kernel's own figure, `maxRSS`, would include this process, from which the child was forked.
const SHOW_PEAK = `data:text/javascript,import { readFileSync } from 'node:fs';
  process.on('exit', () => console.error(/VmHWM:\\s*(\\d+)/.exec(readFileSync('/proc/self/status', 'utf8'))[1]))`;

async function postReadyMade(url, batches) {
  for (const body of batches) {
    const headers = { 'idempotency-key': randomUUID(), 'content-type': 'application/json' };
    const response = await fetch(`${url}/process`, { method: 'POST', headers, body });
    assert.equal(response.status, 200, await response.text());
  }
}

/** Gives the peak of the command's memory in bytes. */
export async function runLoader(url, file, ...flags) {
  const args = ['--import', SHOW_PEAK, CLI, 'load', file, '--url', url, '--label', randomUUID(), ...flags];
  return Number((await promisify(execFile)(process.execPath, args)).stderr) * 1024;
}

/** `null` is an empty field without quotes, which COPY takes for NULL. */
export function csvLine(record) {
  const fields = Object.values(record).map((value) =>
    typeof value === 'string' && /[",]/.test(value) ? `"${value.replaceAll('"', '""')}"` : (value ?? ''),
  );
  return `${fields.join(',')}\n`;
}

async function runCopy(databaseUrl, file) {
  const command = `\\copy ${TABLE} FROM '${file}' (FORMAT csv, HEADER)`;
  await promisify(execFile)(findProgram('psql'), ['--no-psqlrc', '--command', command, databaseUrl]);
}

export async function benchLoader({ pool, databaseUrl, rounds, isBrief }) {
  const count = isBrief ? 200_000 : 1_000_000;
  const folder = mkdtempSync(join(tmpdir(), 'etl-contract-bench-'));
  const file = join(folder, 'orders.jsonl');
  const csvFile = join(folder, 'orders.csv');
  await pool.query(`CREATE TABLE ${TABLE} (${COLUMNS})`);
  const columns = COLUMNS.match(/\w+(?= [a-z])/g);
  appendFileSync(csvFile, `${columns.join(',')}\n`);
  const { first: url, stop } = await startChild('loader-server.js', { databaseUrl, table: TABLE, columns });
  try {
    const batches = Array.from({ length: count / BATCH_SIZE }, (_, number) => {
      // Two seeds can give the same id.
      const json = ordersJson(BATCH_SIZE, number + 1).replaceAll('"ord-', `"${number}-`);
      appendFileSync(file, `${json.slice(1, -1).replaceAll('},{', '}\n{')}\n`);
      appendFileSync(csvFile, JSON.parse(json).map(csvLine).join(''));
      return Buffer.from(json);
    });
    const contenders = {
      'ready-made batches': () => postReadyMade(url, batches),
      load: () => runLoader(url, file),
      'load --rejects': () => runLoader(url, file, '--rejects', join(folder, 'rejects.jsonl')),
      'load from CSV': () => runLoader(url, csvFile),
      '\\copy from CSV': () => runCopy(databaseUrl, csvFile),
    };
    await postReadyMade(url, batches.slice(0, 50));

    const results = await interleave(Object.keys(contenders), rounds, async (name) => {
      await pool.query(`TRUNCATE ${TABLE}; CHECKPOINT`);
      const start = performance.now();
      const peakBytes = await contenders[name]();
      const seconds = (performance.now() - start) / 1000;
      assert.equal(Number((await pool.query(`SELECT count(*) FROM ${TABLE}`)).rows[0].count), count);
      return { seconds, peakBytes };
    });
    const seconds = (name) => results[name].map((each) => each.seconds);
    printTable(
      `Loading ${whole(count)} records, ${whole(statSync(file).size / 1e6)} MB of JSON Lines or ${whole(statSync(csvFile).size / 1e6)} MB of CSV`,
      ['Contender', 'Seconds', '× ready-made', 'Highest peak, MB'],
      Object.entries(results).map(([name, runs]) => [
        name,
        median(seconds(name)).toFixed(1),
        name === 'ready-made batches' ? '' : ratio(seconds(name), seconds('ready-made batches')),
        runs[0].peakBytes ? whole(Math.max(...runs.map((run) => run.peakBytes)) / 1e6) : '',
      ]),
    );
  } finally {
    await stop();
    await pool.query(`DROP TABLE ${TABLE}`);
    rmSync(folder, { recursive: true });
  }
}
