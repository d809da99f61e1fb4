import { EventEmitter } from 'node:events';
import { UsageError } from '../../internal/usage-error.js';
import type { Reply, Session, Statement } from './driver.js';
import { type PostgresTx, type Queryable, runGuarded } from './guarded-tx.js';
import { batchClassFor, type QueryClass } from './pg-batch.js';
import type { PreparedStatements } from './pg-prepared.js';

interface Notice {
  readonly routine?: string;
}

// biome-ignore lint/suspicious/noExplicitAny: as in the types of EventEmitter
export type PgListener = (...facts: any[]) => void;

/** What the store needs of a client from a `pg` pool, or of a wrapper around one. */
export interface PgClient {
  /** Must pass its arguments on to `pg` as they are, also an object with a `submit` method. */
  // biome-ignore lint/suspicious/noExplicitAny: pg has many overloads, and each must fit
  query(config: any, values?: any): unknown;
  /** With `true`, the connection must be closed. */
  release(discard?: boolean): void;
  on(event: 'error' | 'notice' | 'end', listener: PgListener): unknown;
  off(event: 'error' | 'notice', listener: PgListener): unknown;
  /** With it, statements are prepared where no pooler is in between. */
  readonly processID?: number | null;
  /** With it, a connection to a database that has gone silent is closed at once. */
  readonly connection?: { readonly stream: { destroy(error?: Error): unknown } };
}

const NEEDED = ['query', 'release', 'on', 'off'] as const;

export function openSession(
  client: PgClient,
  prepared: PreparedStatements,
  onLost: (error: unknown) => void,
): Session<PostgresTx> {
  const missing = NEEDED.find((name) => typeof client?.[name] !== 'function');
  if (missing) {
    client?.release?.();
    throw new UsageError(`postgresStore: connect() must give a client of pg, but this one has no ${missing}() method`);
  }

  // Cancelled while it waits for a standby, a COMMIT reports success and only warns that it may not be replicated.
  const onNotice = (notice: Notice): void => {
    if (notice.routine === 'SyncRepWaitForLSN') onLost(new Error('The wait for a standby was cancelled'));
  };
  client.on('error', onLost);
  client.on('notice', onNotice);

  function send(statements: readonly Statement[]): Promise<Reply[]> {
    return new Promise((resolve, reject) => {
      const Batch = batchClassFor(
        (client.constructor as { Query?: QueryClass }).Query ?? (EventEmitter as unknown as QueryClass),
      );
      const preparations = statements.map((statement) => prepared.plan(client, statement));
      const settle = (error: Error | null, replies: Reply[] = []): void => {
        for (const preparation of preparations.slice(0, replies.length)) prepared.succeeded(client, preparation);
        if (error) reject(prepared.failed(error));
        else resolve(replies);
      };
      client.query(new Batch(statements, preparations, settle));
    });
  }

  /** A pooler makes up the process id that it gives its clients. */
  async function checkThenSend(statements: readonly Statement[]): Promise<Reply[]> {
    const [backend] = await send([{ text: 'SELECT pg_backend_pid()' }]);
    prepared.register(client, backend?.rows[0]?.[0] === String(client.processID));
    return send(statements);
  }

  // Only outside a transaction, where the check can neither fail for an earlier error nor be part of a commit.
  let first: typeof send | undefined = prepared.needsCheck(client) ? checkThenSend : undefined;

  const queryable: Queryable = {
    takesBinary: true,
    batch(statements) {
      const run = first ?? send;
      first = undefined;
      return run(statements);
    },
    query: (config, values) => client.query(config, values),
  };

  return {
    batch: queryable.batch,
    run: (work, deadline) => runGuarded(queryable, work, deadline),
    release(discard) {
      client.off('notice', onNotice);
      // A connection that is being closed may still fail, so it keeps its listener.
      if (!discard) client.off('error', onLost);
      client.release(discard);
      // A polite goodbye would wait for a peer that may never answer.
      if (discard) client.connection?.stream.destroy();
    },
  };
}
