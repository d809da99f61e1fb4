import { randomBytes } from 'node:crypto';
import { postgresStore } from 'etl-contract/postgres';
import { describe, expect, test } from 'vitest';
import { engines, hasPostgres, useDatabase } from '../support/database.js';
import { seededRandom } from '../support/random.js';
import { newKey, times } from '../support/serve.js';
import { serveTable, trigger, upsertBy } from '../support/tables.js';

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

  test.each([
    ['without nulls', 2, 'int', [undefined, 1, 2]],
    ['with nulls', 2, 'int', [undefined, null, 1]],
    ['with nulls in many columns', 12, 'int', [undefined, null, 1]],
    ['for columns with a default', 2, 'int DEFAULT 9', [undefined, 1, 2]],
    ['that are completed from their rows', 2, 'int NOT NULL', [undefined, 1, 2]],
    ['with nulls that are completed from their rows', 2, 'int CHECK (c0 > 0)', [undefined, null, 1]],
  ])('each of many partial records %s changes only its own members', async (_, width, type, values) => {
    const names = times(width, (n) => `c${n}`);
    const { write, table } = await start(`id text PRIMARY KEY, ${names.map((name) => `${name} ${type}`)}`, {
      columns: ['id', ...names],
      after: `INSERT INTO % SELECT generate_series(100, 299), ${names.map(() => 5)}`,
    });
    const random = seededRandom(3);
    const recordOf = (id, makeValue) => ({ id, ...Object.fromEntries(names.map((name) => [name, makeValue()])) });
    const expected = times(200, (n) => recordOf(`${299 - n}`, () => 5));
    // PostgreSQL changes to a generic plan after five runs.
    for (let run = 0; run < 7; run++) {
      const records = expected.map(({ id }) => recordOf(id, () => values[random(3)]));
      expect(await write(records, { key: newKey() })).toMatch(/^0 \d+ \d+$/);
      for (const [n, record] of records.entries()) Object.assign(expected[n], JSON.parse(JSON.stringify(record)));
      expect(await db.query(`SELECT * FROM ${table} ORDER BY id DESC`)).toEqual(expected);
    }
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

  test.each([
    ['timestamptz', '2026-01-01T00:00:00.000000100Z', 'column_precision', '2026-01-01T00:00:00.000001000Z'],
    ['timestamp', '2026-01-01T00:00:00.0000001', 'column_precision', '2026-01-01T00:00:00.0000010'],
    ['time', '10:00:00.0000001', 'column_precision', '10:00:00.000001'],
    ['interval', 'PT0.0000001S', 'column_precision', 'PT0.0000010S'],
    ['tsrange', '[2026-01-01T00:00:00.0000001,)', 'column_precision', '[2026-01-01T00:00:00.000001,)'],
    ['real', '0.1000000001', 'column_precision', '0.1'],
    ['float8', '0.10000000000000000001', 'column_precision', '0.10000000000000001'],
    ['timestamptz', '2026-03-29T02:30', 'column_time_zone', '2026-03-29T03:30'],
    ['timestamptz', '2026-03-29 02:00:00', 'column_time_zone', '2026-10-25T02:30'],
  ])('a key of %s is never changed to fit: %s', async (type, changed, rule, kept) => {
    const options = { timeZone: 'Europe/Berlin' };
    const keyed = await start(`id text, v ${type} UNIQUE`, { ...options, onConflict: upsertBy('v') });
    const records = [changed, kept].map((v) => ({ id: 'a', v }));
    expect([await keyed.skip(records), await db.count(keyed.table)]).toEqual([`/0/v ${rule}`, 1]);
    expect(
      await (await serveTable(db, `id text, v ${type}`, { columns: ['id', 'v'], ...options })).write(records),
    ).toBe('2 0 0');
  });

  describe('a key with hundreds of versions', () => {
    const definition = 'id text PRIMARY KEY, v int NOT NULL CHECK (v >= 0), w int, CHECK (w <= v)';
    const options = { columns: ['id', 'v', 'w'], onConflict: upsertBy('id') };

    test('has each judged against the one before, and counted', async () => {
      const { post, stored } = await serveTable(db, definition, options);
      // The first 100 cannot insert a row. After that, `w` may only follow the `v` of the record before.
      const version = (n) => (n < 100 ? { w: 1 } : n % 2 ? { w: n % 50 === 49 ? n : n - 1 } : { v: n });
      const records = times(400, (n) => ({ id: 'a', ...version(n) }));
      const { json } = await post('/process?onInvalid=skip', [...records, { id: 'a', v: 398 }]);
      const bad = [...times(100, (n) => n), 149, 199, 249, 299, 349, 399];
      expect(json.rejected.map(({ index }) => index)).toEqual(bad);
      expect([json.result, await stored()]).toEqual([{ inserted: 1, updated: 293, unchanged: 1 }, ['(a,398,396)']]);
    });

    test('keeps a large value that only an early version has', async () => {
      const { write, table } = await serveTable(db, 'id text PRIMARY KEY, data jsonb', {
        jsonColumn: 'data',
        onConflict: upsertBy('id'),
      });
      const large = randomBytes(8000).toString('hex');
      expect(await write(times(300, (v) => ({ id: 'a', v, ...(v === 100 && { large }) })))).toBe('1 299 0');
      expect(await db.query(`SELECT data FROM ${table}`)).toEqual([{ data: { id: 'a', v: 299, large } }]);
    });

    test('leaves alone a column that none of them has', async () => {
      const { write } = await serveTable(
        db,
        'id text PRIMARY KEY, v int, w int GENERATED ALWAYS AS (v + 1) STORED',
        options,
      );
      expect(await write(times(300, (v) => ({ id: 'a', v })))).toBe('1 299 0');
    });

    test('takes the action of a foreign key for each', async () => {
      const after = [
        `INSERT INTO % VALUES ('a', 0, 1)`,
        'CREATE TABLE %_child (w int REFERENCES % (w) ON UPDATE SET NULL)',
        'INSERT INTO %_child VALUES (1)',
      ];
      const { write, table } = await serveTable(db, 'id text PRIMARY KEY, v int, w int UNIQUE', { ...options, after });
      await write(times(300, (v) => ({ id: 'a', v, w: v === 100 ? 2 : 1 })));
      expect(await db.query(`SELECT w FROM ${table}_child`)).toEqual([{ w: null }]);
    });

    test('fires a trigger for each', async () => {
      const after = ['CREATE TABLE %_log (v int)', ...trigger('AFTER UPDATE', 'INSERT INTO %_log VALUES (NEW.v)')];
      const { write, table } = await serveTable(db, definition, { ...options, after });
      expect(await write(times(300, (v) => ({ id: 'a', v })))).toBe('1 299 0');
      expect(await db.count(`${table}_log`)).toBe(299);
    });
  });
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

describe('with a principalColumn, values that only the database can judge', () => {
  const db = useDatabase();
  test.each([
    ['a column', 'v inet', 'CREATE UNIQUE INDEX ON % (tenant, id)', ['id'], '10.0.0.1', '/1/v'],
    ['a key', 'v text', 'CREATE UNIQUE INDEX ON % (tenant, (v::int))', ['v'], '1', '/1'],
  ])('are judged in %s', async (_, column, after, key, v, pointer) => {
    const options = {
      columns: ['id', 'v'],
      principalColumn: 'tenant',
      onConflict: upsertBy(['tenant', ...key]),
      after,
    };
    const server = await serveTable(db, `tenant text, id text, ${column}`, options);
    expect(
      await server.write([
        { id: 'a', v },
        { id: 'b', v: 'x' },
      ]),
    ).toBe(`${pointer} column_type`);
    await server.submit([{ id: 'a', v }]);
  });
});
