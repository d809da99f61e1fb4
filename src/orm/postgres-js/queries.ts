// Puts the guard into the `sql` of a postgres.js transaction. What a template gives may become a query or only a fragment of
// another, so it cannot be checked when it is made. It is checked in each of the methods that send a query.
import { Readable, Writable } from 'node:stream';
import { isCopy } from '../../postgres/driver/control-statements.js';
import { type Guard, NO_CONTROL, USED_TOO_LATE } from '../../postgres/driver/guard.js';
import { withDigits } from './numbers.js';
import { guardCopyIn, guardCopyOut, guardOnRows, guardSteps } from './streams.js';
import { textOf, textOfFile } from './text.js';

type Method = (...args: unknown[]) => unknown;

/** The `sql` of a transaction or a savepoint. */
export type Scope = Method & Record<string, Method | undefined>;

interface Query extends Promise<unknown> {
  execute(): Query;
  simple(): Query;
  forEach(onRow: unknown): Query;
  cursor(...args: unknown[]): Query | AsyncIterable<unknown>;
  /** This exists since version 4. */
  join?(items: Iterable<unknown>): Query;
}

const isTemplate = (strings: unknown): strings is TemplateStringsArray => Array.isArray(strings) && 'raw' in strings;

/** Changes the methods of the scope, and gives a stand-in that also guards its use as a template. */
export function guardScope(scope: Scope, guard: Guard): Scope {
  const replace = (name: string, by: (call: () => unknown, ...args: never[]) => unknown): void => {
    const method = scope[name];
    if (!method) return;
    const guarded: Method = (...args) => by(() => method(...args), ...(args as never[]));
    scope[name] = guarded;
  };
  replace('unsafe', (make) => guardQuery(make(), guard));
  replace('file', (make, path: string) => guardQuery(make(), guard, textOfFile(path)));
  // The line break ends a comment that a part may have at its end.
  replace('batch', (make, parts: unknown[]) =>
    guardQuery(make(), guard, parts.map(withDigits).map(textOf).join('\n;')),
  );
  replace('notify', (send) => guard.pass('', async () => send()));
  for (const name of ['rollback', 'prepare'])
    replace(name, () => {
      throw guard.refuse(NO_CONTROL);
    });

  for (const name of ['savepoint', 'begin']) {
    const nest = scope[name];
    if (!nest) continue;
    const guarded: Method = (...args) => {
      const isOneQuery = isTemplate(args[0]);
      const work = isOneQuery ? (nested: Scope) => nested(...args) : (args.pop() as (nested: Scope) => unknown);
      const open = async (callback: unknown): Promise<unknown> => nest(...(isOneQuery ? [] : args), callback);
      return inSavepoint(guard, open, (nested: Scope) => work(guardScope(nested, guard)));
    };
    scope[name] = guarded;
  }

  return new Proxy(scope, new TemplateGuard(guard));
}

/**
 * This is a class because postgres.js keeps a transaction's objects in memory for a while. V8 would notice that of an object
 * literal, and from then on keep each new one, with all that it refers to, until a full garbage collection.
 */
class TemplateGuard implements ProxyHandler<Scope> {
  constructor(private readonly guard: Guard) {}

  apply(scope: Scope, _: unknown, [strings, ...values]: unknown[]): unknown {
    const made = scope(strings, ...values);
    return isTemplate(strings) ? guardQuery(made, this.guard) : made;
  }
}

/**
 * Runs `work` in the savepoint that `nest` opens. If `work` ends after its target has, postgres.js is never told, since
 * version 3 would send its ROLLBACK TO into whatever transaction the connection has by then.
 */
function inSavepoint(
  guard: Guard,
  nest: (work: (nested: Scope) => Promise<unknown>) => Promise<unknown>,
  work: (nested: Scope) => unknown,
): Promise<unknown> {
  return new Promise((resolve, reject) => {
    guard.admit('');
    nest(async (nested) => {
      try {
        const result = work(nested);
        // postgres.js runs the queries in a list that the callback returns.
        return await (Array.isArray(result) ? Promise.all(result) : result);
      } finally {
        if (!guard.isOpen) await new Promise(() => reject(guard.refuse(USED_TOO_LATE)));
      }
    }).then(resolve, reject);
  });
}

function guardQuery(made: unknown, guard: Guard, sql = textOf(made)): Query {
  const query = made as Query;
  const { then, forEach, cursor, join } = query;
  withDigits(query);

  let outcome: Promise<unknown> | undefined;
  const send = (prepare?: () => unknown): Promise<unknown> =>
    (outcome ??= guard.pass(sql, () => {
      prepare?.();
      // `writable` does the same. In the other protocol, postgres.js never finishes a COPY, and its connection stays busy.
      if (isCopy(sql)) query.simple();
      return then.call(query, (result) => {
        // Any COPY gives a stream, even if the target has not asked for one.
        if (result instanceof Writable) guardCopyIn(result, guard);
        else if (result instanceof Readable) guardCopyOut(result, guard);
        return result;
      });
    }));
  const start = (prepare?: () => unknown): Query => {
    void send(prepare);
    return query;
  };
  const methods: Partial<Query> = {
    // biome-ignore lint/suspicious/noThenProperty: a query is a promise already
    then: (onRows, onError) => send().then(onRows, onError),
    catch: (onError) => send().catch(onError),
    finally: (onEnd) => send().finally(onEnd),
    execute: () => start(),
    forEach: (onRow) => start(() => forEach.call(query, onRow)),
    cursor(...args) {
      const guarded = args.map((each) => (typeof each === 'function' ? guardOnRows(each as Method, guard) : each));
      const rows = cursor.apply(query, guarded);
      if (!(Symbol.asyncIterator in rows)) return rows;
      // postgres.js calls these for the iterator's steps, and the query itself then never settles.
      for (const name of ['then', 'catch', 'execute']) Reflect.deleteProperty(query, name);
      return guardSteps(rows, sql, guard);
    },
  };
  if (join) {
    const guardedJoin: Query['join'] = (items) => guardQuery(join.call(query, items), guard);
    query.join = guardedJoin;
  }
  return Object.assign(query, methods);
}
