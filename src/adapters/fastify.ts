import type { IncomingMessage } from 'node:http';
import { Readable } from 'node:stream';
import type { FastifyPluginAsync, FastifyReply, FastifyRequest, preParsingHookHandler } from 'fastify';
import type { EtlApi } from '../http/create-api.js';
import type { AnyContext } from '../records/types.js';
import { drain, needsDrain, splitTarget, toEtlRequest } from './node-bridge.js';
import { type AdapterOptions, checkAdapter } from './options.js';

export type FastifyOptions<Context = AnyContext> = AdapterOptions<[FastifyRequest], Context>;

/**
 * Makes a plugin for Fastify 5 that serves the API's routes. Your hooks run as usual, and your other routes keep their
 * body parsers.
 */
export function fastifyPlugin<Context>(
  api: EtlApi<Context>,
  options: FastifyOptions<NoInfer<Context>>,
): FastifyPluginAsync {
  checkAdapter('fastifyPlugin', api, options);

  /** Gives the payload where it can, since returning the reply makes Fastify watch the response until it has ended. */
  async function answer(request: FastifyRequest, reply: FastifyReply, path: string): Promise<unknown> {
    const rest = (request.params as { '*'?: string })['*'];
    const target = splitTarget(request.originalUrl);
    const route = api.match(
      request.method,
      rest === undefined ? path : path.replace('*', () => rawRest(rest, target.path)),
    );
    if (!route) {
      reply.callNotFound();
      return reply;
    }

    const payload: Readable & { receivedEncodedLength?: number } = payloads.get(request) ?? request.raw;
    // A hook such as @fastify/compress has decoded the body already if it reports the encoded length.
    const isDecoded = payload.receivedEncodedLength !== undefined;
    const { status, headers, body } = await api.handle(
      route,
      toEtlRequest({
        target,
        strippedPrefix: options.strippedPrefix,
        headers: isDecoded ? { ...request.headers, 'content-encoding': undefined } : request.headers,
        body: payload,
        principal: () => options.principal(request),
        remedy: 'Keep hooks that read request.raw away from the routes of fastifyPlugin().',
      }),
    );

    reply.code(status).headers(headers);
    if (status === 304) return reply.send();
    if (needsDrain(request.raw, reply.raw)) {
      const bytes = Buffer.from(body);
      return reply.header('content-length', bytes.length).send(Readable.from(sendThenDrain(bytes, request.raw)));
    }
    // A string is quicker to send, but Fastify would then add a charset, which JSON media types do not have.
    return headers['content-type']?.startsWith('text/') ? body : Buffer.from(body);
  }

  return async (scope) => {
    scope.removeAllContentTypeParsers();
    // Fastify caches the parser of a type that is named, and searches anew for each request that only `*` matches.
    for (const type of ['application/json', '*']) scope.addContentTypeParser(type, leaveUnread);
    // The routes use wildcards, since Fastify would answer by itself for a named parameter that is too long.
    for (const { method, path } of api.routes) {
      const url = path.replace(/\{.*/, '*');
      scope.route({
        method,
        url,
        exposeHeadRoute: false,
        preParsing: method === 'POST' ? hideContentType : [],
        handler: (request, reply) => answer(request, reply, url),
      });
    }
  };
}

/**
 * Fastify gives the stream that a `preParsing` hook has made only to the body parser, so it is kept here for the
 * handler.
 */
const payloads = new WeakMap<FastifyRequest, Readable>();
const hiddenContentTypes = new WeakMap<FastifyRequest, string>();

function leaveUnread(request: FastifyRequest, payload: Readable, done: (error: null) => void): void {
  if (payload !== request.raw) payloads.set(request, payload);
  if (hiddenContentTypes.has(request)) request.raw.headers['content-type'] = hiddenContentTypes.get(request);
  done(null);
}

/** A media type with parameters that need no quotes. */
const PLAIN_CONTENT_TYPE = /^[\w.+-]+\/[\w.+-]+(; ?[\w-]+=[\w.+-]+)*$/;

/**
 * Fastify answers 415 to a malformed `Content-Type` before any parser runs, so any but a plain one is hidden until
 * `leaveUnread` puts it back.
 */
const hideContentType: preParsingHookHandler = (request, _reply, payload, done) => {
  const label = request.raw.headers['content-type'];
  if (label !== undefined && !PLAIN_CONTENT_TYPE.test(label)) {
    hiddenContentTypes.set(request, label);
    request.raw.headers['content-type'] = 'application/octet-stream';
  }
  done(null, payload);
};

/**
 * Gives the wildcard's part of the path as it was sent. Fastify has decoded it, but `%2F` must not count as a slash.
 */
function rawRest(rest: string, path: string): string {
  const segments = path.split('/');
  let count = 1;
  while (count < segments.length && decodeURIComponent(segments.slice(-count).join('/')).length < rest.length) count++;
  return segments.slice(-count).join('/');
}

async function* sendThenDrain(bytes: Uint8Array, request: IncomingMessage): AsyncGenerator<Uint8Array> {
  yield bytes;
  await drain(request);
}
