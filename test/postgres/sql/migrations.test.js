import { migrations, pgliteStore, postgresStore } from 'etl-contract/postgres';
import { describe, expect, test } from 'vitest';
import { engines, hasPostgres, uniqueName, useDatabase } from '../../support/database.js';
import { newKey, serve, times } from '../../support/serve.js';

describe.each(engines)('migrations on %s', (engine) => {
  const db = useDatabase(engine);
  const storeIn = (schema) => (engine === 'pglite' ? pgliteStore : postgresStore)(db.client, { schema });
  const write = async (store, key) => (await serve({ name: 'orders', store, target() {} })).process([], { key });

  test('live in their own schema, whatever its name, and keep what is stored', async () => {
    const store = storeIn(uniqueName(`It's a "Schema\\`));
    const key = newKey();
    await store.migrate();
    expect((await write(store, key)).replayed).toBe('false');
    await store.migrate();
    expect([(await write(store, key)).replayed, (await write(db.store, key)).replayed]).toEqual(['true', 'false']);
    expect(await db.count(`pg_class WHERE relnamespace = 'public'::regnamespace`)).toBe(0);
  });

  test('refuse a schema that is newer', async () => {
    const schema = uniqueName('s');
    await storeIn(schema).migrate();
    await db.query(`INSERT INTO ${schema}.migrations (version) VALUES (999)`);
    await expect(storeIn(schema).migrate()).rejects.toThrow(/version 999, which is newer/);
  });

  test('work as SQL text, after which migrate() has nothing to do', async () => {
    const schema = uniqueName('s');
    for (const { sql } of migrations({ schema })) await (db.client.exec ?? db.client.query).call(db.client, sql);
    expect((await write(storeIn(schema), newKey())).status).toBe(200);
    await expect(storeIn(schema).migrate()).resolves.toBeUndefined();
  });

  test('run only when asked, and a store without them says so', async () => {
    const { process, reports } = await serve({ store: storeIn(uniqueName('s')), target() {} });
    expect((await process([], { key: newKey() })).code).toBe('etl_target_failure');
    expect(reports[0].cause.message).toMatch(/store\.migrate\(\)/);
  });
});

describe.runIf(hasPostgres)('migrations on several connections', () => {
  const db = useDatabase('postgres');

  test('are safe when replicas start together', async () => {
    const schema = uniqueName('s');
    const options = '-c default_transaction_isolation=serializable';
    await Promise.all(times(8, () => postgresStore(db.newPool({ options }), { schema }).migrate()));
    expect(await db.count(`${schema}.migrations`)).toBe(migrations().length);
  });
});
