// Each host mounts an API under `prefix`, beside a JSON route of its own at POST /echo.
import { once } from 'node:events';
import { createServer } from 'node:http';
import { json } from 'node:stream/consumers';
import { getRequestListener } from '@hono/node-server';
import { expressMiddleware } from 'etl-contract/express';
import { fastifyPlugin } from 'etl-contract/fastify';
import { fetchHandler } from 'etl-contract/fetch';
import { nodeHandler } from 'etl-contract/node';
import express5 from 'express';
import express4 from 'express4';
import Fastify from 'fastify';
import { Hono } from 'hono';

const onExpress = (express) => (api, principal, prefix) => {
  const app = express();
  app.use(prefix || '/', expressMiddleware(api, { principal: (request) => principal(request.headers) }));
  app.use(express.json());
  app.post('/echo', (request, response) => response.json(request.body));
  return createServer(app);
};

export const hosts = {
  'node:http': (api, principal, prefix) => {
    const handle = nodeHandler(api, { prefix, principal: (request) => principal(request.headers) });
    return createServer((request, response) => {
      const echo = async () => response.end(JSON.stringify(await json(request)));
      handle(request, response, request.url === '/echo' ? echo : undefined);
    });
  },
  'Express 4': onExpress(express4),
  'Express 5': onExpress(express5),
  Fastify: async (api, principal, prefix) => {
    const app = Fastify();
    app.register(fastifyPlugin(api, { principal: (request) => principal(request.headers) }), { prefix });
    app.post('/echo', async (request) => request.body);
    await app.ready();
    return app.server;
  },
  Hono: (api, principal, prefix) => {
    const handle = fetchHandler(api, {
      prefix,
      principal: (request) => principal(Object.fromEntries(request.headers)),
    });
    const app = new Hono();
    app.post('/echo', async (c) => c.json(await c.req.json()));
    app.all('*', (c) => handle(c.req.raw));
    return createServer(getRequestListener(app.fetch, { overrideGlobalObjects: false }));
  },
};

/** Listens on a free loopback port. */
export async function listen(server) {
  await once(server.listen(0, '127.0.0.1'), 'listening');
  return {
    origin: `http://127.0.0.1:${server.address().port}`,
    close() {
      server.closeAllConnections();
      server.close();
    },
  };
}
