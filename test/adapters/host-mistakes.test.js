import { createServer } from 'node:http';
import { createEtlApi, defineCatalog, memoryStore, startWorker } from 'etl-contract';
import { expressMiddleware } from 'etl-contract/express';
import { fastifyPlugin } from 'etl-contract/fastify';
import { fetchHandler } from 'etl-contract/fetch';
import { nodeHandler } from 'etl-contract/node';
import { postgresStore } from 'etl-contract/postgres';
import express5 from 'express';
import express4 from 'express4';
import Fastify from 'fastify';
import pg from 'pg';
import { afterEach, describe, expect, onTestFinished, test, vi } from 'vitest';
import { listen } from '../support/hosts.js';
import { serve } from '../support/serve.js';

const create = (options) => createEtlApi({ name: 'orders', store: memoryStore(), target() {}, ...options });
const principal = () => 'tenant';
const captureLog = () => vi.spyOn(console, 'error').mockImplementation(() => {});
afterEach(() => vi.restoreAllMocks());

describe('options', () => {
  test.each([
    ['name', undefined],
    ['name', ' '],
    ['store', {}],
    ['target', undefined],
    ['maxPayloadByte', 1],
    ['maxPayloadBytes', 67_108_865],
    ['maxBatchRecords', 0],
    ['timeoutMs', '30'],
    ['timeoutMs', 2 ** 31],
    ['basePath', 'api'],
    ['basePath', '/:tenant'],
    ['allowAnonymous', 'false'],
    ['wwwAuthenticate', 'Bearer\r\nX: y'],
    ['schema', { type: 'objekt' }],
    ['schema', { requird: ['a'] }],
    ['schema', { type: 'array' }],
    ['retry', 3],
  ])('%s: %j is a TypeError that names it', (name, value) => {
    expect(() => create({ [name]: value })).toThrow(
      expect.objectContaining({ name: 'TypeError', message: expect.stringContaining(`"${name}"`) }),
    );
  });

  test('of retries, workers, stores and adapters are checked too', () => {
    expect(() => create({ retry: { attempts: 0 } })).toThrow(/"attempts"/);
    expect(() => startWorker(create(), { concurrency: 0 })).toThrow(/"concurrency"/);
    expect(() => postgresStore(new pg.Client())).toThrow(/Pool/);
    expect(() => postgresStore(new pg.Pool(), { schema: '' })).toThrow(/"schema"/);
    for (const adapter of [nodeHandler, expressMiddleware, fastifyPlugin, fetchHandler]) {
      expect(() => adapter(create(), {})).toThrow(/"principal"/);
    }
  });
});

describe('principal', () => {
  test.each([
    [401, [undefined, null, '', ' \t', { id: undefined }, { id: ' ', context: 1 }]],
    [500, [0, 42, false, ['a'], {}, { id: 7 }, 'a\0', '\ud800', 'x'.repeat(513), { id: 'a', context: Number.NaN }]],
    [200, ['😀'.repeat(512), { id: 'a', context: null }, Promise.resolve('a')]],
  ])('answers %i for the right values', async (status, values) => {
    for (const value of values) {
      const { process } = await serve({ principal: () => value });
      expect([value, (await process([])).status]).toEqual([value, status]);
    }
  });

  test('may refuse with its own problem, throw or hang, and harms only its request', async () => {
    const problems = [{ errorCode: 'forbidden', status: 403, title: 'Forbidden', detail: 'Ask for access.' }];
    const catalog = defineCatalog({ typePrefix: 'urn:example:', problems });
    const resolvers = {
      refused: () => Promise.reject(catalog.problem('forbidden')),
      broken: () => JSON.parse('{'),
      stuck: () => new Promise(() => {}),
      fine: principal,
    };
    const { process } = await serve({ principal: (headers) => resolvers[headers['x-tenant']](), timeoutMs: 300 });
    const answers = await Promise.all(Object.keys(resolvers).map((tenant) => process([], { tenant })));
    expect(answers.map((answer) => answer.status)).toEqual([403, 500, 503, 200]);
  });
});

