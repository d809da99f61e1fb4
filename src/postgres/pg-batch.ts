import type { Reply, Statement, TextRow } from './driver.js';

/** The part of a `pg` connection that a custom query writes to, as pg-cursor and pg-copy-streams do. */
interface Wire {
  readonly stream: { cork?(): void; uncork?(): void; destroy(error: unknown): void };
  parse(message: { text: string }): void;
  bind(message: { values: unknown[] }): void;
  execute(message: object): void;
  flush(): void;
  sync(): void;
}

type Callback = (error: Error | null, replies: Reply[]) => void;

export type QueryClass = new (text: string) => object;
type BatchClass = new (statements: readonly Statement[], callback: Callback) => object;

const classes = new WeakMap<QueryClass, BatchClass>();

/**
 * A `pg` query that sends several statements under one Sync, so that they take one round trip and the first failure
 * skips the rest. It extends the host's own `Query`, since a pool in pipeline mode takes nothing else.
 */
export function batchClassFor(Query: QueryClass): BatchClass {
  const known = classes.get(Query);
  if (known) return known;

  class Batch extends Query {
    private readonly replies: Reply[] = [];
    private received: TextRow[] = [];

    constructor(
      private readonly statements: readonly Statement[],
      // `pg` and tracing libraries wrap this member.
      public callback: Callback,
    ) {
      super('etl-contract batch');
    }

    submit(wire: Wire): void {
      wire.stream.cork?.();
      try {
        for (const { text, values = [], onDone } of this.statements) {
          wire.parse({ text });
          wire.bind({ values: values.map(toWireValue) });
          wire.execute({});
          if (onDone) wire.flush();
        }
        wire.sync();
      } catch (error) {
        // Half a batch must never be followed by a Sync.
        wire.stream.destroy(error);
      }
      wire.stream.uncork?.();
    }

    handleDataRow({ fields }: { fields: TextRow }): void {
      this.received.push(fields);
    }

    handleCommandComplete({ text }: { text: string }): void {
      this.statements[this.replies.length]?.onDone?.();
      this.replies.push({ command: text, rows: this.received });
      this.received = [];
    }

    handleError(error: Error): void {
      this.callback(error, []);
    }

    handleReadyForQuery(): void {
      this.callback(null, this.replies);
    }
  }
  classes.set(Query, Batch);
  return Batch;
}

function toWireValue(value: unknown): unknown {
  return value instanceof Uint8Array ? Buffer.from(value.buffer, value.byteOffset, value.length) : value;
}
