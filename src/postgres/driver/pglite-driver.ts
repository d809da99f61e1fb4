// The driver of `pgliteStore`. PGlite has one connection, so sessions wait for one another.
import { ExactNumber } from '../../json/exact-number.js';
import type { RunStatements } from '../../store/tx-lookup.js';
import type { Driver, Reply, Session } from './driver.js';
import { sharedPool } from './pools.js';
import { type PostgresTx, type Queryable, type QueryConfig, type QueryResult, runOnPostgresTx } from './postgres-tx.js';

/** This is what the store needs of a PGlite instance. */
export interface PgliteDatabase {
  readonly parsers: object;
  transaction(callback: (tx: unknown) => Promise<void>): Promise<unknown>;
}

/** PGlite's parsers and serializers, by the OID of their type. */
type Converters = Record<string, (value: never) => unknown>;

interface PgliteResult extends Partial<QueryResult<unknown>> {
  rows: unknown[];
  affectedRows?: number;
}

/** What the callback of PGlite's `transaction` gets. */
export interface PgliteTx {
  query(text: string, values: unknown[], options: object): Promise<PgliteResult>;
  exec(text: string, options?: object): Promise<PgliteResult[]>;
}

const TEXT_OID = 25;
const utf8 = new TextDecoder('utf-8', { ignoreBOM: true });

export function pgliteDriver(db: PgliteDatabase): Driver<PostgresTx> {
  return {
    pool: sharedPool(db, 1),
    connect: (deadline) =>
      new Promise((resolve, reject) => {
        deadline.onAbort(reject);
        // PGlite's own transaction is ended at once. Its callback serves only as the lock on the one connection.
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
  let isOpen = true;
  const send = sendOnPglite(db, {
    query: (...args) => (isOpen ? tx.query(...args) : Promise.reject(new Error('The session was closed'))),
  });
  return {
    batch: send,
    run: (work, deadline) => runOnPostgresTx({ client: asPgClient(db, tx), send, takesBinary: false }, work, deadline),
    release() {
      isOpen = false;
      done();
    },
  };
}

/** Sends the store's own statements, whose parameters and results are text that PGlite must not convert. */
export function sendOnPglite(db: PgliteDatabase, tx: Pick<PgliteTx, 'query'>): RunStatements {
  const unchanged = forEveryType(db, () => (value) => value);
  const options = { rowMode: 'array', parsers: unchanged, serializers: unchanged };
  return async (statements) => {
    const replies: Reply[] = [];
    for (const { text, values = [] } of statements) {
      const texts = values.map((value) => (value instanceof Uint8Array ? utf8.decode(value) : value));
      const { command = '', rows } = await tx.query(text, texts, options);
      replies.push({ command, rows: rows as Reply['rows'] });
    }
    return replies;
  };
}

function asPgClient(db: PgliteDatabase, tx: PgliteTx): Queryable {
  return {
    async query(given, givenValues) {
      const config: QueryConfig = typeof given === 'string' ? { text: given } : given;
      const values = ((givenValues ?? config.values ?? []) as unknown[]).map(toPgliteValue);
      const types = config.types as { getTypeParser?(oid: number, format: string): Converters[string] } | undefined;
      const getParser = types?.getTypeParser?.bind(types);
      const options = {
        rowMode: config.rowMode,
        parsers: getParser && forEveryType(db, (oid) => getParser(oid, 'text')),
        serializers: { [TEXT_OID]: toText },
      };
      const results =
        values.length > 0 ? [await tx.query(config.text, values, options)] : await tx.exec(config.text, options);
      const counted = results.map((result) => ({ rowCount: result.affectedRows || result.rows.length, ...result }));
      return counted.length === 1 ? counted[0] : counted;
    },
  };
}

function forEveryType(db: PgliteDatabase, converterOf: (oid: number) => Converters[string]): Converters {
  return Object.fromEntries(Object.keys(db.parsers).map((oid) => [oid, converterOf(Number(oid))]));
}

/** Converts a value for a text parameter as `pg` does. */
function toText(value: unknown): string {
  if (value instanceof Uint8Array) return utf8.decode(value);
  if (value instanceof Date) return value.toISOString();
  return typeof value === 'object' ? JSON.stringify(value) : String(value);
}

/** PGlite does not know an `ExactNumber`, so it gets the digits. */
export function toPgliteValue(value: unknown): unknown {
  if (Array.isArray(value)) return value.map(toPgliteValue);
  return value instanceof ExactNumber ? value.literal : value;
}
