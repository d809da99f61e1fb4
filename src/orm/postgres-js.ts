import type { PostgresStore } from '../postgres/store.js';
import { type CallbackArgument, type OrmStoreOptions, ormStore } from './core/store.js';
import type { Transact } from './core/transaction.js';
import { guardScope, type Scope } from './postgres-js/queries.js';
import { endWithCare, sendOnPostgresJs } from './postgres-js/transaction.js';

export type { OrmStoreOptions };

/** This is what `postgres()` gives. */
export interface PostgresJsLike {
  begin(mode: string, callback: never): Promise<unknown>;
  readonly options: { readonly max: number };
}

/** This is the `tx` that your target gets. It is the same as what the callback of `sql.begin` gets. */
export type PostgresJsTx<Sql extends PostgresJsLike> = CallbackArgument<Parameters<Sql['begin']>[1]>;

/** Each connection keeps the plan of every statement that was prepared on it, and that of a wide INSERT is large. */
const MAX_PREPARED = 64;

/** Creates the PostgreSQL store on your postgres.js client. Your target's `tx` is then the `sql` of a transaction. */
export function postgresJsStore<Sql extends PostgresJsLike>(
  sql: Sql,
  options: OrmStoreOptions = {},
): PostgresStore<PostgresJsTx<Sql>> {
  if (typeof sql?.begin !== 'function' || !sql.options) {
    throw new TypeError('postgresJsStore: the first argument must be what postgres() gives, and not a transaction');
  }
  const prepared = new Set<string>();
  function shouldPrepare(text: string, isHot: boolean): boolean {
    if (isHot && prepared.size < MAX_PREPARED) prepared.add(text);
    return prepared.has(text);
  }

  const transact: Transact<PostgresJsTx<Sql>> = (guard, body) =>
    endWithCare(guard, body, (callback) => {
      const inTransaction = (scope: Scope): Promise<void> => {
        const send = sendOnPostgresJs(scope, shouldPrepare);
        return callback({ tx: guardScope(scope, guard) as PostgresJsTx<Sql>, send });
      };
      return sql.begin('isolation level read committed', inTransaction as never);
    });
  return ormStore('postgresJsStore', options, { source: sql, poolSize: sql.options.max, hidden: 'errors', transact });
}
