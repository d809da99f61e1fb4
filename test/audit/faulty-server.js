import { createServer } from 'node:http';
import { buffer } from 'node:stream/consumers';
import { onTestFinished } from 'vitest';
import { listen } from '../support/hosts.js';
import { serve } from '../support/serve.js';

/** Serves `handler` on loopback until the running test ends, and gives its origin. */
export async function serveHandler(handler) {
  const { origin, close } = await listen(createServer(handler));
  onTestFinished(close);
  return origin;
}

/**
 * A real API behind a proxy that plants a fault. `before` may change the request, and `after` the response, whose
 * `json` is sent in place of its `text` where it is set. The other options are those of `serve`.
 */
export async function faultyServer({ before, after, ...options }) {
  const server = await serve({ dryRun: true, loads: true, ...options });
  const origin = await serveHandler(async (incoming, outgoing) => {
    const { host: _host, connection: _connection, 'content-length': _length, ...headers } = incoming.headers;
    const { method, url } = incoming;
    const request = { method, url, headers, body: method === 'POST' ? await buffer(incoming) : undefined };
    before?.(request);

    const real = await fetch(server.origin + request.url, request);
    const text = await real.text();
    const json = /json/.test(real.headers.get('content-type')) ? JSON.parse(text) : undefined;
    const response = { status: real.status, headers: Object.fromEntries(real.headers), text, json };
    delete response.headers['content-length'];
    after?.(response, request);
    outgoing
      .writeHead(response.status, response.headers)
      .end(response.json ? JSON.stringify(response.json) : response.text);
  });
  return { ...server, baseUrl: server.baseUrl.replace(server.origin, origin) };
}
