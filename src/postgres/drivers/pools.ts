import { processWide } from '../../internal/process-wide.js';
import type { PgClient, PgListener } from './pg-session.js';

/** What a store shows of its connections. */
export interface SharedPool {
  /** How many there can be at once. */
  readonly size: number;
}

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

/** Without a listener, a connection of `pg` that dies takes the process with it. The pool replaces it by itself. */
export function outliveConnections(pool: { on?(event: 'error' | 'acquire', listener: PgListener): unknown }): void {
  if (listenedTo.has(pool)) return;
  listenedTo.add(pool);
  pool.on?.('error', ignore);
  // The pool takes its own listener off at checkout, and an error can come before the awaiting code adds one.
  pool.on?.('acquire', (client: PgClient) => {
    if (!listenedTo.has(client)) client.on('error', ignore);
    listenedTo.add(client);
  });
}
