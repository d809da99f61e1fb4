// The command has its own way to send a request, so these repeat for it what test/client shows for `fetch`.
import { once } from 'node:events';
import { createServer } from 'node:net';
import { brotliCompressSync, deflateSync, gzipSync } from 'node:zlib';
import { expect, onTestFinished, test } from 'vitest';
import { dropAnswer } from '../support/gateway.js';
import { numbered, save, startLoading } from './loading.js';

const cutShort =
  (header) =>
  async ({ forward, response }) => {
    await forward();
    response.socket.end(`HTTP/1.1 200 OK\r\nContent-Type: application/json\r\n${header}\r\n\r\n{"ids":["r0"`);
  };

test.each([
  ['a lost answer', dropAnswer],
  ['a body shorter than its length', cutShort('Content-Length: 99')],
  ['a body without a length that is cut', cutShort('Connection: close')],
])('retries %s with the same key', async (_, fault) => {
  const { load, rows, requests } = await startLoading({}, (each) => (each.number === 1 ? fault(each) : each.forward()));
  expect(await load(numbered(2))).toMatchObject({ code: 0, stderr: expect.stringMatching(/^retrying in .*failed/) });
  expect(requests.map(({ key }) => key)).toEqual([requests[0].key, requests[0].key]);
  expect(rows).toEqual(numbered(2));
});

test.each([
  ['gzip', gzipSync],
  ['deflate', deflateSync],
  ['br', brotliCompressSync],
  ['gzip, BR', (body) => brotliCompressSync(gzipSync(body))],
])('reads an answer that a gateway compresses with %s although nobody asked', async (coding, compress) => {
  const { load } = await startLoading({}, async ({ forward, number }) => {
    const headers = { 'content-type': 'application/json', 'content-encoding': coding };
    return number === 1 ? { status: 401, headers } : { status: 200, headers, body: compress((await forward()).body) };
  });
  expect(await load(numbered(2))).toMatchObject({ code: 0, stderr: '' });
});

test('passes over a header whose name HTTP does not allow', async () => {
  const { load } = await startLoading({}, async ({ forward, response }) => {
    const { body } = await forward();
    response.socket.end(`HTTP/1.1 200 OK\r\nServed By: gateway\r\nContent-Length: ${body.length}\r\n\r\n${body}`);
  });
  // Later versions of Node refuse such an answer themselves, which the command reports like any broken one.
  expect((await load(numbered(2))).stderr).toMatch(/^$|Parse Error/);
});

test('sends a batch again at once if the server has closed the connection that was kept alive', async () => {
  const used = new Set();
  const { load, rows } = await startLoading({}, ({ forward, response }) => {
    if (used.has(response.socket)) return void response.destroy();
    used.add(response.socket);
    return forward();
  });
  expect(await load(numbered(3), '--batch-size', 1)).toMatchObject({ code: 0, stderr: '' });
  expect(rows).toEqual(numbered(3));
});

test('follows no redirect', async () => {
  const { load, requests } = await startLoading({}, ({ url }) => ({ status: 307, headers: { location: url } }));
  expect(await load(numbered(1))).toMatchObject({ code: 1, stderr: expect.stringContaining('a redirect') });
  expect(requests).toHaveLength(1);
});

test('ends although the server refuses a batch and never reads the rest of it', async () => {
  const server = createServer((socket) => {
    onTestFinished(() => socket.destroy());
    socket.on('error', () => {});
    socket.once('data', () => socket.pause().write('HTTP/1.1 403 Forbidden\r\nContent-Length: 0\r\n\r\n'));
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  onTestFinished(() => void server.close());
  const { launch } = await startLoading();
  const file = save([{ id: 'a', text: 'x'.repeat(20_000_000) }]);
  const { result } = launch([file, '--batch-bytes', 30_000_000, '--url', `http://127.0.0.1:${server.address().port}`]);
  expect(await result).toMatchObject({ code: 1, stderr: expect.stringContaining(': 403 ') });
});
