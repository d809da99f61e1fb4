import type { Reply, Statement, TextRow } from './driver.js';
import type { Preparation } from './pg-prepared.js';

/** The part of a `pg` connection that a custom query writes to, as pg-cursor and pg-copy-streams do. */
interface Wire {
  readonly stream: { cork?(): void; uncork?(): void; destroy(error: unknown): void };
  close(message: { type: 'S'; name: string }): void;
  parse(message: { name: string; text: string }): void;
  bind(message: { statement: string; values: unknown[] }): void;
  execute(message: object): void;
  sync(): void;
}

/** After an error, `replies` has those of the statements before the one that failed. */
type Callback = (error: Error | null, replies: Reply[]) => void;

export type QueryClass = new (text: string) => object;
type BatchClass = new (
  statements: readonly Statement[],
  preparations: readonly Preparation[],
  callback: Callback,
) => object;

const classes = new WeakMap<QueryClass, BatchClass>();

/**
 * A `pg` query that sends several statements under one Sync, so that they take one round trip and the first failure
 * skips the rest. It extends the host's own `Query`, since a pool in pipeline mode takes nothing else.
 */
export function batchClassFor(Query: QueryClass): BatchClass {
  const known = classes.get(Query);
  if (known) return known;

  class Batch extends Query {
    /** For tracing. It also keeps a library that adds comments to SQL from replacing this object with a copy. */
    readonly name: string;
    private readonly replies: Reply[] = [];
    private received: TextRow[] = [];

    constructor(
      private readonly statements: readonly Statement[],
      private readonly preparations: readonly Preparation[],
      // `pg` and tracing libraries wrap this member.
      public callback: Callback,
    ) {
      // Never sent. Tracing libraries show it, and the values are not in it.
      super(statements.reduce((all, { text }) => (all ? `${all};\n${text}` : text), ''));
      this.name = `etl-contract ${statements.map(summarize).join(' ')}`;
    }

    submit(wire: Wire): void {
      wire.stream.cork?.();
      try {
        for (const [at, { text, values = [] }] of this.statements.entries()) {
          const { name, needsParse } = this.preparations[at] as Preparation;
          // It may exist already, if it was parsed for a run that then failed.
          if (name && needsParse) wire.close({ type: 'S', name });
          if (needsParse) wire.parse({ name, text });
          wire.bind({ statement: name, values: values.map(toWireValue) });
          wire.execute({});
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
      this.replies.push({ command: text, rows: this.received });
      this.received = [];
    }

    handleError(error: Error): void {
      this.callback(error, this.replies);
    }

    handleReadyForQuery(): void {
      this.callback(null, this.replies);
    }
  }
  classes.set(Query, Batch);
  return Batch;
}

/** The function of a schema that a SELECT calls first, or else the command. */
function summarize({ text }: Statement): string {
  return /^SELECT[^"]*".+?"\.(\w+)\(/.exec(text)?.[1] ?? /\w+/.exec(text)?.[0] ?? '';
}

function toWireValue(value: unknown): unknown {
  return value instanceof Uint8Array ? Buffer.from(value.buffer, value.byteOffset, value.length) : value;
}
