// One HTTP request and its response, without retries. The client uses `fetch` for it, and the `load` command Node's
// own HTTP client (loader/node-exchange.ts).

export interface OutgoingRequest {
  readonly method: 'GET' | 'POST';
  readonly headers: Headers;
  readonly body: string | Uint8Array<ArrayBuffer> | undefined;
  readonly signal: AbortSignal;
}

export interface IncomingResponse {
  readonly status: number;
  readonly headers: Headers;
  readonly body: AsyncIterable<Uint8Array>;
}

/** It must not follow a redirect, which could hand the credentials to another server, or change a POST into a GET. */
export type Exchange = (url: string, request: OutgoingRequest) => Promise<IncomingResponse>;

export function fetchExchange(fetch: ((url: string, init: RequestInit) => Promise<Response>) | undefined): Exchange {
  return async (url, request) => {
    const { status, headers, body } = await (fetch ?? globalThis.fetch)(url, { ...request, redirect: 'manual' });
    return { status, headers, body: chunksOf(body) };
  };
}

/** Not every browser can iterate over a `ReadableStream`. */
async function* chunksOf(stream: Response['body']): AsyncGenerator<Uint8Array> {
  if (!stream) return;
  const reader = stream.getReader();
  try {
    for (let part = await reader.read(); !part.done; part = await reader.read()) yield part.value;
  } finally {
    await reader.cancel();
  }
}
