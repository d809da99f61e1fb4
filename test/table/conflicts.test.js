import { postgresStore } from 'etl-contract/postgres';
import { describe, expect, test } from 'vitest';
import { engines, hasPostgres, useDatabase } from '../support/database.js';
import { seededRandom } from '../support/random.js';
import { newKey, times } from '../support/serve.js';
import { serveTable, upsertBy } from '../support/tables.js';

describe.each(engines)('onConflict on %s', (engine) => {
  const db = useDatabase(engine);
  const start = (definition, more) =>
    serveTable(db, definition, { columns: ['id', 'v'], onConflict: upsertBy('id'), ...more });

  const owned = `tenant text, id uuid, name text NOT NULL, note text DEFAULT 'none', PRIMARY KEY (tenant, id)`;
  const ownedOptions = (action) => ({
    columns: ['id', 'name', 'note'],
    principalColumn: 'tenant',
    onConflict: { key: ['tenant', 'id'], action },
  });
  const [a, b] = ['a', 'b'].map((letter) => `${letter.repeat(8)}-0000-0000-0000-000000000000`);

  test('skip keeps the first row of each principal', async () => {
    const { write, stored } = await serveTable(db, owned, ownedOptions('skip'));
    await write([{ id: a, name: 'first' }]);
    expect(
      await write([
        { id: a, name: 'second' },
        { id: b, name: 'new' },
      ]),
    ).toBe('1 0 1');
    await write([{ id: a, name: 'own' }], { tenant: 'tenant-b' });
    expect(await stored()).toEqual([
      `(tenant-a,${a},first,none)`,
      `(tenant-a,${b},new,none)`,
      `(tenant-b,${a},own,none)`,
    ]);
  });

  test('update leaves missing members, and other principals, alone', async () => {
    const { write, stored } = await serveTable(db, owned, ownedOptions('update'));
    for (const tenant of ['tenant-a', 'tenant-b']) await write([{ id: a, name: 'first', note: 'kept' }], { tenant });
    expect(
      await write([
        { id: a, name: 'second' },
        { id: b, name: 'new' },
      ]),
    ).toBe('1 1 0');
    await write([{ id: b, note: null }]);
    expect(await stored()).toEqual([
      `(tenant-a,${a},second,kept)`,
      `(tenant-a,${b},new,)`,
      `(tenant-b,${a},first,kept)`,
    ]);
  });

  test('a target may update a few columns of rows that it could not insert', async () => {
    const { write, stored } = await start(
      'id text PRIMARY KEY, v int, name text NOT NULL, cap int DEFAULT 0, CHECK (v <= cap)',
      {
        after: `INSERT INTO % VALUES ('a', 1, 'x', 9)`,
      },
    );
    expect([await write([{ id: 'a', v: 5 }]), await stored()]).toEqual(['0 1 0', ['(a,5,x,9)']]);
  });

  test.each([
    ['skip', '1 0 1', 'x'],
    ['update', '1 1 0', 'y'],
  ])('%s takes a key twice in a batch, however it is spelt', async (action, counts, name) => {
    const { write, stored } = await serveTable(db, owned, ownedOptions(action));
    expect(
      await write([
        { id: a, name: 'x' },
        { id: a, name: 'y' },
      ]),
    ).toBe(counts);
    expect(
      await write([
        { id: b, name: 'x' },
        { id: b.toUpperCase(), name: 'y' },
      ]),
    ).toBe(counts);
    expect(await stored()).toEqual([a, b].map((id) => `(tenant-a,${id},${name},none)`));
  });

  test('two spellings of a key do not mix up which members each record has', async () => {
    const { write, stored } = await serveTable(db, owned, ownedOptions('update'));
    await write([{ id: a, name: 'x' }]);
    expect(
      await write([
        { id: a, note: 'changed' },
        { id: a.toUpperCase(), name: 'x' },
      ]),
    ).toBe('0 1 1');
    expect(await stored()).toEqual([`(tenant-a,${a},x,changed)`]);
  });

  test('a partial index leaves the rows outside it alone', async () => {
    const { write, stored } = await start('id text, v int, deleted_at date', {
      after: ['CREATE UNIQUE INDEX ON % (id) WHERE deleted_at IS NULL', `INSERT INTO % VALUES ('a', 1, '2020-01-01')`],
    });
    expect([await write([{ id: 'a' }]), await write([{ id: 'a', v: 3 }])]).toEqual(['1 0 0', '0 1 0']);
    expect(await stored()).toEqual(['(a,1,2020-01-01)', '(a,3,)']);
  });

  test.each([
    ['no index', 'CREATE INDEX ON % (id)'],
    ['a wider index', 'CREATE UNIQUE INDEX ON % (id, v)'],
    ['a deferrable constraint', 'ALTER TABLE % ADD UNIQUE (id) DEFERRABLE'],
  ])('with %s the first write fails and says so, until there is an index', async (_, after) => {
    const { write, reports, table } = await start('id text, v int', { after });
    expect(await write([{ id: 'a' }])).toBe('etl_target_failure');
    expect(reports[0].cause.message).toMatch(/no unique index on exactly \("id"\)/);
    if (/DEFERRABLE/.test(after)) return;
    await db.query(`CREATE UNIQUE INDEX ON ${table} (id)`);
    expect(await write([{ id: 'a' }])).toBe('1 0 0');
  });

  test('newerBy keeps the greatest version, within a batch too', async () => {
    const { write, stored } = await start('id text PRIMARY KEY, v int', {
      onConflict: upsertBy('id', { newerBy: 'v' }),
    });
    expect(await write([{ id: 'a' }, { id: 'a', v: 7 }, { id: 'a', v: 5 }])).toBe('1 1 1');
    for (const v of [5, 7, null, undefined]) expect(await write([{ id: 'a', v }])).toBe('0 0 1');
    expect(await stored()).toEqual(['(a,7)']);
  });

  test('an unchanged row is never rewritten', async () => {
    const { write, table } = await start('id text PRIMARY KEY, v numeric', {
      after:
        'CREATE TRIGGER same BEFORE UPDATE ON % FOR EACH ROW EXECUTE FUNCTION suppress_redundant_updates_trigger()',
    });
    const place = () => db.query(`SELECT ctid FROM ${table}`);
    await write('[{"id":"a","v":1.0}]');
    const before = await place();
    expect([await write('[{"id":"a","v":1.0}]'), await place()]).toEqual(['0 0 1', before]);
    expect(await write('[{"id":"a","v":1.00}]')).toBe('0 1 0');
  });

  test('a trigger may change the key', async () => {
    await db.query(
      `CREATE FUNCTION fold() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN NEW.id := lower(NEW.id); RETURN NEW; END'`,
    );
    const { write, stored } = await start('id text UNIQUE, v text', {
      after: 'CREATE TRIGGER fold BEFORE INSERT ON % FOR EACH ROW EXECUTE FUNCTION fold()',
    });
    expect(
      await write([
        { id: 'a', v: 1 },
        { id: 'A', v: 2 },
      ]),
    ).toBe('1 1 0');
    expect(await write([{ id: 'A' }, { id: 'B', v: 3 }])).toBe('1 0 1');
    expect(await stored()).toEqual(['(a,2)', '(b,3)']);
  });

  test('a record may take a unique value that an earlier one gives up', async () => {
    const { write, stored } = await start('id text PRIMARY KEY, v int UNIQUE', {
      after: `INSERT INTO % VALUES ('b', 1)`,
    });
    expect(
      await write([
        { id: 'b', v: 2 },
        { id: 'a', v: 1 },
      ]),
    ).toBe('1 1 0');
    expect(await stored()).toEqual(['(a,1)', '(b,2)']);
  });

  test('update of a table that is all key keeps one row', async () => {
    const { write } = await start('id text UNIQUE', { columns: ['id'] });
    expect([await write([{ id: 'a' }]), await write([{ id: 'a' }])]).toEqual(['1 0 0', '0 0 1']);
  });

  test('refuses a record without its key', async () => {
    const { write } = await start('v text UNIQUE, id text', { onConflict: { key: ['v'], action: 'skip' } });
    expect(await write([{ id: 'a' }, { id: 'b', v: null }])).toBe('/0/v missing_key,/1/v missing_key');
  });

  test.each(['text', `text GENERATED ALWAYS AS (data ->> 'id') STORED`])(
    'merges into a JSON column by a key of %s',
    async (type) => {
      const definition = `data jsonb CHECK (data ? 'y'), id ${type} UNIQUE, v int GENERATED ALWAYS AS ((data ->> 'v')::int) STORED`;
      const { write, table } = await serveTable(db, definition, {
        jsonColumn: 'data',
        onConflict: upsertBy('id', { newerBy: 'v' }),
      });
      await write('[{"id":"a","v":1,"y":9007199254740993}]');
      expect(
        await write([
          { id: 'a', v: 3 },
          { id: 'a', v: 2, z: 1 },
        ]),
      ).toBe('0 1 1');
      expect(await db.query(`SELECT id, data::text FROM ${table}`)).toEqual([
        { id: 'a', data: '{"v": 3, "y": 9007199254740993, "id": "a"}' },
      ]);
    },
  );
});

