// What the adapters for node:http, Express and Fastify share, since all three use Node's own request and response.
import { isUtf8 } from 'node:buffer';
import type { IncomingHttpHeaders, IncomingMessage, ServerResponse } from 'node:http';
import { finished, type Readable } from 'node:stream';
import type { BodySink, EtlRequest, EtlResponse } from '../http/messages.js';
import { UsageError } from '../internal/usage-error.js';
import { DRAIN_MS } from './options.js';

export interface RequestTarget {
  readonly path: string;
  readonly query: string;
}

/** Splits a request line's target, which a proxy may send with scheme and host (RFC 9112 §3.2.2). */
export function splitTarget(url = ''): RequestTarget {
  const target = url.startsWith('/') ? url : url.replace(/^https?:\/\/[^/?]*/i, '');
  const at = target.indexOf('?');
  return at < 0 ? { path: target, query: '' } : { path: target.slice(0, at), query: target.slice(at + 1) };
}

interface NodeRequest {
  readonly target: RequestTarget;
  readonly strippedPrefix: string | undefined;
  readonly headers: IncomingHttpHeaders;
  readonly body: Readable;
  principal(): unknown;
  /** Tells the developer what to change if something else has already read the body. */
  readonly remedy: string;
}

export function toEtlRequest(request: NodeRequest): EtlRequest {
  const { target, strippedPrefix = '', headers, body, principal, remedy } = request;
  let isDecoded = false;
  return {
    path: strippedPrefix + target.path,
    query: target.query,
    header: (name) => (isDecoded && name === 'content-encoding' ? undefined : headers[name]?.toString()),
    principal,
    readBody(sink) {
      if (!(body.readableDidRead || body.readableEnded || body.readableEncoding)) return pump(body, sink);
      const bytes = keptBytes(body);
      if (!bytes) throw new UsageError(`The request body was read before etl-contract got it. ${remedy}`);
      // Express's parsers decompress but leave the header, and other readers do neither. Compressed data is not UTF-8.
      isDecoded = isUtf8(bytes);
      sink.data(bytes);
      sink.end();
      return () => {};
    },
  };
}

/**
 * Gives the bytes that an earlier reader has kept. Parsed JSON or text will not do: it has lost digits, repeated names
 * and bad bytes.
 */
function keptBytes(request: object): Uint8Array | undefined {
  const { rawBody } = request as { rawBody?: unknown };
  const kept = rawBody instanceof Uint8Array ? rawBody : (request as { body?: unknown }).body;
  return kept instanceof Uint8Array ? kept : undefined;
}

function pump(body: Readable, sink: BodySink): () => void {
  const onClose = (): void => {
    if (!body.readableEnded) sink.fail(body.errored ?? new Error('The connection closed during the upload'));
  };
  if (body.destroyed) onClose();
  body.on('data', sink.data).on('end', sink.end).on('error', sink.fail).on('close', onClose).resume();
  return () => body.off('data', sink.data);
}

/**
 * On a connection that stays open, Node throws an unread body away by itself, which is cheaper. We leave it those up to
 * this size.
 */
const SMALL_BODY_BYTES = 1_048_576;

/** Whether the client may still be sending, so that the response must stay open until `drain` has read the rest. */
export function needsDrain(request: IncomingMessage, response: ServerResponse): boolean {
  if (request.complete !== false || request.destroyed) return false;
  const length = request.headers['transfer-encoding'] ? Infinity : Number(request.headers['content-length'] ?? 0);
  return length > (response.shouldKeepAlive ? SMALL_BODY_BYTES : 0);
}

/** Throws away the rest of a refused body, and closes the connection if that takes too long. */
export function drain(request: IncomingMessage): Promise<void> {
  return new Promise((resolve) => {
    const timer = setTimeout(() => request.destroy(), DRAIN_MS);
    finished(request.unpipe().resume(), () => {
      clearTimeout(timer);
      resolve();
    });
  });
}

export function send(request: IncomingMessage, response: ServerResponse, { status, headers, body }: EtlResponse): void {
  // The host may have answered already, as a timeout middleware does.
  if (response.headersSent) return;
  if (status !== 304) headers['content-length'] = String(Buffer.byteLength(body));
  response.writeHead(status, headers);
  if (!needsDrain(request, response)) return void response.end(body);
  response.write(body);
  void drain(request).then(() => response.end());
}
