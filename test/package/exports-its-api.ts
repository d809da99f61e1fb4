// Compiled against the packed tarball with declarations on, as CommonJS. uses-other-build.ts imports it as ESM.
import {
  createEtlApi,
  type Deadline,
  type KeyStore,
  memoryStore,
  receipt,
  runOnce,
  type StoredKey,
  type TargetContext,
} from 'etl-contract';
import { createEtlClient } from 'etl-contract/client';
import { type ExpressOptions, expressMiddleware } from 'etl-contract/express';
import type { FastifyOptions } from 'etl-contract/fastify';
import type { FetchOptions } from 'etl-contract/fetch';
import { type NodeOptions, nodeHandler } from 'etl-contract/node';
import { type PgPool, type PostgresTx, postgresStore, tableTarget } from 'etl-contract/postgres';
import pg from 'pg';

const pool = new pg.Pool();
const wrapper: PgPool = { connect: () => pool.connect() };
// @ts-expect-error: a client must be able to do more
postgresStore({ connect: async () => ({ query() {} }) });

export const store = postgresStore(wrapper);
export const api = createEtlApi({ name: 'plain', store: memoryStore(), target: () => receipt({ n: 1 }) });
export const { settings } = api;
export const copy = { ...api, ...api.settings };

interface Acting {
  readonly user: number;
}
const table = tableTarget({ table: 'orders', jsonColumn: 'data' });
createEtlApi({ name: 'calls', store, target: (records, context) => table(records, { ...context, json: '[]' }) });
export const typed = createEtlApi({
  name: 'typed',
  store,
  around: ({ context }: TargetContext<PostgresTx, Acting>, run) => (context.user > 0 ? run() : undefined),
  transform: (record, { context }) => ({ ...record, by: context.user satisfies number }),
  target: table,
});
export const options: NodeOptions<Acting> = { principal: () => ({ id: 'a', context: { user: 1 } }) };
nodeHandler(typed, options);
nodeHandler(api, options);
// @ts-expect-error: the context is missing
expressMiddleware(typed, { principal: () => 'a' });
// @ts-expect-error: the context is of another type
typed.process([], { principal: 'a', context: { user: 'one' } });
export const processed = api.process('[]', { principal: 'a' });
export type AllOptions = [ExpressOptions, FastifyOptions, FetchOptions<[number]>];

export const paid = runOnce(store, { scope: 'pay', shared: true, key: 'k', input: {} }, async (tx) => {
  await tx.query('SELECT 1');
  return { id: 1, at: new Date() };
}).then(({ result }) => result satisfies { id: number; at: string });

export const client = createEtlClient({ baseUrl: 'http://localhost' });
export const ids = client.process([{ id: 'a' }]).then((answer) => answer.ids satisfies readonly string[]);
// @ts-expect-error: a job is named by its id
client.getJob(1);

const ledger = new Map<string, StoredKey>();
export const ownStore: KeyStore<string[]> = {
  async once(key, work, deadline: Deadline) {
    return ledger.get(key.hash) ?? { ...key, result: await deadline.race(work([], deadline)) };
  },
  transact: (work, deadline) => work([], deadline),
  findKey: async (hash) => ledger.get(hash),
  pruneKeys: async () => ({ count: 0 }),
};
