// Prisma hides its connection, so the store puts the guard into a client extension, through which every query goes.
import type { Guard } from '../postgres/driver/guard.js';
import type { PostgresStore } from '../postgres/store.js';
import { TargetFailureError } from '../store/errors.js';
import { oneByOne } from './core/one-by-one.js';
import { type CallbackArgument, type OrmStoreOptions, ormStore } from './core/store.js';
import type { Body } from './core/transaction.js';
import { tellingOrigin } from './prisma/error-origin.js';
import type { PrismaInternals } from './prisma/internals.js';
import { exactNumberFitter } from './prisma/numbers.js';

export type { OrmStoreOptions };

/** This is a `PrismaClient`, with or without extensions. */
export interface PrismaClientLike {
  $transaction(callback: never, options?: never): Promise<unknown>;
  readonly $extends: unknown;
}

/** This is the `tx` that your target gets. It is the same as what the callback of `$transaction` gets. */
export type PrismaTx<Client extends PrismaClientLike> = CallbackArgument<Parameters<Client['$transaction']>[0]>;

interface Operation {
  readonly model?: string;
  readonly args: unknown;
  query(args: unknown): Promise<unknown>;
  readonly __internalParams: { readonly transaction?: { readonly kind: 'itx' } | PlaceInBatch };
}

/** Where a query stands in the list that was given to `$transaction([...])`. */
interface PlaceInBatch {
  readonly kind: 'batch';
  readonly id: number;
  readonly index: number;
  /** The batch is sent once each of its queries has called `then` on this. */
  readonly lock: PromiseLike<unknown>;
}

interface RawQueries {
  $queryRawUnsafe(text: string, ...values: unknown[]): Promise<object[]>;
}

interface Extensible extends PrismaInternals {
  $extends(extension: { query: { $allOperations(operation: Operation): Promise<unknown> } }): {
    $transaction(callback: (tx: RawQueries) => Promise<void>, options: object): Promise<unknown>;
  };
}

/** This marks the store's own statements, which go through the same extension as the queries of the target. */
const OWN_MARK = '/* etl-contract */';

/** The store has its own deadline, and Prisma's limits of 2 and 5 seconds would come before it. */
const LONGEST_TIMER_MS = 2 ** 31 - 1;
const SETTINGS = { isolationLevel: 'ReadCommitted', maxWait: LONGEST_TIMER_MS, timeout: LONGEST_TIMER_MS };

/** The engines that have no connections of their own. */
const NEED_ADAPTER_OR_ACCELERATE = ['ClientEngine', 'DataProxyEngine'];

const PUT_SCHEMA_FIRST = `SELECT set_config('search_path',
  concat_ws(', ', quote_ident($1::text), nullif(current_setting('search_path'), '')), true)`;

const OWN_TRANSACTION =
  'An extension of the Prisma client put a query of tx into a $transaction of its own, as those for row-level security ' +
  'do. What it sets there does not hold in tx. Give prismaStore the client without that extension, and make the ' +
  'settings through tx in the option around (docs/targets.md).';

/** Creates the PostgreSQL store on your Prisma client. Your target's `tx` is then the client of an interactive transaction. */
export function prismaStore<Client extends PrismaClientLike>(
  prisma: Client,
  options: OrmStoreOptions = {},
): PostgresStore<PrismaTx<Client>> {
  if (typeof prisma?.$transaction !== 'function' || typeof prisma.$extends !== 'function') {
    throw new TypeError('prismaStore: the first argument must be a PrismaClient, and not a transaction');
  }
  const client = prisma as unknown as Extensible;
  const { adapter } = client._engineConfig;
  const pool = options?.pool ?? adapter?.externalPool ?? undefined;
  checkConnections(client, pool !== undefined);
  const modelSchema = adapter?.options?.schema;
  const fitExactNumbers = exactNumberFitter(client);

  function transact(guard: Guard, body: Body<PrismaTx<Client>>): Promise<unknown> {
    /** The ids of the lists whose first query came from this `tx`, as under `tx.$transaction([...])`. They stay in `tx`. */
    const ownBatches = new Set<number>();

    function $allOperations({ model, args, query, __internalParams: { transaction } }: Operation): Promise<unknown> {
      if (transaction?.kind === 'batch' && transaction.index === 0) ownBatches.add(transaction.id);
      if (transaction?.kind === 'batch' && !ownBatches.has(transaction.id)) {
        // Otherwise the extension would wait for ever for the rest of its batch.
        void transaction.lock.then();
        return Promise.reject(new TargetFailureError('Not sent', { cause: guard.refuse(OWN_TRANSACTION) }));
      }
      if (model) fitExactNumbers(model, args);
      const sql = model ? '' : (rawSqlIn(args) ?? '');
      return sql.startsWith(OWN_MARK) ? query(args) : guard.pass(sql, () => query(args));
    }

    return client.$extends({ query: { $allOperations } }).$transaction(async (tx) => {
      const query = (text: string, values: unknown[]): Promise<object[]> =>
        tx.$queryRawUnsafe(`${OWN_MARK} ${text}`, ...values);
      // The adapter's schema holds only for models, so `tableTarget` would write to another table of the same name.
      if (modelSchema) await query(PUT_SCHEMA_FIRST, [modelSchema]);
      await body({ tx: tx as PrismaTx<Client>, send: oneByOne(tellingOrigin(query)) });
      // Prisma 6 never gives back a connection whose COMMIT has failed, so it is left only an empty transaction to end.
      if (isVersion6(client)) await query('COMMIT AND CHAIN', []);
    }, SETTINGS);
  }
  return ormStore('prismaStore', options, { source: prisma, pool, hidden: 'queries', transact });
}

const isVersion6 = (client: PrismaInternals): boolean => client._clientVersion.startsWith('6.');

/** Refuses the two ways to connect on which the store cannot work safely. */
function checkConnections(client: PrismaInternals, hasPool: boolean): void {
  const { _engine, _engineConfig } = client;
  if (!_engineConfig.adapter && NEED_ADAPTER_OR_ACCELERATE.includes(_engine.name)) {
    throw new TypeError(
      'prismaStore: Prisma Accelerate refuses transactions that may last as long as those of the store. Give the store ' +
        'a client that connects directly: new PrismaClient({ adapter: new PrismaPg(pool) })',
    );
  }
  if (isVersion6(client) && _engineConfig.adapter && !hasPool) {
    throw new TypeError(
      'prismaStore: Prisma 6 never gives back a connection that dies in a transaction, so the store needs its pool. ' +
        'Make the adapter from a pg Pool of your own: new PrismaPg(pool)',
    );
  }
}

/** The arguments of `$queryRawUnsafe` are a list of the text and its values. Those of `$queryRaw` are an object. */
function rawSqlIn(args: unknown): string | undefined {
  return Array.isArray(args) ? args[0] : (args as { sql?: string }).sql;
}
