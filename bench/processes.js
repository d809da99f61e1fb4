import { execFile, fork, spawn } from 'node:child_process';
import { randomUUID } from 'node:crypto';
import { once } from 'node:events';
import { mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { promisify } from 'node:util';
import { findProgram, freePort, waitForPort } from '../test/support/cluster.js';
import { PRINCIPALS } from './workloads.js';

export const CONNECTIONS = 16;

const here = (file) => fileURLToPath(new URL(file, import.meta.url));
const stopper = (child) => async () => child.kill() && once(child, 'exit');

/** Runs a file of this folder in its own process. `ask` sends it a message and gives its next one. */
export async function startChild(file, config) {
  const child = fork(here(file), [JSON.stringify(config)]);
  const died = once(child, 'exit').then(([code]) => Promise.reject(new Error(`${file} exited with ${code}`)));
  const next = async () => (await Promise.race([once(child, 'message'), died]))[0];
  return { first: await next(), ask: (message) => child.send(message) && next(), stop: stopper(child) };
}

export async function startServer(config, file = 'server.js') {
  const port = await freePort();
  return { ...(await startChild(file, { ...config, port })), url: `http://127.0.0.1:${port}/api/etl` };
}

/** Redis keeps nothing on disk here, which favours the peer. */
export async function startRedis() {
  const port = await freePort();
  const flags = ['--port', port, '--bind', '127.0.0.1', '--save', ''];
  const child = spawn(findProgram('redis-server'), flags, { stdio: 'ignore' });
  await waitForPort(port);
  return { url: `redis://127.0.0.1:${port}`, stop: stopper(child) };
}

/** Loads a URL with wrk, as each principal in turn. Keys are `keyPrefix` and a count, which starts again after `keyCount`. */
export async function load(url, { seconds, body = '', keyPrefix = randomUUID(), keyCount = 2 ** 40, updates = false }) {
  const folder = mkdtempSync(join(tmpdir(), 'etl-contract-bench-'));
  writeFileSync(join(folder, 'body'), body);
  const flags = ['-t1', `-c${CONNECTIONS}`, `-d${seconds}s`, '--timeout', '30s', '-s', here('wrk.lua')];
  const args = [...flags, url, '--', join(folder, 'body'), keyPrefix, ...[keyCount, PRINCIPALS, updates].map(String)];
  const { stdout } = await promisify(execFile)(findProgram('wrk'), args).finally(() =>
    rmSync(folder, { recursive: true }),
  );
  const { answered, failed, microseconds, p99 } = JSON.parse(stdout.match(/\{.*\}/)[0]);
  if (failed > 0) throw new Error(`${failed} requests to ${url} failed`);
  return { answered, perSecond: (answered * 1e6) / microseconds, p99Ms: p99 / 1000 };
}