test.each([() => JSON.parse('{'), () => Promise.reject(new Error('down'))])(
  'an onError that fails changes no answer (%#)',
  async (onError) => {
    const log = captureLog();
    const { process } = await serve({ onError });
    expect([(await process('[')).status, (await process([])).status]).toEqual([400, 200]);
    expect(log.mock.calls.join()).toContain('onError threw');
  },
);

test('a target may throw anything', async () => {
  const log = captureLog();
  for (const thrown of [
    undefined,
    null,
    'secret',
    Object.assign(new Error('secret'), { stack: 1 }),
    Object.create(null),
  ]) {
    const { process } = await serve({ onError: undefined, target: () => Promise.reject(thrown) });
    expect((await process([])).code).toBe('etl_internal_error');
  }
  expect(log.mock.calls.join()).not.toContain('secret');
});

describe('a body that was already read is a 500 that tells the fix', () => {
  const request = { method: 'POST', body: '[{"id":"a"}]', headers: { 'content-type': 'application/json' } };

  test.each([
    ['4', express4],
    ['5', express5],
  ])('on Express %s', async (_, express) => {
    const log = captureLog();
    const { origin, close } = await listen(
      createServer(express().use(express.json(), expressMiddleware(create(), { principal }))),
    );
    onTestFinished(close);
    expect((await fetch(`${origin}/api/etl/process`, request)).status).toBe(500);
    expect(log.mock.calls.join()).toContain('before express.json()');
  });

  test('on the Fetch API', async () => {
    const log = captureLog();
    const used = new Request('http://localhost/api/etl/process', request);
    await used.json();
    expect((await fetchHandler(create(), { principal })(used)).status).toBe(500);
    expect(log.mock.calls.join()).toContain('request.clone()');
  });
});

test.each([
  ['application/json; charset=utf-8', 'application/json'],
  ['application/vnd.shop+json;v=2', 'application/vnd.shop+json'],
  ['text/plain', 'text/plain'],
])('a hook of Fastify sees the media type of %s', async (label, mediaType) => {
  const app = Fastify();
  app.addHook('preHandler', async (request, reply) => void reply.header('x-type', request.mediaType));
  app.register(fastifyPlugin(create(), { principal }));
  const headers = { 'content-type': label };
  const answer = await app.inject({ method: 'POST', url: '/api/etl/process', payload: '[]', headers });
  expect([answer.statusCode, answer.headers['x-type']]).toEqual([200, mediaType]);
});

test('Fastify runs the hooks of the host, and works under inject() and a prefix with a parameter', async () => {
  const app = Fastify({ routerOptions: { ignoreTrailingSlash: true } });
  app.addHook('preValidation', async (request, reply) => {
    reply.header('x-early-label', request.headers['content-type']);
  });
  app.addHook('preHandler', async (request, reply) => {
    request.user = request.params.org;
    reply.header('x-label', request.headers['content-type']);
  });
  app.register(fastifyPlugin(create(), { principal: (request) => request.user }), { prefix: '/orgs/:org' });
  const headers = { 'idempotency-key': '0123456789abcdef', 'content-type': 'plain' };
  const accepted = await app.inject({ method: 'POST', url: '/orgs/a/api/etl/jobs/', payload: '[]', headers });
  expect([accepted.statusCode, accepted.headers['x-label']]).toEqual([202, 'plain']);
  const { location } = accepted.headers;
  const job = await app.inject({ url: location, headers });
  expect([accepted.headers['x-early-label'], job.headers['x-early-label']]).toEqual(['plain', 'plain']);
  const statusOf = async (url) => (await app.inject({ url, headers })).statusCode;
  expect([await statusOf(location), await statusOf(location.replace('/a/', '/b/'))]).toEqual([200, 404]);
});
