import type { EtlApi } from '../http/create-api.js';
import type { BodySink } from '../http/messages.js';
import { UsageError } from '../internal/usage-error.js';
import type { AnyContext } from '../records/types.js';
import { type AdapterOptions, below, checkAdapter, DRAIN_MS, type PrefixOption, prefixRules } from './options.js';

export type FetchOptions<Rest extends unknown[] = [], Context = AnyContext> = AdapterOptions<
  [Request, ...Rest],
  Context
> &
  PrefixOption;

/**
 * Makes a function from `Request` to `Response`, for Hono, Next.js and the like. It passes any further arguments on to
 * `principal`. A request that matches none of the API's routes gets an empty 404.
 */
export function fetchHandler<Rest extends unknown[] = [], Context = AnyContext>(
  api: EtlApi<Context>,
  options: FetchOptions<Rest, NoInfer<Context>>,
): (request: Request, ...rest: Rest) => Promise<Response> {
  checkAdapter('fetchHandler', api, options, prefixRules);
  return async (request, ...rest) => {
    const url = new URL(request.url);
    const route = api.match(request.method, below(options.prefix, url.pathname));
    if (!route) return new Response(null, { status: 404 });

    const upload = new Upload(request);
    const { status, headers, body } = await api.handle(route, {
      path: (options.strippedPrefix ?? '') + url.pathname,
      query: url.search.slice(1),
      header: (name) => request.headers.get(name) ?? undefined,
      principal: () => options.principal(request, ...rest),
      readBody: (sink) => upload.readInto(sink),
    });
    if (status === 304) return new Response(null, { status, headers });

    headers['content-length'] = String(Buffer.byteLength(body));
    if (!upload.isUnfinished) return new Response(body, { status, headers });
    const sendThenDrain = new ReadableStream<Uint8Array>({
      start: (controller) => controller.enqueue(Buffer.from(body)),
      pull: (controller) => upload.drain().then(() => controller.close()),
    });
    return new Response(sendThenDrain, { status, headers });
  };
}

/** Reads a request's body. If the API answers before it has read all of it, `drain` throws the rest away. */
class Upload {
  private reader: ReadableStreamDefaultReader<Uint8Array> | undefined;
  private hasEnded = false;

  constructor(private readonly request: Request) {}

  get isUnfinished(): boolean {
    return this.reader ? !this.hasEnded : this.request.body !== null && !this.isTaken;
  }

  private get isTaken(): boolean {
    return this.request.bodyUsed || this.request.body?.locked === true;
  }

  readInto(sink: BodySink): () => void {
    if (this.isTaken) {
      throw new UsageError('The request body was read before etl-contract got it. Read request.clone() instead.');
    }
    let isWanted = true;
    this.readWhile(() => isWanted, sink.data).then(sink.end, sink.fail);
    return () => {
      isWanted = false;
    };
  }

  async drain(): Promise<void> {
    // The timer is not enough by itself, since a stream that always has data would keep it from firing.
    const endsAt = performance.now() + DRAIN_MS;
    const cancel = (): unknown => this.reader?.cancel().catch(() => {});
    const timer = setTimeout(cancel, DRAIN_MS).unref();
    await this.readWhile(() => performance.now() < endsAt).catch(() => {});
    clearTimeout(timer);
    if (!this.hasEnded) cancel();
  }

  private async readWhile(isWanted: () => boolean, onChunk?: (chunk: Uint8Array) => void): Promise<void> {
    this.reader ??= this.request.body?.getReader();
    while (this.reader && !this.hasEnded && isWanted()) {
      const { done, value } = await this.reader.read();
      if (done) this.hasEnded = true;
      else onChunk?.(value);
    }
  }
}
