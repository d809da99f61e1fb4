// Sends several of the store's statements on a `pg` client in one round trip. They go under one Sync, so the first
// failure skips the rest. `pg` has no call for that, but it takes a custom query that writes its own messages, as it
// does from pg-cursor.
import { EventEmitter } from 'node:events';
import { TransientError } from '../../internal/transient-error.js';
import type { Reply, Statement, TextRow } from './driver.js';
import type { PgClient } from './pg-client.js';
import { type Execution, type PgStream, writeRoundTrip } from './pg-messages.js';
import { PreparedStatements, unprepared } from './pg-prepared.js';

type Callback = (error: Error | null, replies: Reply[]) => void;
type QueryClass = new (text: string) => object;
type BatchClass = ReturnType<typeof defineBatch>;

const NO_SUCH_STATEMENT = '26000';
const IDLE = 'I';

// These two caches are WeakMaps because their keys belong to `pg`, which decides how long they live.
const batchClasses = new WeakMap<QueryClass, BatchClass>();
/** The value is `undefined` for a connection through a pooler. */
const preparedByConnection = new WeakMap<object, PreparedStatements | undefined>();

export function sendBatch(client: PgClient, statements: readonly Statement[]): Promise<Reply[]> {
  const { connection, processID } = client;
  if (!connection?.on || !processID) return submit(client, statements, undefined);
  if (preparedByConnection.has(connection)) return submit(client, statements, preparedByConnection.get(connection));

  // This is the connection's first batch. A pooler shows itself by a made-up process id.
  return submit(client, [{ text: 'SELECT pg_backend_pid()' }], undefined).then(([backend]) => {
    const isDirect = backend?.rows[0]?.[0] === String(processID);
    preparedByConnection.set(connection, isDirect ? new PreparedStatements(client) : undefined);
    return sendBatch(client, statements);
  });
}

/**
 * On an idle connection, PostgreSQL runs all that comes before a Sync as one transaction. Through a pooler we do not rely on
 * that, since it may send a SELECT that has no BEGIN before it to a replica.
 */
export function isBatchAtomic(client: PgClient): boolean {
  const isDirect = !!client.connection && !!preparedByConnection.get(client.connection);
  return isDirect && !!client.readyForQuery && client.getTransactionStatus?.() === IDLE;
}

function submit(
  client: PgClient,
  statements: readonly Statement[],
  prepared: PreparedStatements | undefined,
): Promise<Reply[]> {
  const Query = (client.constructor as { Query?: QueryClass }).Query ?? (EventEmitter as unknown as QueryClass);
  if (!batchClasses.has(Query)) batchClasses.set(Query, defineBatch(Query));
  const Batch = batchClasses.get(Query) as BatchClass;
  return new Promise((resolve, reject) => {
    client.query(new Batch(statements, prepared, (error, replies) => (error ? reject(error) : resolve(replies))));
  });
}

/**
 * The custom query must be an instance of the host's own `Query`, since a pool in pipeline mode takes nothing else. It needs
 * nothing that the constructor of `Query` makes, so it inherits without calling that.
 */
function defineBatch(Query: QueryClass) {
  class Batch {
    private executions: Execution[] = [];
    private readonly replies: Reply[] = [];
    private rowsOfNextReply: TextRow[] = [];

    constructor(
      private readonly statements: readonly Statement[],
      private readonly prepared: PreparedStatements | undefined,
      // `pg` and tracing libraries wrap this member.
      public callback: Callback,
    ) {}

    // Tracing libraries show `text` and `name`, which are never sent. Both are made only when read, and what a library
    // assigns to them is ignored.
    get text(): string {
      return this.statements.map(({ text }) => text).join(';\n');
    }
    set text(_) {}

    /** Having a name also keeps a library that adds comments to SQL from replacing this object with a copy. */
    get name(): string {
      return `etl-contract ${this.statements.map(summarize).join(' ')}`;
    }
    set name(_) {}

    submit({ stream }: { readonly stream: PgStream }): void {
      // `pg` fails the query when it notices that the socket has closed.
      if (!stream.writable) return;
      try {
        this.executions = this.statements.map((statement) => this.prepared?.plan(statement) ?? unprepared(statement));
        writeRoundTrip(stream, this.executions);
      } catch (error) {
        // `pg` would otherwise wait for ever for an answer.
        stream.destroy(error);
      }
    }

    handleDataRow({ fields }: { fields: TextRow }): void {
      this.rowsOfNextReply.push(fields);
    }

    handleCommandComplete({ text }: { text: string }): void {
      this.prepared?.remember(this.executions[this.replies.length] as Execution);
      this.replies.push({ command: text, rows: this.rowsOfNextReply });
      this.rowsOfNextReply = [];
    }

    handleError(error: Error & { code?: string }): void {
      // A DEALLOCATE inside a function has no command tag, so it shows only here.
      const isDropped = error.code === NO_SUCH_STATEMENT;
      if (isDropped) this.prepared?.forgetAll();
      this.callback(isDropped ? new TransientError('A prepared statement was dropped', { cause: error }) : error, []);
    }

    handleReadyForQuery(): void {
      this.callback(null, this.replies);
    }
  }
  Object.setPrototypeOf(Batch.prototype, Query.prototype);
  return Batch;
}

/** Gives the first function of a schema that a SELECT calls, or else the statement's first word. */
function summarize({ text }: Statement): string {
  return /^SELECT[^"]*".+?"\.(\w+)\(/.exec(text)?.[1] ?? /\w+/.exec(text)?.[0] ?? '';
}
