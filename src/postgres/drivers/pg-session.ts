import type { Reply, Session, Statement } from './driver.js';
import { batchClassFor, type QueryClass } from './pg-batch.js';
import type { PreparedStatements } from './pg-prepared.js';

interface Notice {
  readonly routine?: string;
}

export interface PgClient {
  readonly constructor: { readonly Query: QueryClass };
  readonly connection: { readonly stream: { destroy(error?: Error): void } };
  readonly processID: number;
  readonly _connecting?: boolean;
  query(config: unknown, values?: unknown): unknown;
  release(discard: boolean): void;
  on(event: 'error' | 'notice', listener: (event: Error & Notice) => void): unknown;
  off(event: 'error' | 'notice', listener: (event: Error & Notice) => void): unknown;
}

export function openSession(client: PgClient, prepared: PreparedStatements, onLost: (error: unknown) => void): Session {
  // Cancelled while it waits for a standby, a COMMIT reports success and only warns that it may not be replicated.
  const onNotice = (notice: Notice): void => {
    if (notice.routine === 'SyncRepWaitForLSN') onLost(new Error('The wait for a standby was cancelled'));
  };
  client.on('error', onLost);
  client.on('notice', onNotice);

  function send(statements: readonly Statement[]): Promise<Reply[]> {
    return new Promise((resolve, reject) => {
      const Batch = batchClassFor(client.constructor.Query);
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

  return {
    batch(statements) {
      const run = first ?? send;
      first = undefined;
      return run(statements);
    },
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