describe.runIf(hasPostgres)('rivals on PostgreSQL', () => {
  const db = useDatabase('postgres');

  test('their updates of a new key all take effect', async () => {
    const columns = ['id', ...times(8, (n) => `c${n}`)];
    const definition = `${columns.join(' text, ')} text, UNIQUE (id)`;
    const { write, stored } = await serveTable(db, definition, { columns, onConflict: upsertBy('id') });
    await Promise.all(times(8, (n) => write([{ id: 'a', [`c${n}`]: n }, { id: 'b' }])));
    expect(await stored()).toEqual(['(a,0,1,2,3,4,5,6,7)', '(b,,,,,,,,)']);
  });

  const VIEW = ['ALTER TABLE % RENAME TO %_base', 'CREATE VIEW % AS SELECT * FROM %_base'];
  const IDENTITY = 'ALTER TABLE % DROP w, ADD w int GENERATED BY DEFAULT AS IDENTITY';
  const partial = (id, v) => ({ id, [v % 2 ? 'v' : 'w']: v });
  const oneBad = (id, v) => ({ id, v: id === '0500' ? -1 : v });

  test.each([
    ['whole records', 'update', (id, v) => ({ id, v, w: v })],
    ['partial records', 'update', partial],
    ['repeated keys', 'update', (id, v) => ({ id: id.slice(0, 3), v, w: v })],
    ['skipped records', 'skip', (id, v) => ({ id, v })],
    ['partial records through a view', 'update', partial, VIEW],
    [
      'bare keys through a view, and later their values',
      'update',
      (id, v) => ({ id: id.slice(0, 3), ...(v % 2 && { v }) }),
      VIEW,
    ],
    ['records of which some omit an identity', 'update', partial, IDENTITY],
    ['a bad record', 'update', oneBad],
    ['a bad record beside a second unique index', 'update', oneBad, 'CREATE UNIQUE INDEX ON % (w)'],
    ['a bad record among skipped ones', 'skip', oneBad, 'CREATE UNIQUE INDEX ON % (w)'],
  ])('they never deadlock on %s, each in its own order', async (_, action, record, after) => {
    const options = { columns: ['id', 'v', 'w'], onConflict: { key: ['id'], action }, after };
    const api = { store: postgresStore(db.newPool()), retry: { attempts: 1 } };
    const { post, table } = await serveTable(db, 'id text PRIMARY KEY, v int CHECK (v >= 0), w int', options, api);
    const random = seededRandom(1);
    const shuffled = () => times(1000, (n) => [random(1e9), `${n}`.padStart(4, '0')]).sort(([a], [b]) => a - b);
    const send = (n) =>
      post(
        '/process?onInvalid=skip',
        shuffled().map(([v, id]) => record(id, v)),
        { key: newKey(), tenant: `t${n}` },
      );
    const answers = [...(await Promise.all(times(8, send))), ...(await Promise.all(times(8, send)))];
    expect(answers.map(({ json }) => json.rejected?.length)).toEqual(times(16, () => Number(record === oneBad)));
    // A view does not show whether a rival has inserted a row while the statement ran.
    if (after === VIEW) return;
    expect(answers.reduce((sum, { json }) => sum + json.result.inserted, 0)).toBe(await db.count(table));
  });
});
