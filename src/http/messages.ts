/** Receives a request body. Calls after `end`, `fail` or a stop are ignored. */
export interface BodySink {
  data(chunk: Uint8Array): void;
  end(): void;
  fail(error: unknown): void;
}

/** A request as an adapter hands it to the core. */
export interface EtlRequest {
  /** The path as the client sent it, with any mount prefix and without the query. */
  readonly path: string;
  /** The query without its `?`. */
  readonly query: string;
  /** Takes a name in lower case. Repeated lines are joined with commas. `content-encoding` is asked after the body is read. */
  header(name: string): string | undefined;
  /** Asks the host who is calling. */
  principal(): unknown;
  /** Starts sending the body to `sink`, and returns a function that stops. */
  readBody(sink: BodySink): () => void;
}

export interface EtlResponse {
  readonly status: number;
  /** Names are in lower case. */
  readonly headers: Record<string, string>;
  readonly body: string;
}

export function jsonResponse(status: number, value: object, headers: Record<string, string> = {}): EtlResponse {
  return { status, headers: { 'content-type': 'application/json', ...headers }, body: JSON.stringify(value) };
}

/** The request's path as a URI reference that cannot be read as naming another host. */
export function pathReference(path: string): string {
  return path
    .replace(/^\/{2,}/, '/.$&')
    .replace(/[^\w\-.~!$&'()*+,;=:@/%]+|%(?![0-9a-f]{2})/giu, (text) => encodeURIComponent(text.toWellFormed()));
}
