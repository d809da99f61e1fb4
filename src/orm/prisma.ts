import type { PostgresStore } from '../postgres/store.js';
import { type CallbackArgument, OWN_MARK } from './orm.js';
import { type OrmStoreOptions, ormStore } from './store.js';

export type { OrmStoreOptions };

/** A `PrismaClient`, with or without extensions. */
export interface PrismaClientLike {
  $transaction(callback: never, options?: never): Promise<unknown>;
  readonly $extends: unknown;
}

/** What the callback of `$transaction` gets on this client. */
export type PrismaTx<Client extends PrismaClientLike> = CallbackArgument<Parameters<Client['$transaction']>[0]>;

interface Operation {
  readonly model?: string;
  readonly args: unknown;
  query(args: unknown): Promise<unknown>;
}

interface RawQueries {
  $queryRawUnsafe(text: string, ...values: unknown[]): Promise<object[]>;
}

interface Extensible {
  $extends(extension: { query: { $allOperations(operation: Operation): Promise<unknown> } }): {
    $transaction(callback: (tx: RawQueries) => Promise<void>, options: object): Promise<unknown>;
  };
}

/** The store has its own deadline, and Prisma's limits of 2 and 5 seconds would come before it. */
const LONGEST_TIMER_MS = 2 ** 31 - 1;
const SETTINGS = { isolationLevel: 'ReadCommitted', maxWait: LONGEST_TIMER_MS, timeout: LONGEST_TIMER_MS };

/** The PostgreSQL store on your Prisma client. A target's `tx` is the client of an interactive transaction. */
export function prismaStore<Client extends PrismaClientLike>(
  prisma: Client,
  options: OrmStoreOptions = {},
): PostgresStore<PrismaTx<Client>> {
  if (typeof prisma?.$transaction !== 'function' || typeof prisma.$extends !== 'function') {
    throw new TypeError('prismaStore: the first argument must be a PrismaClient, and not a transaction');
  }
  return ormStore('prismaStore', options, { owner: prisma }, (gate, body) => {
    function $allOperations({ model, args, query }: Operation): Promise<unknown> {
      const sql = model ? undefined : rawSqlIn(args);
      return sql?.startsWith(OWN_MARK) ? query(args) : gate.pass(sql, () => query(args));
    }
    return (prisma as unknown as Extensible).$extends({ query: { $allOperations } }).$transaction(
      (tx) =>
        body({
          tx: tx as PrismaTx<Client>,
          query: (text, values) => tx.$queryRawUnsafe(`${OWN_MARK} ${text}`, ...values),
        }),
      SETTINGS,
    );
  });
}

/** The unsafe methods have a list of the text and its values, and the others an object. */
function rawSqlIn(args: unknown): string | undefined {
  return Array.isArray(args) ? args[0] : (args as { sql?: string }).sql;
}
