// Hosts that read the body first, or that hide a part of the path.
import 'reflect-metadata';
import { createServer } from 'node:http';
import { buffer } from 'node:stream/consumers';
import { brotliCompressSync, deflateSync, gzipSync } from 'node:zlib';
import { All, Controller, Module, Next, Req, Res } from '@nestjs/common';
import { NestFactory } from '@nestjs/core';
import { createEtlApi, memoryStore } from 'etl-contract';
import { expressMiddleware } from 'etl-contract/express';
import { fastifyPlugin } from 'etl-contract/fastify';
import { fetchHandler } from 'etl-contract/fetch';
import { nodeHandler } from 'etl-contract/node';
import express5 from 'express';
import express4 from 'express4';
import Fastify from 'fastify';
import { Hono } from 'hono';
import { describe, expect, onTestFinished, test } from 'vitest';
import { hasPostgres, useDatabase } from '../support/database.js';
import { listen } from '../support/hosts.js';
import { startProgram } from '../support/program.js';
import { newKey } from '../support/serve.js';

const principal = () => 'tenant';
const BODY = '[ {"id":"é", "n":1533947986218845197} ]';
const keepBytes = (request, _, bytes) => Object.assign(request, { rawBody: bytes });

async function onNest(api) {
  const etl = expressMiddleware(api, { principal });
  class Routes {
    handle(...all) {
      etl(...all);
    }
  }
  for (const [index, parameter] of [Req(), Res(), Next()].entries()) parameter(Routes.prototype, 'handle', index);
  All('*path')(Routes.prototype, 'handle', Object.getOwnPropertyDescriptor(Routes.prototype, 'handle'));
  Controller('api/etl')(Routes);
  class Root {}
  Module({ controllers: [Routes] })(Root);
  return (await (await NestFactory.create(Root, { rawBody: true, logger: false })).init()).getHttpServer();
}

const behind = (express, parser) => (api) => createServer(express().use(parser, expressMiddleware(api, { principal })));

async function start(host) {
  const [texts, reports] = [[], []];
  const api = createEtlApi({
    ...{ name: 'orders', store: memoryStore(), maxPayloadBytes: 1_000 },
    target: (_, { json }) => texts.push(json),
    onError: (report) => reports.push(report),
  });
  const { origin, close } = await listen(await host(api));
  onTestFinished(close);
  const post = (body, headers, path = '/process') =>
    fetch(`${origin}/api/etl${path}`, {
      method: 'POST',
      body,
      headers: { 'content-type': 'application/json', ...headers },
    });
  return { post, texts, reports };
}

describe.each([
  ['express.raw() on Express 5', behind(express5, express5.raw({ type: () => true }))],
  ['express.raw() on Express 4', behind(express4, express4.raw({ type: () => true })), ['br']],
  ['a parser that keeps rawBody, as in Cloud Functions', behind(express5, express5.json({ verify: keepBytes }))],
  ['NestJS with rawBody: true', onNest],
  [
    'a reader that does not decompress',
    (api) => {
      const handle = nodeHandler(api, { principal });
      return createServer(async (request, response) =>
        handle(keepBytes(request, response, await buffer(request)), response),
      );
    },
  ],
])('behind %s', (_, host, unknownCodings = []) => {
  test('the text is exact, and the same however it was compressed', async () => {
    const { post, texts } = await start(host);
    const key = { 'idempotency-key': newKey() };
    expect(await (await post(BODY, key)).text()).toBe('Processed: é');
    for (const [coding, compress] of Object.entries({ gzip: gzipSync, deflate: deflateSync, br: brotliCompressSync })) {
      if (unknownCodings.includes(coding)) continue;
      const { headers } = await post(compress(BODY), { ...key, 'content-encoding': coding });
      expect([coding, headers.get('idempotency-replayed')]).toEqual([coding, 'true']);
    }
    expect(texts).toEqual([BODY]);
  });

  test('the byte limit and the rules of JSON hold', async () => {
    const { post, texts } = await start(host);
    const codeOf = async (...request) => (await (await post(...request)).json()).errorCode;
    const large = BODY.padEnd(1_001);
    expect(await codeOf(large)).toBe('etl_payload_too_large');
    expect(await codeOf(gzipSync(large), { 'content-encoding': 'gzip' })).toBe('etl_payload_too_large');
    expect(await codeOf('[{"id":"a","id":"b"}]')).toBe('etl_invalid_json');
    expect(await codeOf(Buffer.from(BODY, 'latin1'))).toBe('etl_invalid_json');
    expect(await codeOf('')).toBe('etl_invalid_json');
    expect(texts).toEqual([]);
  });
});

test('a body that was kept only as text is refused', async () => {
  const { post, reports } = await start(behind(express5, express5.text({ type: () => true })));
  expect((await post(BODY)).status).toBe(500);
  expect(reports[0].cause.message).toContain('req.rawBody');
});

describe('strippedPrefix goes back into links', () => {
  const options = { principal, strippedPrefix: '/shop' };
  const LOCATION = /^\/shop\/api\/etl\/jobs\/[\w-]{36}$/;

  test.each([
    ['node:http', (api) => createServer(nodeHandler(api, options))],
    ['Express', (api) => createServer(express5().use(expressMiddleware(api, options)))],
    ['Fastify', async (api) => (await Fastify().register(fastifyPlugin(api, options)).ready()).server],
  ])('on %s', async (_, host) => {
    const { post } = await start(host);
    expect((await post(BODY, { 'idempotency-key': newKey() }, '/jobs')).headers.get('location')).toMatch(LOCATION);
  });

  test('under a mount that hides it, as the basePath of Next.js does', async () => {
    const api = createEtlApi({ name: 'orders', store: memoryStore(), target() {} });
    const app = new Hono().mount('/shop', fetchHandler(api, options));
    const request = { method: 'POST', body: BODY, headers: { 'idempotency-key': newKey() } };
    const location = (await app.request('/shop/api/etl/jobs', request)).headers.get('location');
    expect(location).toMatch(LOCATION);
    expect((await app.request(location)).status).toBe(200);
  });
});

describe.runIf(hasPostgres)('the NestJS example', () => {
  const db = useDatabase('postgres');

  test('runs its global guard, and leaves the body to the API', async () => {
    const { origin } = await startProgram('examples/nestjs.js', { env: { DATABASE_URL: db.url } });
    const post = (token, body) => {
      const headers = { authorization: `Bearer ${token}`, 'content-type': 'application/json' };
      return fetch(`${origin}/api/etl/process`, { method: 'POST', body, headers });
    };
    expect(await (await post('wrong', BODY)).json()).toMatchObject({ statusCode: 401, message: 'Unknown token' });
    expect((await (await post('demo-token', '[{')).json()).errorCode).toBe('etl_invalid_json');
    expect((await post('demo-token', BODY.padEnd(500_000))).status).toBe(200);
    expect(await db.count('orders')).toBe(1);
  });
});
