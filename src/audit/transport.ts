import { CheckFailed } from './check.js';

/** The request got no complete answer. */
export class NoAnswer extends CheckFailed {}

export interface Reply {
  readonly status: number;
  readonly headers: Headers;
  readonly text: string;
}

const MAX_RESPONSE_BYTES = 1_048_576;

/** Sends one request. It follows no redirect, so that the credentials go nowhere but to `url`. */
export async function transmit(url: string, init: RequestInit, timeoutMs: number): Promise<Reply> {
  const signal = AbortSignal.timeout(timeoutMs);
  try {
    const response = await fetch(url, { ...init, redirect: 'manual', signal });
    const chunks: Uint8Array[] = [];
    let size = 0;
    for await (const chunk of response.body ?? []) {
      size += chunk.length;
      if (size > MAX_RESPONSE_BYTES) throw new NoAnswer('the response is over 1 MiB');
      chunks.push(chunk);
    }
    return { status: response.status, headers: response.headers, text: Buffer.concat(chunks).toString() };
  } catch (error) {
    if (error instanceof NoAnswer) throw error;
    if (signal.aborted) throw new NoAnswer(`no complete answer within ${timeoutMs} ms`);
    const cause = ((error as Error).cause ?? error) as NodeJS.ErrnoException;
    throw new NoAnswer(`the connection failed (${cause.code ?? cause.message})`);
  }
}
