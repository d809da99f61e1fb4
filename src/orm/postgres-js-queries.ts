// postgres.js makes a query long before it is known to be one and not a fragment. So the gate is put into each of the
// methods that its manual names for sending a query.
import type { Gate } from './gate.js';
import { withDigits } from './postgres-js-numbers.js';
import { inSavepoint } from './postgres-js-transaction.js';

type Method = (...args: unknown[]) => unknown;

/** The `sql` of a transaction or a savepoint. */
export type Scope = Method & Record<string, Method | undefined>;

interface Query extends Promise<unknown> {
  execute(): Query;
  forEach(onRow: unknown): Query;
  cursor(...args: unknown[]): Query | AsyncIterable<unknown>;
  /** Since version 4. */
  join?(items: Iterable<unknown>): Query;
}

/** The SQL of each query, with its fragments and without its values. */
const texts = new WeakMap<object, string>();

const textOf = (part: unknown): string =>
  Array.isArray(part) ? part.map(textOf).join('') : (texts.get(part as object) ?? ' ');

const isTemplate = (strings: unknown): strings is TemplateStringsArray => Array.isArray(strings) && 'raw' in strings;

export function watchScope(scope: Scope, gate: Gate): Scope {
  const replace = (name: string, by: (call: () => unknown, ...args: never[]) => unknown): void => {
    const method = scope[name];
    if (method) scope[name] = (...args) => by(() => method(...args), ...(args as never[]));
  };
  replace('unsafe', (make, sql: string) => watchQuery(make(), sql, gate));
  replace('file', (make) => watchQuery(make(), '', gate));
  replace('batch', (make, parts: unknown[]) => watchQuery(make(), parts.map(withDigits).map(textOf).join(';'), gate));
  replace('notify', (send) => gate.pass('', async () => send()));
  for (const name of ['rollback', 'prepare']) replace(name, () => gate.refuseControl());

  for (const name of ['savepoint', 'begin']) {
    const nest = scope[name];
    if (!nest) continue;
    scope[name] = (...args) => {
      const isOneQuery = isTemplate(args[0]);
      const work = isOneQuery ? (nested: Scope) => nested(...args) : (args.pop() as (nested: Scope) => unknown);
      const open = async (callback: unknown): Promise<unknown> => nest(...(isOneQuery ? [] : args), callback);
      return inSavepoint(gate, open, (nested: Scope) => work(watchScope(nested, gate)));
    };
  }

  return new Proxy(scope, {
    apply(_, __, [strings, ...values]) {
      const made = scope(strings, ...values);
      if (!isTemplate(strings)) return made;
      return watchQuery(made, strings.map((text, at) => text + textOf(values[at])).join(''), gate);
    },
  });
}

function watchQuery(made: unknown, sql: string, gate: Gate): Query {
  const query = made as Query;
  const { then, forEach, cursor, join } = query;
  texts.set(query, sql);
  withDigits(query);

  let outcome: Promise<unknown> | undefined;
  const send = (prepare?: () => unknown): Promise<unknown> =>
    (outcome ??= gate.pass(sql, () => {
      prepare?.();
      return then.call(query);
    }));
  // biome-ignore lint/suspicious/noThenProperty: a query is a promise already
  query.then = (onRows, onError) => send().then(onRows, onError);
  query.catch = (onError) => send().catch(onError);
  query.finally = (onEnd) => send().finally(onEnd);
  const start = (prepare?: () => unknown): Query => {
    void send(prepare);
    return query;
  };
  query.execute = () => start();
  query.forEach = (onRow) => start(() => forEach.call(query, onRow));
  query.cursor = (...args) => {
    const rows = cursor.apply(query, args);
    if (!(Symbol.asyncIterator in rows)) return rows;
    // postgres.js calls these for the iterator's steps, and the query itself then never settles.
    for (const name of ['then', 'catch', 'execute']) Reflect.deleteProperty(query, name);
    return watchSteps(rows, sql, gate);
  };
  if (join) {
    query.join = ([...items]) => watchQuery(join.call(query, items), items.map(textOf).join(sql), gate);
  }
  return query;
}

async function* watchSteps(rows: AsyncIterable<unknown>, sql: string, gate: Gate): AsyncGenerator<unknown> {
  const iterator = rows[Symbol.asyncIterator]();
  try {
    for (;;) {
      const { done, value } = await gate.pass(sql, () => iterator.next());
      if (done) return;
      yield value;
    }
  } finally {
    // An open cursor would keep the connection from taking the ROLLBACK.
    await iterator.return?.();
  }
}
