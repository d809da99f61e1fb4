// Night after night the command sends a snapshot, while it, the server, the worker and PostgreSQL are killed at random
// points. After each kill the same command is run again.
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { text } from 'node:stream/consumers';
import { setTimeout as sleep } from 'node:timers/promises';
import { expect, inject, onTestFinished, test } from 'vitest';
import { CLI, folderWith } from '../support/command.js';
import { seededRandom } from '../support/random.js';
import { startOwnServer } from './support/own-server.js';
import { startReplica } from './support/replica.js';

const ROWS = 20_000;
/** Each night this many of the lowest ids leave, as many new ones come, and every row gets the night's number. */
const LEAVING = 1_000;

const TABLES = `
  CREATE TABLE items (tenant text, id integer, night integer, PRIMARY KEY (tenant, id));
  INSERT INTO items SELECT tenant, id, 0 FROM generate_series(0, ${ROWS - 1}) id, unnest('{secret-tenant,other}'::text[]) tenant;
  CREATE TABLE removals (at timestamptz);
  CREATE FUNCTION note_removal() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN INSERT INTO removals VALUES (now()); RETURN NULL; END';
  CREATE TRIGGER note_removal AFTER DELETE ON items EXECUTE FUNCTION note_removal();
  CREATE TABLE writes (id integer, night integer);
  CREATE FUNCTION note_write() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN INSERT INTO writes VALUES (NEW.id, NEW.night); RETURN NEW; END';
  CREATE TRIGGER note_write BEFORE INSERT ON items FOR EACH ROW WHEN (NEW.id % 100 = 0) EXECUTE FUNCTION note_write()`;
const STATE = `SELECT string_agg(state, ' ' ORDER BY state) AS state FROM (
  SELECT concat_ws(',', tenant, night, count(*), min(id), max(id)) AS state FROM items GROUP BY tenant, night) AS states`;
const stateAfter = (night) =>
  `other,0,${ROWS},0,${ROWS - 1} secret-tenant,${night},${ROWS},${night * LEAVING},${night * LEAVING + ROWS - 1}`;

/** Reads the table until it is stopped, and then gives each change of state that it has seen. */
function startReader(pool) {
  const seen = [];
  let isOn = true;
  async function read() {
    const { rows: [{ state } = {}] = [] } = await pool.query(STATE).catch(() => ({}));
    if (state !== undefined && state !== seen.at(-1)) seen.push(state);
  }
  const reading = (async () => {
    while (isOn) await read().then(() => sleep(30));
  })();
  async function stop() {
    isOn = false;
    return reading.then(read).then(() => seen);
  }
  onTestFinished(stop);
  return { read, stop };
}

function startSender(file, port, night) {
  const flags = ['--url', `http://127.0.0.1:${port}/api/etl`, '--label', `night-${night}`, '--snapshot'];
  const child = spawn(process.execPath, [CLI, 'load', file, ...flags]);
  onTestFinished(() => child.kill('SIGKILL'));
  const ended = Promise.all([once(child, 'exit'), text(child.stdout), text(child.stderr)]);
  return {
    kill: () => child.kill('SIGKILL'),
    outcome: ended.then(([[exitCode], ...output]) => ({ exitCode, output: output.join('') })),
  };
}

test('a reader sees only whole snapshots, each applied once, whatever is killed', async () => {
  const nights = inject('isShort') ? 5 : 81;
  const random = seededRandom(inject('seed'));
  const database = await startOwnServer();
  const { pool } = database;
  await pool.query(TABLES);
  const onConflict = { key: ['tenant', 'id'], action: 'update' };
  const config = {
    databaseUrl: database.url,
    table: 'items',
    targetOptions: { columns: ['id', 'night'], principalColumn: 'tenant', onConflict, snapshots: true },
    options: { loads: true },
    revives: true,
  };
  const [server, worker] = await Promise.all([config, { ...config, serves: false, worker: {} }].map(startReplica));
  const reader = startReader(pool);
  const file = join(folderWith({}), 'items.csv');

  // A kill falls into the upload or into the job. The first night has none, and tells how long each of them takes.
  const count = async (from) => Number((await pool.query(`SELECT count(*) FROM ${from}`)).rows[0].count);
  const hasReached = {
    upload: () => count('etl_contract.load_parts'),
    job: (night) => count(`etl_contract.jobs WHERE status <> 'PENDING'`).then((started) => started >= night),
    end: (night) => count('removals').then((applied) => applied >= night),
  };
  async function reach(phase, night) {
    while (!(await hasReached[phase](night)) && !(await hasReached.end(night))) await sleep(5);
    return performance.now();
  }
  const durations = {};
  const victims = {
    sender: (sender) => sender.kill(),
    server: server.kill,
    worker: worker.kill,
    database: () => database.crash().then(database.start),
  };

  for (let night = 1; night <= nights; night++) {
    writeFileSync(
      file,
      `id,night\n${Array.from({ length: ROWS }, (_, at) => `${night * LEAVING + at},${night}\n`).join('')}`,
    );
    await reader.read();
    const sender = startSender(file, server.port, night);
    if (night === 1) {
      const [upload, job, end] = [await reach('upload', 1), await reach('job', 1), await reach('end', 1)];
      Object.assign(durations, { upload: job - upload, job: end - job });
    } else {
      const victim = Object.keys(victims)[night % 4];
      const phase = victim !== 'worker' && random(2) ? 'upload' : 'job';
      await reach(phase, night);
      await sleep(random(durations[phase]));
      await victims[victim](sender);
    }
    await sender.outcome;
    const { exitCode, output } = await startSender(file, server.port, night).outcome;
    expect(output).toContain(`${LEAVING} missing`);
    expect(exitCode).toBe(0);
  }

  expect(await reader.stop()).toEqual(Array.from({ length: nights + 1 }, (_, night) => stateAfter(night)));
  expect([await count('removals'), await count('writes')]).toEqual([nights, (nights * ROWS) / 100]);
  expect(await hasReached.upload()).toBe(0);
}, 1_800_000);
