import { createServer } from 'node:http';
import { text } from 'node:stream/consumers';
import { onTestFinished } from 'vitest';
import { listen } from './hosts.js';

/**
 * Stands in front of a served API until the running test ends. `handle` gets each request, with `forward` to pass it
 * on and `response` to write to. It returns the answer to send, as `forward` does, or nothing if it has dealt with
 * `response` itself.
 */
export async function gatewayTo(server, handle = ({ forward }) => forward()) {
  const requests = [];
  const { origin, close } = await listen(
    createServer(async (request, response) => {
      const { method, url, headers } = request;
      const body = await text(request).catch(() => '');
      const seen = { method, url, headers, body, key: headers['idempotency-key'], at: performance.now() };
      const number = requests.push(seen);
      async function forward(path = url) {
        const answer = await fetch(server.origin + path, {
          method,
          headers,
          body: method === 'GET' ? undefined : body,
        });
        return { status: answer.status, headers: Object.fromEntries(answer.headers), body: await answer.text() };
      }
      const answer = await handle({ ...seen, number, forward, response });
      if (answer) response.writeHead(answer.status, answer.headers).end(answer.body);
    }),
  );
  onTestFinished(close);
  return { origin, baseUrl: origin + server.api.settings.basePath, requests };
}

/** Drops the query, so that the server behaves like one that has no receipts. */
export const withoutQuery = ({ forward, url }) => forward(url.split('?')[0]);

/** Lets the server commit, and loses its answer. */
export async function dropAnswer({ forward, response }) {
  await forward();
  response.destroy();
}
