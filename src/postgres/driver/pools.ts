// What holds for a host's pool as a whole. A host creates each store by itself and gives it only the pool, so stores can
// find what they share only by looking that pool up. That is why this file has weak collections.
import { processWide } from '../../internal/process-wide.js';
import type { SharedPool } from './driver.js';
import type { PgClient, PgPool, PgPoolInternals } from './pg-client.js';

/** This is the default of `pg`, and every ORM here takes it over. */
const DEFAULT_SIZE = 10;

const sharedPools = processWide('shared-pools', () => new WeakMap<object, SharedPool>());

/** Gives the same object to every store that takes its connections from `source`, so that they share them fairly. */
export function sharedPool(source: object, size: number = DEFAULT_SIZE): SharedPool {
  const pool = sharedPools.get(source) ?? { size };
  sharedPools.set(source, pool);
  return pool;
}

const ignore = (): void => {};
const listenedTo = new WeakSet<PgPool | PgClient>();

/** Keeps a connection that dies from ending the process, as an error without a listener would, or from blocking the pool. */
export function surviveDeadConnections(pool: PgPool): void {
  if (listenedTo.has(pool)) return;
  listenedTo.add(pool);
  pool.on?.('error', ignore);
  // The pool takes its own listener off at checkout, and an error can come before the awaiting code adds one.
  pool.on?.('acquire', (client: PgClient) => {
    if (listenedTo.has(client)) return;
    listenedTo.add(client);
    client.on('error', ignore);
    client.on('end', () => removeFromPool(client, pool as PgPoolInternals));
  });
}

/**
 * Drizzle never releases a connection that dies in its BEGIN, nor Prisma 6 one that dies in a transaction, so the pool
 * would fill up with dead ones. This does not call `release`, since a second call of that by the ORM would throw.
 */
function removeFromPool(client: PgClient, pool: PgPoolInternals): void {
  if (!pool._clients?.includes(client)) return;
  pool._remove?.(client);
  pool._pulseQueue?.();
}
