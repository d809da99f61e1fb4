import * as http from 'node:http';
import * as https from 'node:https';
import type { Exchange } from '../client/exchange.js';

/**
 * Sends a request with Node's own HTTP client. `fetch` copies the body and passes it through web streams, which adds
 * about a millisecond to each batch, and a load sends its batches one at a time.
 */
export const nodeExchange: Exchange = (url, { method, headers, body = '', signal }) =>
  new Promise((resolve, reject) => {
    const request = (url.startsWith('https:') ? https : http).request(url, {
      method,
      signal,
      headers: {
        // Some firewalls refuse a request without these two, which `fetch` sends too.
        accept: '*/*',
        'user-agent': 'node',
        ...Object.fromEntries(headers),
        'accept-encoding': 'identity',
        'content-length': Buffer.byteLength(body),
      },
    });
    request.on('error', reject).end(body);
    request.on('response', (response) => {
      // A server that refuses a batch early may never read the rest, and that upload would keep the process alive.
      response.on('end', () => request.writableFinished || request.destroy());
      const received = Object.entries(response.headers).map(([name, value]): [string, string] => [name, String(value)]);
      resolve({ status: response.statusCode as number, headers: new Headers(received), body: response });
    });
  });
