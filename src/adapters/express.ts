import type { Request, RequestHandler, Response } from 'express';
import type { EtlApi } from '../http/create-api.js';
import type { AnyContext } from '../records/types.js';
import { send, splitTarget, toEtlRequest } from './node-bridge.js';
import { type AdapterOptions, checkAdapter } from './options.js';

export type ExpressOptions<Context = AnyContext> = AdapterOptions<[Request, Response], Context>;

/**
 * Makes middleware for Express 4 and 5 that serves the API's routes. Mount it after your authentication and before
 * `express.json()`.
 */
export function expressMiddleware<Context>(
  api: EtlApi<Context>,
  options: ExpressOptions<NoInfer<Context>>,
): RequestHandler {
  checkAdapter('expressMiddleware', api, options);
  return (request, response, next) => {
    const route = api.match(request.method, splitTarget(request.url).path);
    if (!route) return next();

    const etlRequest = toEtlRequest({
      target: splitTarget(request.originalUrl),
      strippedPrefix: options.strippedPrefix,
      headers: request.headers,
      body: request,
      principal: () => options.principal(request, response),
      remedy:
        'Mount expressMiddleware() before express.json(), or keep the bytes in req.rawBody (in NestJS, with rawBody: true).',
    });
    api
      .handle(route, etlRequest)
      .then((answer) => send(request, response, answer))
      .catch(next);
  };
}
