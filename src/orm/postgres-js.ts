import type { PostgresStore } from '../postgres/store.js';
import type { CallbackArgument } from './orm.js';
import { type Scope, watchScope } from './postgres-js-queries.js';
import { onPostgresJs } from './postgres-js-transaction.js';
import { type OrmStoreOptions, ormStore } from './store.js';

export type { OrmStoreOptions };

/** What `postgres()` gives. */
export interface PostgresJsLike {
  begin(mode: string, callback: never): Promise<unknown>;
  readonly options: { readonly max: number };
}

/** What the callback of `begin` gets on this client. */
export type PostgresJsTx<Sql extends PostgresJsLike> = CallbackArgument<Parameters<Sql['begin']>[1]>;

const TEXT_OID = 25;

/** Each connection keeps the plan of every statement that was prepared on it, and that of a wide INSERT is large. */
const MAX_PREPARED = 64;

/** The PostgreSQL store on your postgres.js client. A target's `tx` is the `sql` of a transaction. */
export function postgresJsStore<Sql extends PostgresJsLike>(
  sql: Sql,
  options: OrmStoreOptions = {},
): PostgresStore<PostgresJsTx<Sql>> {
  if (typeof sql?.begin !== 'function' || !sql.options) {
    throw new TypeError('postgresJsStore: the first argument must be what postgres() gives, and not a transaction');
  }
  const prepared = new Set<string>();
  function shouldPrepare(text: string, isHot = false): boolean {
    if (isHot && prepared.size < MAX_PREPARED) prepared.add(text);
    return prepared.has(text);
  }

  return ormStore('postgresJsStore', options, { owner: sql, size: sql.options.max }, (gate, body) =>
    onPostgresJs(gate, body, (callback) => {
      const inTransaction = (scope: Scope): Promise<void> => {
        const unsafe = scope.unsafe as (text: string, values: unknown[], options: object) => Promise<object[]>;
        const asText = (value: string | null): unknown => scope.typed?.(value, TEXT_OID);
        return callback({
          tx: watchScope(scope, gate) as PostgresJsTx<Sql>,
          // A client with `prepare: false`, as for a pooler, overrules this.
          query: (text, values, isHot) => unsafe(text, values.map(asText), { prepare: shouldPrepare(text, isHot) }),
        });
      };
      return sql.begin('isolation level read committed', inTransaction as never);
    }),
  );
}
