import { tableTarget } from 'etl-contract/postgres';
import { beforeAll, describe, expect, onTestFinished, test } from 'vitest';
import { findProgram, startPgBouncer } from '../support/cluster.js';
import { hasPostgres } from '../support/database.js';
import { orms, POOL_SIZE, useOrm } from '../support/orms.js';
import { newKey, serve } from '../support/serve.js';
import { serveTable, upsertBy } from '../support/tables.js';

const ONE = [{ id: 'a', v: 1 }];

describe.runIf(hasPostgres).each(Object.keys(orms))('tableTarget on %s', (name) => {
  const orm = useOrm(name);
  const { db } = orm;
  const start = (definition, options) => serveTable(db, definition, options, { store: orm.store });
  beforeAll(() =>
    db.query(
      'CREATE TABLE parents (id int PRIMARY KEY); INSERT INTO parents VALUES (1), (2); CREATE DOMAIN required AS int NOT NULL',
    ),
  );

  test('stores every digit and every character, from a request and from a job', async () => {
    const { write, submit, startWorker, waitFor, table } = await start('data jsonb', { jsonColumn: 'data' });
    const record = '{"n": 9007199254740993, "id": "$1 ? \\\\? \'€😀"}';
    for (const key of [newKey(), newKey(), undefined]) expect(await write(`[${record}]`, { key })).toBe('1 0 0');
    startWorker();
    await waitFor(await submit(`[${record}]`), 'SUCCEEDED');
    expect(await db.query(`SELECT data::text, count(*)::int FROM ${table} GROUP BY 1`)).toEqual([
      { data: record, count: 4 },
    ]);
  });

  test('upserts typed columns', async () => {
    const { write, stored } = await start('id text PRIMARY KEY, "paid?" numeric(6,2), at date, tags text[]', {
      columns: { id: 'id', 'paid?': 'paid', at: 'at', tags: 'tags' },
      onConflict: upsertBy('id'),
    });
    expect(
      await write([
        { id: 'a', paid: 1.5, at: '2024-02-29', tags: ['x'] },
        { id: 'b', paid: 2 },
      ]),
    ).toBe('2 0 0');
    expect(await write([{ id: 'a', paid: 3 }, { id: 'b', paid: 2 }, { id: 'c' }], { key: newKey() })).toBe('1 1 1');
    expect(await stored()).toEqual(['(a,3.00,2024-02-29,{x})', '(b,2.00,,)', '(c,,,)']);
  });

  test.for(['directly', 'behind PgBouncer'])('deletes rows, %s', async (way, { skip: skipTest }) => {
    let { store } = orm;
    if (way !== 'directly') {
      if (!findProgram('pgbouncer')) skipTest();
      const bouncer = await startPgBouncer(db.url);
      onTestFinished(() => bouncer.remove());
      const client = await orm.open(bouncer.url, POOL_SIZE, { prepare: false });
      onTestFinished(() => orm.close(client));
      store = orm.storeOn(client);
    }
    const definition = 'id text PRIMARY KEY, v int, name text NOT NULL, gone boolean';
    const options = { columns: ['id', 'v', 'name'], deleteWhen: { member: 'op', is: 'd' } };
    const after = [
      `INSERT INTO % VALUES ('a', 1, '?'), ('b', 1, '?')`,
      'CREATE TABLE %_child (id text REFERENCES %)',
      `INSERT INTO %_child VALUES ('b')`,
    ];
    const [a, b, x] = ['a', 'b', 'x'].map((id) => ({ id, v: 1, op: 'd' }));
    const c = { id: 'c', v: 1, name: 'C' };

    const hard = await serveTable(db, definition, { ...options, after, onConflict: upsertBy('id') }, { store });
    expect([await hard.write([a, x, c], { key: newKey() }), await hard.skip([b, c, { ...c, op: 'd' }])]).toEqual([
      '1 0 1 1',
      '/0 constraint_foreign_key',
    ]);
    expect(await hard.stored()).toEqual(['(b,1,?,)']);

    const versioned = { ...options, after, onConflict: upsertBy('id', { newerBy: 'v' }), softDelete: 'gone' };
    const soft = await serveTable(db, definition, versioned, { store });
    expect(await soft.write([a, x, { ...c, id: 'x' }], { key: newKey() })).toBe('0 0 1 2');
    expect(await soft.stored()).toEqual(['(a,1,?,t)', '(b,1,?,)', '(x,1,"",t)']);
  });

  test.each([
    ['v int NOT NULL', undefined, '/1/v column_not_null'],
    ['v required', undefined, '/1/v column_not_null'],
    ['v int CHECK (v < 5)', 7, '/1/v constraint_check'],
    ['v int UNIQUE', 1, '/1/v constraint_unique'],
    ['v int UNIQUE DEFERRABLE INITIALLY DEFERRED', 1, '/1/v constraint_unique'],
    ['v int REFERENCES parents', 7, '/1/v constraint_foreign_key'],
  ])('names or skips the record that breaks %s', async (column, v, expected) => {
    const { write, skip, post, stored, startWorker, waitFor, table } = await start(`id text, ${column}`, {
      columns: ['id', 'v'],
    });
    const records = [
      { id: 'a', v: 1 },
      { id: 'b', v },
      { id: 'c', v: 2 },
    ];
    expect([await write(records), await write(records, { key: newKey() }), await stored()]).toEqual([
      expected,
      expected,
      [],
    ]);
    expect([await skip(records), (await stored()).length]).toEqual([expected, 2]);

    await db.query(`DELETE FROM ${table}`);
    const { json } = await post('/jobs?onInvalid=skip', records, { key: newKey() });
    startWorker();
    await waitFor(json.jobRecordId, 'SUCCEEDED');
    expect(await stored()).toHaveLength(2);
  });

  /** Serves a target that gets a function which calls a `tableTarget`. */
  async function startCaller(script) {
    const table = await db.createTable('id text, v int');
    const write = tableTarget({ table, columns: ['id', 'v'] });
    const target = (records, context) => script(context.tx, (tx) => write(records, { ...context, tx }));
    return { table, ...(await serve({ store: orm.store, target })) };
  }

  test('inside a nested transaction, its rows are undone with that', async () => {
    const { process, table } = await startCaller(async (tx, write) => {
      await orm.nest(tx, () => write(tx).then(() => Promise.reject(new Error('undo')))).catch(() => {});
      await orm.nest(tx, () => write(tx));
    });
    expect((await process(ONE)).status).toBe(200);
    expect(await db.count(table)).toBe(1);
  });

  // The others have one object for a transaction and those within it.
  test.skipIf(['Kysely', 'TypeORM'].includes(name))('refuses the object of a nested transaction plainly', async () => {
    const { process, reports } = await startCaller((tx, write) => orm.nest(tx, write));
    expect((await process(ONE)).status).toBe(500);
    expect(reports[0].cause.message).toContain('pass it the outer tx');
  });

  test('never undoes a write of its caller that runs beside it', async () => {
    const customer = newKey();
    const { process, table } = await startCaller((tx, write) => {
      const beside = async () => {
        for (let n = 0; n < 3; n++) await null;
        await orm.insert(tx, { id: newKey(), customer });
      };
      return Promise.all([write(tx), beside()]);
    });
    let stored = 0;
    for (const change of ['SELECT', 'SELECT', `ALTER TABLE ${table} ALTER v TYPE bigint`, 'SELECT']) {
      await db.query(change);
      if ((await process(ONE)).status === 200) stored++;
    }
    expect(stored).toBeGreaterThanOrEqual(3);
    expect([await db.count(table), await db.count('shop_orders WHERE customer = $1', [customer])]).toEqual([
      stored,
      stored,
    ]);
  });
});
