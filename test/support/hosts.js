// Each host mounts an API under `prefix`, beside a JSON route of its own at POST /echo. A framework is
// imported only when a test asks for it, because most test files need none and would each pay for loading them all.
import { once } from 'node:events';
import { createServer } from 'node:http';
import { json } from 'node:stream/consumers';
import { expressMiddleware } from 'etl-contract/express';
import { fastifyPlugin } from 'etl-contract/fastify';
import { fetchHandler } from 'etl-contract/fetch';
import { nodeHandler } from 'etl-contract/node';

const onExpress = (load) => async (api, principal, prefix) => {
  const { default: express } = await load();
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
  'Express 4': onExpress(() => import('express4')),
  'Express 5': onExpress(() => import('express')),
  Fastify: async (api, principal, prefix) => {
    const { default: Fastify } = await import('fastify');
    const app = Fastify();
    app.register(fastifyPlugin(api, { principal: (request) => principal(request.headers) }), { prefix });
    app.post('/echo', async (request) => request.body);
    await app.ready();
    return app.server;
  },
  Hono: async (api, principal, prefix) => {
    const { Hono } = await import('hono');
    const { getRequestListener } = await import('@hono/node-server');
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
