import { postgresStore, tableTarget } from 'etl-contract/postgres';
import { describe, expect, test } from 'vitest';
import { hasPostgres, uniqueName, useDatabase } from '../support/database.js';
import { newKey, serve } from '../support/serve.js';

const ONE = [{ id: 'a' }];
const NAMED = ['query', 'release', 'on', 'off'];

describe.runIf(hasPostgres)('a wrapper around a pool', () => {
  const db = useDatabase('postgres');

  function wrap(pool, members = NAMED) {
    // A wrapper without `on` leaves the errors of idle and closing connections to the host.
    pool.on('error', () => {});
    return {
      async connect() {
        const client = await pool.connect();
        return Object.fromEntries(members.map((name) => [name, (...args) => client[name](...args)]));
      },
    };
  }

  test('with only the members that PgPool and PgClient demand migrates, writes, replays and runs jobs', async () => {
    const store = postgresStore(wrap(db.newPool()), { schema: uniqueName('s') });
    await store.migrate();
    const table = await db.createTable();
    const server = await serve({ store, target: tableTarget({ table, jsonColumn: 'data' }) });
    const key = newKey();
    for (const replayed of ['false', 'true'])
      expect(await server.process(ONE, { key })).toMatchObject({ status: 200, replayed });
    server.startWorker();
    await server.waitFor(await server.submit(ONE), 'SUCCEEDED');
    expect(await db.count(table)).toBe(2);
  });

  test.each([
    ['dies', (tx) => tx.query('SELECT pg_terminate_backend(pg_backend_pid())')],
    ['runs out of time', () => new Promise(() => {})],
  ])('gives up a connection that %s', async (_, trouble) => {
    const pool = db.newPool();
    const target = (_, { tx }) => tx.query('SELECT').then(() => trouble(tx));
    const { process } = await serve({
      store: postgresStore(wrap(pool)),
      target,
      timeoutMs: 500,
      retry: { attempts: 1 },
    });
    expect((await process(ONE, { key: newKey() })).status).toBe(503);
    await expect.poll(() => pool.totalCount).toBe(0);
  });

  test.each(['query', 'on', 'off'])(
    'whose client lacks %s is refused in plain words, and gets it back',
    async (lacking) => {
      const pool = db.newPool();
      const store = postgresStore(
        wrap(
          pool,
          NAMED.filter((name) => name !== lacking),
        ),
      );
      const message = `postgresStore: connect() must give a client of pg, but this one has no ${lacking}() method`;
      await expect(store.migrate()).rejects.toThrow(message);
      const { process, reports } = await serve({ store, target() {} });
      expect((await process(ONE)).status).toBe(500);
      expect(reports[0].cause.message).toBe(message);
      expect(pool.idleCount).toBe(pool.totalCount);
    },
  );

  test('that gives no client, one that cannot be released, or has no connect is refused too', async () => {
    const unreleasable = { query() {}, on() {}, off() {} };
    await expect(postgresStore({ connect: async () => unreleasable }).migrate()).rejects.toThrow('has no release()');
    await expect(postgresStore({ connect: async () => {} }).migrate()).rejects.toThrow('has no query()');
    expect(() => postgresStore({ query() {} })).toThrow('must be a pg Pool');
  });
});
