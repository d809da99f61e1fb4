import { ExactNumber } from '../../json/exact-number.js';
import type { Driver, QueryConfig, QueryResult, Reply, Session } from './driver.js';
import { type PostgresTx, type Queryable, runGuarded } from './guarded-tx.js';
import { sharedPool } from './pools.js';

/** What the store needs of a PGlite instance. */
export interface PgliteDatabase {
  readonly parsers: object;
  transaction(callback: (tx: unknown) => Promise<void>): Promise<unknown>;
}

type Converters = Record<string, (value: never) => unknown>;

interface PgliteResult extends Partial<QueryResult<unknown>> {
  rows: unknown[];
  affectedRows?: number;
}

interface PgliteTx {
  query(text: string, values: unknown[], options: object): Promise<PgliteResult>;
  exec(text: string, options?: object): Promise<PgliteResult[]>;
}

const utf8 = new TextDecoder();

export function pgliteDriver(db: PgliteDatabase): Driver<PostgresTx> {
  return {
    pool: sharedPool(db, 1),
    connect: (deadline) =>
      new Promise((resolve, reject) => {
        deadline.onAbort(reject);
        // PGlite has one session. Its own transaction is ended at once, and serves only as the lock on that session.
        db.transaction(async (handle) => {
          const tx = handle as PgliteTx;
          await tx.exec('COMMIT');
          if (deadline.reason) return;
          await new Promise<void>((done) => resolve(openSession(db, tx, done)));
          await tx.exec('ROLLBACK');
        }).catch(reject);
      }),
  };
}

function openSession(db: PgliteDatabase, tx: PgliteTx, done: () => void): Session<PostgresTx> {
  const forEveryType = (parserOf: (oid: number) => Converters[string]): Converters =>
    Object.fromEntries(Object.keys(db.parsers).map((oid) => [oid, parserOf(Number(oid))]));
  const unparsed = forEveryType(() => (text) => text);
  const unserialized = forEveryType(() => (value) => value);
  let isOpen = true;

  const queryable: Queryable = {
    async batch(statements) {
      const replies: Reply[] = [];
      for (const { text, values = [] } of statements) {
        if (!isOpen) throw new Error('The session was closed');
        const texts = values.map((value) => (value instanceof Uint8Array ? utf8.decode(value) : value));
        const result = await tx.query(text, texts, { rowMode: 'array', parsers: unparsed, serializers: unserialized });
        replies.push({ command: result.command ?? '', rows: result.rows as Reply['rows'] });
      }
      return replies;
    },

    async query(config, givenValues) {
      const {
        text,
        values: ownValues,
        rowMode,
        types,
      }: QueryConfig = typeof config === 'string' ? { text: config } : config;
      const values = (givenValues ?? ownValues ?? []).map(toPgliteValue);
      const custom = types as { getTypeParser?(oid: number, format: string): Converters[string] } | undefined;
      const getParser = custom?.getTypeParser?.bind(custom);
      const options = {
        rowMode,
        parsers: getParser && forEveryType((oid) => getParser(oid, 'text')),
        serializers: asText,
      };
      const results = values.length > 0 ? [await tx.query(text, values, options)] : await tx.exec(text, options);
      const counted = results.map((result) => ({ rowCount: result.affectedRows || result.rows.length, ...result }));
      return counted.length === 1 ? counted[0] : counted;
    },
  };

  return {
    batch: queryable.batch,
    run: (work, deadline) => runGuarded(queryable, work, deadline),
    release() {
      isOpen = false;
      done();
    },
  };
}

const TEXT_OID = 25;

/** As with `pg`, bytes given for a text parameter are that text. */
const asText = { [TEXT_OID]: (value: unknown): string => toText(value) };

function toText(value: unknown): string {
  if (value instanceof Uint8Array) return utf8.decode(value);
  if (value instanceof Date) return value.toISOString();
  return typeof value === 'object' ? JSON.stringify(value) : String(value);
}

function toPgliteValue(value: unknown): unknown {
  if (Array.isArray(value)) return value.map(toPgliteValue);
  return value instanceof ExactNumber ? value.literal : value;
}
