// The driver of `postgresStore`. A session is one client of the host's pool.
import type { Deadline } from '../../internal/deadline.js';
import { UsageError } from '../../internal/usage-error.js';
import type { RunStatements } from '../../store/tx-lookup.js';
import type { Driver, Session, SharedPool } from './driver.js';
import { isBatchAtomic, sendBatch } from './pg-batch.js';
import type { PgClient, PgPool, PgPoolInternals } from './pg-client.js';
import { sharedPool, surviveDeadConnections } from './pools.js';
import { type PostgresTx, runOnPostgresTx } from './postgres-tx.js';

const NEEDED_METHODS = ['query', 'release', 'on', 'off'] as const;
const HANDSHAKE_GRACE_MS = 1_000;

const ignore = (): void => {};

export class PgDriver implements Driver<PostgresTx> {
  readonly pool: SharedPool;
  readonly takesBinary = true;
  /** How many calls of the pool's `connect` are still under way although their deadline has ended. */
  private abandonedConnects = 0;
  private watchdog: NodeJS.Timeout | undefined;

  constructor(private readonly pgPool: PgPool) {
    surviveDeadConnections(pgPool);
    this.pool = sharedPool(pgPool, pgPool.options?.max);
  }

  async connect(deadline: Deadline, onLost: (error: unknown) => void): Promise<Session<PostgresTx>> {
    const connecting = this.pgPool.connect();
    try {
      return openSession(await deadline.race(connecting), onLost);
    } catch (error) {
      if (error === deadline.reason) this.abandon(connecting);
      throw error;
    }
  }

  private abandon(connecting: Promise<PgClient>): void {
    if (this.abandonedConnects++ === 0) this.endStuckHandshakes();
    connecting
      .then((client) => client.release(false))
      .catch(ignore)
      .finally(() => --this.abandonedConnects === 0 && clearInterval(this.watchdog));
  }

  /**
   * A database that accepts connections and then stays silent would fill the pool for good, since `pg` has no connect
   * timeout by default and no public way to cancel. So while a connect is abandoned, a handshake that has lasted from one
   * tick of the watchdog to the next is ended.
   */
  private endStuckHandshakes(): void {
    const handshakes = (): PgClient[] =>
      (this.pgPool as PgPoolInternals)._clients?.filter((client) => client._connecting) ?? [];
    let seen = handshakes();
    this.watchdog = setInterval(() => {
      const current = handshakes();
      for (const client of current) {
        if (seen.includes(client)) client.connection?.stream.destroy(new Error('The database did not answer'));
      }
      seen = current;
    }, HANDSHAKE_GRACE_MS).unref();
  }
}

function openSession(client: PgClient, onLost: (error: unknown) => void): Session<PostgresTx> {
  const missing = NEEDED_METHODS.find((name) => typeof client?.[name] !== 'function');
  if (missing) {
    client?.release?.();
    throw new UsageError(`postgresStore: connect() must give a client of pg, but this one has no ${missing}() method`);
  }

  // A COMMIT that is cancelled while it waits for a standby reports success, and only warns that it may not be replicated.
  const onNotice = (notice: { readonly routine?: string }): void => {
    if (notice.routine === 'SyncRepWaitForLSN') onLost(new Error('The wait for a standby was cancelled'));
  };
  client.on('error', onLost);
  client.on('notice', onNotice);

  const send: RunStatements = (statements) => sendBatch(client, statements);
  return {
    batch: send,
    isBatchAtomic: () => isBatchAtomic(client),
    run: (work, deadline) => runOnPostgresTx({ client, send, takesBinary: true }, work, deadline),
    release(discard) {
      client.off('notice', onNotice);
      // A connection that is being closed may still emit an error, so it keeps its listener.
      if (!discard) client.off('error', onLost);
      client.release(discard);
      // `pg` would end the connection politely, and wait for a server that may never answer.
      if (discard) client.connection?.stream.destroy();
    },
  };
}
