// The `tx` of `postgresStore` and `pgliteStore`. It stands in for a `pg` client, so a transaction helper may be used on it:
// the helper's BEGIN and COMMIT never reach the server, and its writes join the open transaction.
import type { Deadline } from '../../internal/deadline.js';
import { UsageError } from '../../internal/usage-error.js';
import type { Work } from '../../store/key-store.js';
import type { RunStatements } from '../../store/tx-lookup.js';
import { type Control, controlIn } from './control-statements.js';
import { Guard, STILL_IN_USE } from './guard.js';

/** This describes a query as `pg` takes it. */
export interface QueryConfig {
  readonly text: string;
  readonly values?: readonly unknown[];
  readonly name?: string;
  readonly rowMode?: 'array';
  readonly types?: unknown;
}

/** This is the result of a query as `pg` gives it. */
export interface QueryResult<Row> {
  rows: Row[];
  rowCount: number | null;
  command: string;
  fields: { name: string; dataTypeID: number }[];
}

/** This is the open transaction that your target gets. What you write through it commits together with the key. */
export interface PostgresTx {
  /** Runs a query in the transaction. It takes the same arguments as `query` of a `pg` client. */
  // biome-ignore lint/suspicious/noExplicitAny: as in pg, rows are untyped until the host names a type
  query<Row = any>(query: string | QueryConfig, values?: readonly unknown[]): Promise<QueryResult<Row>>;
  /** Runs a cursor or a stream in the transaction, and gives it back. */
  query<Stream extends { submit(connection: never): void }>(stream: Stream): Stream;
}

/** A connection that takes the queries of `pg`. It gives a promise, or for a cursor or a stream that object itself. */
export interface Queryable {
  query(config: string | QueryConfig, values?: unknown): unknown;
}

type Callback = (error: unknown, result?: unknown) => void;

const LARGE_VALUE_LENGTH = 4096;

const NO_ROLLBACK = 'The target sent ROLLBACK through tx, which fails the whole batch. Use a savepoint to undo a part.';
const FORBIDDEN =
  'tx is already in a READ COMMITTED transaction. It takes BEGIN and COMMIT only as queries of their own, ' +
  'and no other isolation level or two-phase commit.';

/** Calls a target with a `PostgresTx`, and resolves only if all that it wrote is ready to commit. */
export async function runOnPostgresTx(
  connection: { readonly client: Queryable; readonly send: RunStatements; readonly takesBinary: boolean },
  work: Work<PostgresTx>,
  deadline: Deadline,
): Promise<string | undefined> {
  const { client, send, takesBinary } = connection;
  const guard = new Guard();
  let openBegins = 0;

  async function skip(control: Control): Promise<unknown> {
    if (control === 'rollback') {
      // This resolves even on a failed transaction, so that a helper goes on to throw the error that made it roll back.
      guard.refuse(NO_ROLLBACK);
      return resultOfSkipped(control);
    }
    guard.check();
    if (control === 'forbidden') throw guard.refuse(FORBIDDEN);
    openBegins = Math.max(0, openBegins + (control === 'begin' ? 1 : -1));
    return resultOfSkipped(control);
  }

  // Queries run one after another, as on a `pg` client, and each is checked just before it is sent.
  const query = guardedQuery(client, guard, (sql, forward) => {
    const control = controlIn(sql);
    return guard.passAlone(() =>
      control && control !== 'rollback_to' ? skip(control) : guard.watch(control, forward),
    );
  });
  const tx = new Tx(query as PostgresTx['query']);
  const result = guard.conclude(await guard.call(work, { tx, send, takesBinary }, deadline));
  if (openBegins > 0) throw new UsageError(STILL_IN_USE);
  return result;
}

/** Makes a `query` method that takes every form of `pg`'s own. `execute` decides whether a query goes on to the client. */
export function guardedQuery(
  client: Queryable,
  guard: Guard,
  execute: (sql: string, forward: () => Promise<unknown>) => Promise<unknown>,
): (config: string | QueryConfig, ...rest: unknown[]) => unknown {
  return (config, ...rest) => {
    const sql = typeof config === 'string' ? config : (config?.text ?? '');
    const callback = rest.find((argument) => typeof argument === 'function') as Callback | undefined;
    if (typeof config === 'object' && config && 'submit' in config) {
      guard.admit(sql);
      return client.query(config, callback);
    }
    const result = execute(sql, () => sendQuery(client, config, rest.find(Array.isArray)));
    if (!callback) return result;
    return void result.then((value) => callback(null, value), callback).catch((error) => guard.fail(error));
  };
}

/**
 * `pg` holds on to a query's array of values until V8's next full garbage collection. With a value such as the batch's `json`
 * in it, a busy server would need several of those a second. So `pg` then gets a copy of the array, which is emptied afterwards.
 */
function sendQuery(client: Queryable, config: string | QueryConfig, values: unknown[] | undefined): Promise<unknown> {
  // With a callback in its config, `pg` gives no promise that would tell when the query has ended.
  if (!values?.some(isLarge) || Object(config).callback) return client.query(config, values) as Promise<unknown>;
  const lent = [...values];
  return Promise.resolve(client.query(config, lent)).finally(() => lent.splice(0));
}

const isLarge = (value: unknown): boolean =>
  (typeof value === 'string' || value instanceof Uint8Array) && value.length >= LARGE_VALUE_LENGTH;

/** Stands in for the result of a BEGIN, COMMIT or ROLLBACK that was not sent as it came. */
export function resultOfSkipped(command: string): QueryResult<never> {
  return { command: command.toUpperCase(), rows: [], rowCount: null, fields: [] };
}

class Tx implements PostgresTx {
  constructor(readonly query: PostgresTx['query']) {}

  /** `pg`, Knex and postgres.js read this from what they take for settings, just before they open a pool of their own. */
  get password(): never {
    throw new UsageError(
      'tx is an open transaction, not connection settings. An ORM made from it would write through a connection of ' +
        'its own, apart from the idempotency key. Use the store for your ORM: prismaStore, drizzleStore, ' +
        'kyselyStore, knexStore, typeormStore or postgresJsStore (docs/orms.md).',
    );
  }
}
