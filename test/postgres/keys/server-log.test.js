// PostgreSQL logs every error that it sends, and people are paged for those. So what is routine must cause none.
import { drainJobs, receipt } from 'etl-contract';
import { postgresStore } from 'etl-contract/postgres';
import { describe, expect, test } from 'vitest';
import { errorsOn, hasPostgres, useDatabase } from '../../support/database.js';
import { gate, newKey, serve } from '../../support/serve.js';

describe.runIf(hasPostgres)('PostgreSQL raises no error', () => {
  const db = useDatabase();
  const batch = [{ id: 'a' }];

  function watchedStore() {
    const pool = db.newPool();
    const errors = errorsOn(pool);
    return { store: postgresStore(pool), errors };
  }

  test.each(['/process', '/jobs'])('for a replay or a reused key on %s', async (path) => {
    const { store, errors } = watchedStore();
    const { post } = await serve({ store, target: (_, { tx }) => tx.query('SELECT') });
    const key = newKey();
    expect((await post(path, batch, { key })).replayed).toBe('false');
    expect((await post(path, batch, { key })).replayed).toBe('true');
    expect((await post(path, [{ id: 'b' }], { key })).code).toMatch(/key_reused$/);
    expect(errors).toEqual([]);
  });

  test('for a key that another replica is working on', async () => {
    const { store, errors } = watchedStore();
    const [started, mayEnd, key] = [gate(), gate(), newKey()];
    async function target(_, { tx }) {
      await tx.query('SELECT');
      started.open();
      await mayEnd.opened;
    }
    const [one, other] = await Promise.all([1, 2].map(() => serve({ name: 'replicated', store, target })));
    // A connection's first round trip differs from its later ones, so two connections are used beforehand.
    const earlier = await serve({ store, target: (_, { tx }) => tx.query('SELECT pg_sleep(0.05)') });
    await Promise.all([1, 2].map(() => earlier.process(batch, { key: newKey() })));
    const first = one.process(batch, { key });
    await started.opened;
    expect((await other.process(batch, { key })).status).toBe(409);
    mayEnd.open();
    expect((await first).status).toBe(200);
    expect(errors).toEqual([]);
  });

  test('for a target that takes another role, after its first batch', async () => {
    const { store, errors } = watchedStore();
    const target = (_, { tx }) => tx.query('SET LOCAL ROLE pg_monitor').then(() => receipt({ done: true }));
    const { api, post, submit } = await serve({ store, target });
    expect((await post('/process?receipt=true', batch, { key: newKey() })).json.result).toEqual({ done: true });
    expect(errors.splice(0)).toEqual([expect.stringContaining('permission denied')]);
    await post('/process?receipt=true', batch, { key: newKey() });
    await submit(batch);
    expect(await drainJobs(api)).toMatchObject({ succeeded: 1 });
    expect(errors).toEqual([]);
  });
});
