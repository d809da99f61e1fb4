import type { IncomingMessage } from 'node:http';
import { Readable } from 'node:stream';
import type { FastifyPluginAsync, FastifyReply, FastifyRequest, RouteShorthandOptions } from 'fastify';
import type { EtlApi } from '../http/create-api.js';
import type { AnyContext } from '../records/types.js';
import { drain, needsDrain, splitTarget, toEtlRequest } from './node-bridge.js';
import { type AdapterOptions, checkAdapter } from './options.js';

export type FastifyOptions<Context = AnyContext> = AdapterOptions<[FastifyRequest], Context>;

/** A plugin for Fastify 5. Its body parser holds only in its own scope, and the host's hooks run as usual. */
export function fastifyPlugin<Context>(
  api: EtlApi<Context>,
  options: FastifyOptions<NoInfer<Context>>,
): FastifyPluginAsync {
  checkAdapter('fastifyPlugin', api, options);

  async function answer(request: FastifyRequest, reply: FastifyReply, path: string): Promise<FastifyReply> {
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
    // To a string, Fastify would add a charset that JSON media types do not have.
    const bytes = Buffer.from(body);
    if (!needsDrain(request.raw, reply.raw)) return reply.send(bytes);
    return reply.header('content-length', bytes.length).send(Readable.from(sendThenDrain(bytes, request.raw)));
  }

  return async (scope) => {
    scope.removeAllContentTypeParsers();
    scope.addContentTypeParser('*', (request, payload, done) => {
      if (payload !== request.raw) payloads.set(request, payload);
      done(null);
    });
    // Wildcards, since Fastify answers for a parameter that is too long by itself.
    for (const { method, path } of api.routes) {
      const url = path.replace(/\{.*/, '*');
      scope.route({ method, url, ...routeOptions, handler: (request, reply) => answer(request, reply, url) });
    }
  };
}

/** The bodies that a host's `preParsing` hook has replaced. */
const payloads = new WeakMap<FastifyRequest, Readable>();
const hiddenLabels = new WeakMap<FastifyRequest, string>();

/** Fastify answers 415 to a malformed `Content-Type` before any parser runs, so an odd one is hidden from that step. */
const routeOptions: RouteShorthandOptions = {
  exposeHeadRoute: false,
  preParsing(request, _reply, payload, done) {
    const label = request.raw.headers['content-type'];
    if (label !== undefined && label !== 'application/json') {
      hiddenLabels.set(request, label);
      request.raw.headers['content-type'] = 'application/octet-stream';
    }
    done(null, payload);
  },
  preValidation(request, _reply, done) {
    if (hiddenLabels.has(request)) request.raw.headers['content-type'] = hiddenLabels.get(request);
    done();
  },
};

/** The wildcard's text as it was sent: Fastify has decoded it, and `%2F` must not count as a slash. */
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
