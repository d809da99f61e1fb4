/** Receives a request body. Calls after `end`, `fail` or a stop are ignored. */
export interface BodySink {
  data(chunk: Uint8Array): void;
  end(): void;
  fail(error: unknown): void;
}

/** An adapter turns its framework's request into this, and gives it to `api.handle`. */
export interface EtlRequest {
  /** This is the path as the client sent it, with any mount prefix and without the query. */
  readonly path: string;
  /** This is the query without its `?`. */
  readonly query: string;
  /**
   * Gives the header with this lower-case name, its lines joined with commas. The API asks for `content-encoding` only
   * after it has read the body.
   */
  header(name: string): string | undefined;
  /** Gives the request's `Principal`, or a promise of it. */
  principal(): unknown;
  /** Starts sending the body to `sink`, and returns a function that stops. */
  readBody(sink: BodySink): () => void;
}

export interface EtlResponse {
  readonly status: number;
  /** The names are in lower case. */
  readonly headers: Record<string, string>;
  readonly body: string;
}

export function jsonResponse(status: number, value: object, headers: Record<string, string> = {}): EtlResponse {
  return { status, headers: { 'content-type': 'application/json', ...headers }, body: JSON.stringify(value) };
}

/** Escapes a request's path for use in a link. A leading `//` is changed, since it would name another server. */
export function pathReference(path: string): string {
  return path
    .replace(/^\/{2,}/, '/.$&')
    .replace(/[^\w\-.~!$&'()*+,;=:@/%]+|%(?![0-9a-f]{2})/giu, (text) => encodeURIComponent(text.toWellFormed()));
}
