import { fork } from 'node:child_process';
import { once } from 'node:events';
import { Agent, request } from 'node:http';
import { text } from 'node:stream/consumers';
import { setTimeout as sleep } from 'node:timers/promises';
import { retryAdvice } from 'etl-contract/problems';
import { expect, onTestFinished } from 'vitest';
import { freePort } from '../../support/cluster.js';

/**
 * A process that lives until the test ends, and fails the test if it exits by itself. It serves unless `serves` is
 * false. With `revives`, one that dies of SIGKILL is started again, as a supervisor would.
 */
export async function startReplica({ serves = true, revives = false, nodeFlags = [], ...config }) {
  const port = serves ? await freePort() : undefined;
  // It drops an idle socket before the server does, so that no request meets a closing one.
  const agent = new Agent({ keepAlive: true, timeout: 3000 });
  const ownExits = [];
  let child;
  let ready;

  function launch() {
    child = fork(new URL('replica-program.js', import.meta.url), [JSON.stringify({ ...config, port })], {
      execArgv: nodeFlags,
      stdio: ['ignore', 'ignore', 'ignore', 'ipc'],
    });
    child.on('message', ({ started }) => started && replica.started.push(started));
    child.on('exit', (code, signal) => {
      if (signal !== 'SIGKILL') ownExits.push(code ?? signal);
      else if (revives) launch();
    });
    ready = Promise.race([once(child, 'message'), once(child, 'exit')]);
  }

  const replica = {
    port,
    /** The first ids of the batches with `announce` that the target has begun. */
    started: [],
    signal: (name) => child.kill(name),
    async kill() {
      await ready;
      if (child.kill('SIGKILL')) await once(child, 'exit');
    },
    async peakBytes() {
      child.send('peak');
      return (await once(child, 'message'))[0].peakBytes;
    },
    /** Gives no status after a network error. */
    async send(method, path, body, headers = {}) {
      const sentAt = performance.now();
      try {
        const outgoing = request({ host: '127.0.0.1', port, path: `/api/etl${path}`, method, headers, agent });
        const [response] = await once(outgoing.on('error', () => {}).end(body), 'response');
        const answer = await text(response);
        const json = answer.startsWith('{') ? JSON.parse(answer) : {};
        const replayed = response.headers['idempotency-replayed'];
        return {
          ...json,
          status: response.statusCode,
          headers: response.headers,
          replayed,
          ms: performance.now() - sentAt,
        };
      } catch {
        return { ms: performance.now() - sentAt };
      }
    },
    post(path, batch, key) {
      const body = Array.isArray(batch) ? JSON.stringify(batch) : batch;
      return replica.send('POST', path, body, key ? { 'idempotency-key': key } : {});
    },
  };

  onTestFinished(async () => {
    revives = false;
    await replica.kill();
    agent.destroy();
    expect(ownExits, 'exits of its own').toEqual([]);
  });
  launch();
  await ready;
  return replica;
}

/** Repeats a keyed request for as long as the catalog advises, and gives the last answer. */
export async function asAdvised(send) {
  for (let attempt = 1; ; attempt++) {
    const answer = await send();
    const { retry, delayMs } = retryAdvice({ ...answer, keyed: true, attempt });
    if (!retry || attempt === 30) return answer;
    await sleep(delayMs);
  }
}

/** Calls `task` for each number below `count`, with `width` calls under way at once. */
export async function inParallel(count, width, task) {
  let next = 0;
  const lane = async () => {
    while (next < count) await task(next++);
  };
  await Promise.all(Array.from({ length: width }, lane));
}

/** A batch of three records, whose first carries `orders` for the hand-written target. */
export const batchOf = (name, orders) =>
  [0, 1, 2].map((n) => ({ id: `${name}/${n}`, batch: String(name), ...(n === 0 && orders) }));

/** How many batches in a table are whole and there once, and how many are not. */
export async function tally(client, table) {
  const { rows } = await client.query(`
    SELECT count(*) FILTER (WHERE rows = 3 AND ids = 3)::int AS whole, count(*) FILTER (WHERE rows <> 3 OR ids <> 3)::int AS broken
    FROM (SELECT count(*) AS rows, count(DISTINCT data ->> 'id') AS ids FROM ${table} GROUP BY data ->> 'batch') batches`);
  return rows[0];
}
