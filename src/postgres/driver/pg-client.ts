// The members of `pg` that the store uses. They are named here so that a wrapper around a pool knows what to offer.

// biome-ignore lint/suspicious/noExplicitAny: as in the types of EventEmitter
export type PgListener = (...facts: any[]) => void;

/** This is what the store needs of a `pg` pool, or of a wrapper around one. */
export interface PgPool {
  /** The store calls this once for each transaction, in the async context of the request or the worker. */
  connect(): Promise<PgClient>;
  /** If the pool has this method, the store keeps a connection that dies while idle from ending the process. */
  on?(event: 'error' | 'acquire', listener: PgListener): unknown;
  /** The store uses at most `max` connections at once, or 10 if there is no `max`. */
  readonly options?: { readonly max?: number | undefined };
}

/** This is what the store needs of a client from a `pg` pool, or of a wrapper around one. */
export interface PgClient {
  /** A wrapper must pass the arguments on to `pg` as they are, also an object that has a `submit` method. */
  // biome-ignore lint/suspicious/noExplicitAny: pg has many overloads, and each must fit
  query(config: any, values?: any): unknown;
  /** This gives the client back to its pool. If `discard` is true, it must close the connection. */
  release(discard?: boolean): void;
  on(event: 'error' | 'notice' | 'end', listener: PgListener): unknown;
  off(event: 'error' | 'notice', listener: PgListener): unknown;
  /** If the client has both this and `connection`, the store prepares its statements where no pooler is in between. */
  readonly processID?: number | null;
  /** If the client has these two as well, the store can leave out BEGIN and COMMIT where a transaction is one round trip. */
  readonly readyForQuery?: boolean;
  getTransactionStatus?(): string | null;
  /** If the client has this, the store can close a connection to a database that has gone silent at once. */
  readonly connection?: {
    readonly stream: { destroy(error?: Error): unknown };
    on?(event: 'commandComplete', listener: PgListener): unknown;
  };
}

/** The private members by which a `pg` pool keeps count of its connections. A wrapper around a pool has none of them. */
export interface PgPoolInternals {
  readonly _clients?: readonly (PgClient & { readonly _connecting?: boolean })[];
  _remove?(client: PgClient): void;
  _pulseQueue?(): void;
}
