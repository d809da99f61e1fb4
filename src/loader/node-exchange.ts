import * as http from 'node:http';
import * as https from 'node:https';
import { pipeline, type Readable } from 'node:stream';
import { constants, createBrotliDecompress, createUnzip } from 'node:zlib';
import type { Exchange } from '../client/exchange.js';

/**
 * Sends a request with Node's own HTTP client. `fetch` copies the body and passes it through web streams, which adds
 * about a millisecond to each batch, and a load sends its batches one at a time.
 */
export const nodeExchange: Exchange = (url, outgoing) =>
  new Promise((resolve, reject) => {
    const { method, headers, body = '', signal } = outgoing;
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
    let isAnswered = false;
    request.end(body).on('error', (error: NodeJS.ErrnoException) => {
      // A batch leaves so soon after the last answer that it may miss that the server has closed the connection.
      const wasStale = request.reusedSocket && !isAnswered && (error.code === 'ECONNRESET' || error.code === 'EPIPE');
      if (wasStale) resolve(nodeExchange(url, outgoing));
      else reject(error);
    });
    request.on('response', (response) => {
      isAnswered = true;
      // A server that refuses a batch early may never read the rest, and that upload would keep the process alive.
      response.on('end', () => request.writableFinished || request.destroy());
      resolve({ status: response.statusCode as number, headers: headersOf(response), body: bodyOf(response) });
    });
  });

function headersOf(response: http.IncomingMessage): Headers {
  const headers = new Headers();
  for (const [name, value] of Object.entries(response.headers)) {
    try {
      headers.set(name, String(value));
    } catch {
      // Node's parser lets some headers through that `Headers` refuses, such as one with a space in its name.
    }
  }
  return headers;
}

/** Some gateways compress an answer whatever the request accepts. As with `fetch`, the data may be empty or end early. */
function bodyOf(response: http.IncomingMessage): Readable {
  const codings = response.headers['content-encoding']?.toLowerCase().match(/gzip|deflate|br/g) ?? [];
  return codings.reduceRight((body: Readable, coding) => {
    const decoder =
      coding === 'br'
        ? createBrotliDecompress({ finishFlush: constants.BROTLI_OPERATION_FLUSH })
        : createUnzip({ finishFlush: constants.Z_SYNC_FLUSH });
    // Whoever reads the decoder gets any error.
    return pipeline(body, decoder, () => {});
  }, response);
}
