import type { Deadline } from '../../internal/deadline.js';
import type { Driver, Session, SharedPool } from './driver.js';
import type { PostgresTx } from './guarded-tx.js';
import { PreparedStatements } from './pg-prepared.js';
import { openSession, type PgClient, type PgListener } from './pg-session.js';
import { outliveConnections, sharedPool } from './pools.js';

/** What the store needs of a `pg` pool, or of a wrapper around one. */
export interface PgPool {
  /** Called once for each transaction, in the async context of its request or worker. */
  connect(): Promise<PgClient>;
  /** With it, the store keeps a connection that dies while idle from ending the process. */
  on?(event: 'error' | 'acquire', listener: PgListener): unknown;
  /** Without `max`, the store uses at most 10 connections at once. */
  readonly options?: { readonly max?: number | undefined };
}

const CONNECT_GRACE_MS = 1_000;

const ignore = (): void => {};
const drivers = new WeakMap<PgPool, Driver<PostgresTx>>();

/** One driver for each pool, however many stores share it. */
export function pgDriver(pool: PgPool): Driver<PostgresTx> {
  const driver = drivers.get(pool) ?? new PgDriver(pool);
  drivers.set(pool, driver);
  return driver;
}

class PgDriver implements Driver<PostgresTx> {
  readonly pool: SharedPool;
  readonly takesBinary = true;
  private readonly prepared = new PreparedStatements();
  private abandonedConnects = 0;
  private watchdog: NodeJS.Timeout | undefined;

  constructor(private readonly lent: PgPool) {
    outliveConnections(lent);
    this.pool = sharedPool(lent, lent.options?.max);
  }

  async connect(deadline: Deadline, onLost: (error: unknown) => void): Promise<Session<PostgresTx>> {
    const connecting = this.lent.connect();
    try {
      return openSession(await deadline.race(connecting), this.prepared, onLost);
    } catch (error) {
      if (error === deadline.reason) this.abandon(connecting);
      throw error;
    }
  }

  private abandon(connecting: Promise<PgClient>): void {
    if (this.abandonedConnects++ === 0) this.watchHandshakes();
    connecting
      .then((client) => client.release(false))
      .catch(ignore)
      .finally(() => --this.abandonedConnects === 0 && clearInterval(this.watchdog));
  }

  /**
   * A database that accepts connections and stays silent would fill the pool for good: `pg` has no connect timeout by
   * default and no public way to cancel. So while nobody waits for a connect any more, stuck handshakes are ended.
   */
  private watchHandshakes(): void {
    type Opening = PgClient & { readonly _connecting?: boolean };
    const handshakes = (): PgClient[] =>
      (this.lent as { _clients?: Opening[] })._clients?.filter((client) => client._connecting) ?? [];
    let seen = handshakes();
    this.watchdog = setInterval(() => {
      const current = handshakes();
      for (const client of current) {
        if (seen.includes(client)) client.connection?.stream.destroy(new Error('The database did not answer'));
      }
      seen = current;
    }, CONNECT_GRACE_MS).unref();
  }
}
