import { processWide } from '../../internal/process-wide.js';
import type { SharedPool } from './driver.js';
import type { PgClient, PgListener } from './pg-session.js';

/** That of `pg`, which every ORM here takes over. */
const DEFAULT_SIZE = 10;

const pools = processWide('shared-pools', () => new WeakMap<object, SharedPool>());

/** One object for each owner of connections, however many stores of whatever kind draw on it. */
export function sharedPool(owner: object, size: number = DEFAULT_SIZE): SharedPool {
  const pool = pools.get(owner) ?? { size };
  pools.set(owner, pool);
  return pool;
}

const ignore = (): void => {};
const listenedTo = new WeakSet<object>();

/** The members of a `pg` pool that keep count of its connections. A wrapper around a pool has none of them. */
interface PoolInternals {
  readonly _clients?: readonly PgClient[];
  _remove?(client: PgClient): void;
  _pulseQueue?(): void;
}

/** Keeps a connection of `pg` that dies from ending the process, as it would without a listener, or from blocking the pool. */
export function outliveConnections(pool: { on?(event: 'error' | 'acquire', listener: PgListener): unknown }): void {
  if (listenedTo.has(pool)) return;
  listenedTo.add(pool);
  pool.on?.('error', ignore);
  // The pool takes its own listener off at checkout, and an error can come before the awaiting code adds one.
  pool.on?.('acquire', (client: PgClient) => {
    if (listenedTo.has(client)) return;
    listenedTo.add(client);
    client.on('error', ignore);
    client.on('end', () => freePlaceOf(client, pool as PoolInternals));
  });
}

/**
 * Drizzle never releases a connection that dies in its BEGIN, nor Prisma 6 one that dies in a transaction, so the pool
 * would fill up with dead ones. This does not call `release`, since that would throw when the holder calls it after all.
 */
function freePlaceOf(client: PgClient, pool: PoolInternals): void {
  if (!pool._clients?.includes(client)) return;
  pool._remove?.(client);
  pool._pulseQueue?.();
}
