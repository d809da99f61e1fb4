import type { Deadline } from '../store/deadline.js';
import { type Driver, type Session, Slots } from './driver.js';
import { batchClassFor, type QueryClass } from './pg-batch.js';

/** What the store needs of a `pg` pool. */
export interface PgPool {
  connect(): Promise<unknown>;
  on?(event: 'error', listener: (error: Error) => void): unknown;
  readonly options?: { readonly max?: number | undefined };
}

interface Notice {
  readonly routine?: string;
}

interface PgClient {
  readonly constructor: { readonly Query: QueryClass };
  readonly connection: { readonly stream: { destroy(error?: Error): void } };
  readonly _connecting?: boolean;
  query(config: unknown, values?: unknown): unknown;
  release(discard: boolean): void;
  on(event: 'error' | 'notice', listener: (event: Error & Notice) => void): unknown;
  off(event: 'error' | 'notice', listener: (event: Error & Notice) => void): unknown;
}

const PG_DEFAULT_POOL_SIZE = 10;
const CONNECT_GRACE_MS = 1_000;

const drivers = new WeakMap<PgPool, Driver>();

/** One driver for each pool, however many stores share it. */
export function pgDriver(pool: PgPool): Driver {
  const driver = drivers.get(pool) ?? new PgDriver(pool);
  drivers.set(pool, driver);
  return driver;
}

class PgDriver implements Driver {
  readonly jobSlots: Slots;
  private abandonedConnects = 0;
  private watchdog: NodeJS.Timeout | undefined;

  constructor(private readonly pool: PgPool) {
    // Without a listener, an idle connection that dies takes the process with it. The pool replaces it by itself.
    pool.on?.('error', () => {});
    // A fifth of the pool is kept for requests, however busy the workers are.
    this.jobSlots = new Slots(Math.max(1, Math.floor((pool.options?.max ?? PG_DEFAULT_POOL_SIZE) * 0.8)));
  }

  async connect(deadline: Deadline, onLost: (error: unknown) => void): Promise<Session> {
    const connecting = this.pool.connect() as Promise<PgClient>;
    try {
      return openSession(await deadline.race(connecting), onLost);
    } catch (error) {
      if (error === deadline.reason) this.abandon(connecting);
      throw error;
    }
  }

  private abandon(connecting: Promise<PgClient>): void {
    if (this.abandonedConnects++ === 0) this.watchHandshakes();
    connecting
      .then((client) => client.release(false))
      .catch(() => {})
      .finally(() => --this.abandonedConnects === 0 && clearInterval(this.watchdog));
  }

  /**
   * A database that accepts connections and stays silent would fill the pool for good: `pg` has no connect timeout by
   * default and no public way to cancel. So while nobody waits for a connect any more, stuck handshakes are ended.
   */
  private watchHandshakes(): void {
    const handshakes = (): PgClient[] =>
      (this.pool as { _clients?: PgClient[] })._clients?.filter((client) => client._connecting) ?? [];
    let seen = handshakes();
    this.watchdog = setInterval(() => {
      const current = handshakes();
      for (const client of current) {
        if (seen.includes(client)) client.connection.stream.destroy(new Error('The database did not answer'));
      }
      seen = current;
    }, CONNECT_GRACE_MS).unref();
  }
}

function openSession(client: PgClient, onLost: (error: unknown) => void): Session {
  // Cancelled while it waits for a standby, a COMMIT reports success and only warns that it may not be replicated.
  const onNotice = (notice: Notice): void => {
    if (notice.routine === 'SyncRepWaitForLSN') onLost(new Error('The wait for a standby was cancelled'));
  };
  client.on('error', onLost);
  client.on('notice', onNotice);

  return {
    batch: (statements) =>
      new Promise((resolve, reject) => {
        const Batch = batchClassFor(client.constructor.Query);
        client.query(new Batch(statements, (error, replies) => (error ? reject(error) : resolve(replies))));
      }),
    query: (config, values) => client.query(config, values),
    release(discard) {
      client.off('notice', onNotice);
      // A connection that is being closed may still fail, so it keeps its listener.
      if (!discard) client.off('error', onLost);
      client.release(discard);
      // A polite goodbye would wait for a peer that may never answer.
      if (discard) client.connection.stream.destroy();
    },
  };
}
