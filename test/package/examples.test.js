import { exec } from 'node:child_process';
import { readdirSync } from 'node:fs';
import { promisify } from 'node:util';
import { describe, expect, test } from 'vitest';
import { hasPostgres, useDatabase } from '../support/database.js';
import { startProgram } from '../support/program.js';
import { newKey } from '../support/serve.js';

test('the curl lines of npm start show a write, a replay and a finished job', async () => {
  const demo = await startProgram('examples/demo.js', { env: { DATABASE_URL: '' } });
  await expect.poll(() => demo.output).toContain('SUCCEEDED');
  const [write, replay, submit, list] = demo.output.match(/curl .*/g);
  const run = async (line) => (await promisify(exec)(line)).stdout;
  expect(await run(write)).toMatch(/replayed: false.*Processed: order-1$/s);
  expect(await run(replay)).toMatch(/replayed: true.*Processed: order-1$/s);
  expect(await run(submit)).toContain('202 Accepted');
  await expect.poll(() => run(list)).toContain('"jobStatus":"SUCCEEDED"');
});

describe.runIf(hasPostgres)('the example', () => {
  const db = useDatabase('postgres');

  test('for Prisma stores an order and its line items once', async () => {
    const example = await startProgram('examples/prisma/server.js', { env: { DATABASE_URL: db.url } });
    const headers = { authorization: 'Bearer demo-token', 'idempotency-key': newKey() };
    const lines = [1, 2].map((quantity) => ({ sku: 'bolt', quantity }));
    const post = (order) =>
      fetch(`${example.origin}/api/etl/process?receipt=true`, {
        method: 'POST',
        headers,
        body: JSON.stringify([order]),
      });
    for (const replayed of ['false', 'true']) {
      const answer = await post({ id: 'order-1', lines });
      expect([answer.headers.get('idempotency-replayed'), (await answer.json()).result]).toEqual([
        replayed,
        { lines: 2 },
      ]);
    }
    expect([await db.count('shop_orders'), await db.count('shop_line_items')]).toEqual([1, 2]);
  });

  const others = ['common.js', 'demo.js', 'payments.js', 'row-level-security.js'];
  const servers = readdirSync('examples').filter((file) => file.endsWith('.js') && !others.includes(file));

  test.each(servers)('%s stores a batch and a job once, with every digit', async (file) => {
    const example = await startProgram(`examples/${file}`, { env: { DATABASE_URL: db.url } });
    const headers = { authorization: 'Bearer demo-token', 'idempotency-key': newKey() };
    const post = async (path, more) => {
      const body = `[{"id":"${file}","n":9007199254740993}]`;
      return (
        await fetch(`${example.origin}/api/etl${path}`, { method: 'POST', body, headers: { ...headers, ...more } })
      ).status;
    };
    expect([await post('/process'), await post('/process'), await post('/jobs'), await post('/jobs')]).toEqual([
      200, 200, 202, 202,
    ]);
    expect(await post('/process', { authorization: 'Bearer wrong' })).toBe(401);
    await expect.poll(() => db.count('orders WHERE data = $1', [`{"id":"${file}","n":9007199254740993}`])).toBe(2);

    if (file === 'express.js') expect(await example.stop('SIGTERM')).toEqual([0, null]);
    if (file === 'opentelemetry.js') {
      for (const metric of ['request.duration', 'job.records', 'queue.depth'])
        await expect.poll(() => example.output).toContain(`etl.${metric}`);
    }
  });
});
