import type { PostgresStore } from '../postgres/store.js';
import type { Gate } from './gate.js';
import type { CallbackArgument } from './orm.js';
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

/** A query is made long before it is known to be one and not a fragment. `handler` is what sends it. */
interface Query extends Promise<object[]> {
  readonly strings: readonly string[];
  readonly args: readonly unknown[];
  handler(query: Query): void;
  reject(error: unknown): void;
}

type Method = (...args: unknown[]) => unknown;
type Scope = Method & Record<string, Method | undefined>;

const TEXT_OID = 25;

/** The PostgreSQL store on your postgres.js client. A target's `tx` is the `sql` of a transaction. */
export function postgresJsStore<Sql extends PostgresJsLike>(
  sql: Sql,
  options: OrmStoreOptions = {},
): PostgresStore<PostgresJsTx<Sql>> {
  if (typeof sql?.begin !== 'function' || !sql.options) {
    throw new TypeError('postgresJsStore: the first argument must be what postgres() gives, and not a transaction');
  }
  return ormStore('postgresJsStore', options, { owner: sql, size: sql.options.max }, (gate, body) =>
    onPostgresJs(gate, body, (callback) => {
      const inTransaction = (scope: Scope): Promise<void> => {
        const unsafe = scope.unsafe as (text: string, values: unknown[], options: object) => Query;
        const asText = (value: string | null): unknown => scope.typed?.(value, TEXT_OID);
        for (const name of ['rollback', 'prepare']) if (scope[name]) scope[name] = () => gate.refuseControl();
        return callback({
          tx: watchScope(scope, gate) as PostgresJsTx<Sql>,
          // A client with `prepare: false`, as for a pooler, overrules this.
          query: (text, values) => unsafe(text, values.map(asText), { prepare: true }),
        });
      };
      return sql.begin('isolation level read committed', inTransaction as never);
    }),
  );
}

function watchScope(scope: Scope, gate: Gate): Scope {
  const watchCallback = (argument: unknown): unknown =>
    typeof argument === 'function' ? (nested: Scope) => argument(watchScope(nested, gate)) : argument;
  for (const name of ['unsafe', 'file', 'batch', 'notify', 'savepoint', 'begin']) {
    const method = scope[name];
    if (method) scope[name] = (...args) => watchQuery(method(...args.map(watchCallback)), gate);
  }
  return new Proxy(scope, { apply: (_, __, args) => watchQuery(scope(...args), gate) });
}

function watchQuery(made: unknown, gate: Gate): unknown {
  const query = made as Query;
  if (typeof query?.handler !== 'function') return made;
  const { handler } = query;
  const send = (): Promise<unknown> => {
    handler(query);
    return query;
  };
  const sendThroughGate = (): void => void gate.pass(sqlOf(query), send).catch((error) => query.reject(error));
  query.handler = Object.assign(sendThroughGate, handler);
  return query;
}

/** The text with its fragments, and without its values. */
function sqlOf(part: unknown): string {
  const { strings, args } = (part ?? {}) as Partial<Query>;
  return part instanceof Promise && strings ? strings.map((text, at) => text + sqlOf(args?.[at])).join('') : ' ';
}
