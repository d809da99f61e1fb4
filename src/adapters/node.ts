import type { IncomingMessage, ServerResponse } from 'node:http';
import type { EtlApi } from '../http/create-api.js';
import type { AnyContext } from '../records/types.js';
import { send, splitTarget, toEtlRequest } from './node-bridge.js';
import { type AdapterOptions, below, checkAdapter, type PrefixOption, prefixRules } from './options.js';

export type NodeOptions<Context = AnyContext> = AdapterOptions<[IncomingMessage], Context> & PrefixOption;

export type NodeHandler = (request: IncomingMessage, response: ServerResponse, next?: () => void) => void;

/**
 * Makes a listener for `http.createServer` that serves the API's routes. Any other request goes to `next`, or gets an
 * empty 404 if there is no `next`.
 */
export function nodeHandler<Context>(api: EtlApi<Context>, options: NodeOptions<NoInfer<Context>>): NodeHandler {
  checkAdapter('nodeHandler', api, options, prefixRules);
  return (request, response, next) => {
    const target = splitTarget(request.url);
    const route = api.match(request.method ?? '', below(options.prefix, target.path));
    if (!route) return next ? next() : void response.writeHead(404).end();

    const etlRequest = toEtlRequest({
      target,
      strippedPrefix: options.strippedPrefix,
      headers: request.headers,
      body: request,
      principal: () => options.principal(request),
      remedy: 'Call the handler before anything reads the request, or keep the bytes in req.rawBody.',
    });
    api
      .handle(route, etlRequest)
      .then((answer) => send(request, response, answer))
      .catch((error) => response.destroy(error));
  };
}
