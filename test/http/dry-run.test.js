import { subscribe, unsubscribe } from 'node:diagnostics_channel';
import { createEtlApi, memoryStore, receipt } from 'etl-contract';
import { describe, expect, onTestFinished, test } from 'vitest';
import { storeKinds, useStores } from '../support/any-store.js';
import { engines, hasPostgres, useDatabase } from '../support/database.js';
import { hosts } from '../support/hosts.js';
import { orms, useOrm } from '../support/orms.js';
import { newKey, serve } from '../support/serve.js';
import { serveTable, upsertBy } from '../support/tables.js';

const PATH = '/process/dry-run';

test.each(Object.keys(hosts))('%s serves a dry run only where it is turned on', async (host) => {
  const [on, off] = [await serve({ host, prefix: '/v1', dryRun: true }), await serve({ host })];
  const answer = await on.post(PATH, [{ id: 'a' }, {}]);
  expect([answer.status, answer.json]).toEqual([200, { ids: ['a'], rejected: [{ index: 1 }] }]);
  expect((await off.post(PATH, [{ id: 'a' }])).status).toBe(404);
  expect([on.rows, off.rows]).toEqual([[], []]);
});

test('a key is neither read nor taken', async () => {
  const { post, process, rows } = await serve({ dryRun: true });
  const key = newKey();
  const dry = await post(PATH, [{ id: 'a' }], { key });
  expect([dry.status, dry.replayed]).toEqual([200, undefined]);
  expect((await process([{ id: 'b' }], { key })).replayed).toBe('false');
  for (const given of [key, 'short']) expect((await post(PATH, [{ id: 'c' }], { key: given })).json.ids).toEqual(['c']);
  expect(rows).toEqual([{ id: 'b' }]);
});

test('it needs a principal wherever a request without a key does, and has the same limits', async () => {
  const strict = await serve({ dryRun: true, maxBatchRecords: 1, extendedProblems: true });
  const open = await serve({ dryRun: true, allowAnonymous: true });
  expect((await strict.post(PATH, [], { tenant: null })).status).toBe(401);
  expect((await open.post(PATH, [], { tenant: null, key: newKey() })).status).toBe(200);
  expect((await strict.post(PATH, [{ id: 'a' }, { id: 'b' }])).code).toBe('etl_batch_too_large');
  expect((await strict.post(PATH, '[,]')).json.offset).toBe(1);
});

test('the target and `around` are told, and the event does not say that anything was stored', async () => {
  const [seen, events] = [[], []];
  const { api, post, process } = await serve({
    dryRun: true,
    around: ({ isDryRun }, run) => seen.push(isDryRun) && run(),
    target: (_records, { isDryRun }) => receipt({ isDryRun }),
  });
  const note = (event) => event.api === api.settings.name && events.push(`${event.route} ${event.outcome}`);
  subscribe('etl-contract:request', note);
  onTestFinished(() => unsubscribe('etl-contract:request', note));
  expect((await post(PATH, [{ id: 'a' }])).json.result).toEqual({ isDryRun: true });
  await process([{ id: 'a' }]);
  expect([seen, events]).toEqual([
    [true, false],
    ['dryRun rolled_back', 'process succeeded'],
  ]);
});

test('a store that cannot roll back is refused when the API is created', () => {
  const options = { name: 'a', store: { ...memoryStore(), dryRun: undefined }, target() {} };
  expect(() => createEtlApi({ ...options, dryRun: true })).toThrow('option "dryRun" needs a store with');
  expect(createEtlApi(options).match('POST', `/api/etl${PATH}`)).toBeUndefined();
});

describe.each(storeKinds)('on %s', (kind) => {
  const open = useStores(kind);
  test('what a hand-written target writes is rolled back', async () => {
    const { store, write, stored } = await open();
    async function target(_records, { tx }) {
      await write(tx, ['row']);
      // A transaction helper sends this, and the `tx` of `pg` takes it.
      await tx.query?.('COMMIT');
    }
    const { post, process } = await serve({ store, dryRun: true, target });
    expect([(await post(PATH, [{ id: 'a' }])).status, await stored()]).toEqual([200, []]);
    await process([{ id: 'a' }]);
    expect(await stored()).toEqual(['row']);
  });
});

/** `raw` runs a statement through the store's `tx`. */
function testWithTables(db, storeOf, raw) {
  test('it answers as skipping would, deferred constraints included, and leaves the table as it was', async () => {
    const parents = await db.createTable('id int PRIMARY KEY');
    await db.query(`INSERT INTO ${parents} VALUES (1), (2)`);
    const { write, post, stored } = await serveTable(
      db,
      `id text PRIMARY KEY, v int REFERENCES ${parents} DEFERRABLE INITIALLY DEFERRED`,
      { columns: ['id', 'v'], onConflict: upsertBy('id') },
      { store: storeOf(), dryRun: true },
    );
    // After this write the table is known, so a batch without a bad record would take the shortcut.
    await write([{ id: 'a', v: 1 }]);
    const good = [
      { id: 'a', v: 2 },
      { id: 'b', v: 1 },
    ];
    const mixed = [...good, { id: 'c', v: 7 }];
    expect((await post(PATH, good)).json.result).toEqual({ inserted: 1, updated: 1, unchanged: 0 });
    const { json } = await post(PATH, mixed);
    expect(json.rejected).toMatchObject([{ index: 2, rule: 'constraint_foreign_key' }]);
    expect(await stored()).toEqual(['(a,1)']);
    expect((await post('/process?onInvalid=skip', mixed)).json).toEqual(json);
  });

  test.each([
    ['breaks a deferred constraint', (table) => `INSERT INTO ${table} VALUES (1)`],
    ['tries to commit', () => 'SELECT 1; COMMIT'],
  ])('a target that %s fails as it would for real', async (_, statementFor) => {
    const table = await db.createTable('v int UNIQUE DEFERRABLE INITIALLY DEFERRED');
    async function target(_records, { tx }) {
      await raw(tx, `INSERT INTO ${table} VALUES (1)`);
      await raw(tx, statementFor(table));
    }
    const { post, process } = await serve({ store: storeOf(), dryRun: true, target });
    const [dry, real] = [await post(PATH, [{ id: 'a' }]), await process([{ id: 'a' }])];
    expect([dry.status, dry.code, await db.count(table)]).toEqual([500, real.code, 0]);
  });
}

describe.each(engines)('with tables on %s', (engine) => {
  const db = useDatabase(engine);
  testWithTables(
    db,
    () => db.store,
    (tx, statement) => tx.query(statement),
  );
});

describe.runIf(hasPostgres).each(Object.keys(orms))('with tables on %s', (name) => {
  const orm = useOrm(name);
  testWithTables(orm.db, () => orm.store, orms[name].raw);
});
