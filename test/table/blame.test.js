import { randomBytes } from 'node:crypto';
import { tableTarget } from 'etl-contract/postgres';
import { beforeAll, describe, expect, test } from 'vitest';
import { engines, useDatabase } from '../support/database.js';
import { serve, times } from '../support/serve.js';
import { errorsOf, serveTable, upsertBy } from '../support/tables.js';

describe.each(engines)('blame on %s', (engine) => {
  const db = useDatabase(engine);
  const start = (definition, more, api) => serveTable(db, definition, { columns: ['id', 'v'], ...more }, api);
  /** Records from text such as `a:1 b`, which is an id with its `v` and one without. */
  const batch = (text) => text.split(' ').map((each) => ({ id: each.split(':')[0], v: each.split(':')[1] }));
  beforeAll(async () => {
    await db.query('CREATE TABLE parents (id int PRIMARY KEY)');
    await db.query('INSERT INTO parents VALUES (1), (2)');
    await db.query('CREATE DOMAIN small AS int NOT NULL CHECK (VALUE < 5)');
  });

  test.each([
    ['v int NOT NULL', 'b', '/1/v column_not_null'],
    ['v small', 'b', '/1/v column_not_null'],
    ['v small', 'b:7', '/1/v constraint_check'],
    ['v int CHECK (v < 5)', 'b:7', '/1/v constraint_check'],
    [`v int, CHECK (v < 5 OR id = 'x')`, 'b:7', '/1 constraint_check'],
    ['v int UNIQUE', 'b:1', '/1/v constraint_unique'],
    ['v int UNIQUE DEFERRABLE INITIALLY DEFERRED', 'b:1', '/1/v constraint_unique'],
    ['v int, EXCLUDE (v WITH =)', 'b:1', '/1/v constraint_exclusion'],
    ['v int REFERENCES parents', 'b:7', '/1/v constraint_foreign_key'],
    ['v int REFERENCES parents DEFERRABLE INITIALLY DEFERRED', 'b:7', '/1/v constraint_foreign_key'],
    ['v text, n int GENERATED ALWAYS AS (v::int) STORED', 'b:x', '/1 column_type'],
    ['v text CHECK (v::int < 5)', 'b:x', '/1 column_type'],
    ['v text UNIQUE', `b:${randomBytes(6000).toString('hex')}`, '/1 row_too_large'],
  ])('names the record that breaks %s (%#)', async (column, bad, expected) => {
    const { write, skip, stored } = await start(`id text, ${column}`);
    const records = batch(`a:1 ${bad} c:2`);
    expect([await write(records), await write(records), await stored()]).toEqual([expected, expected, []]);
    expect([await skip(records), (await stored()).length]).toEqual([expected, 2]);
  });

  test.each([
    ['its key', `id int GENERATED ALWAYS AS ((data ->> 'v')::int) STORED UNIQUE`, []],
    ['a column', `id text UNIQUE, n int GENERATED ALWAYS AS ((data ->> 'v')::int) STORED`, []],
    ['an index', 'id text UNIQUE', `CREATE INDEX ON % (((data ->> 'v')::int), (data ->> 'w'))`],
  ])('in an update, names the record for which %s cannot be computed', async (_, columns, after) => {
    const { skip } = await serveTable(db, `data jsonb, ${columns}`, {
      jsonColumn: 'data',
      onConflict: upsertBy('id'),
      after,
    });
    expect(await skip(batch('a:1 b:x c:2'))).toBe('/1 column_type');
  });

  test("the refusal's cause is the database's error", async () => {
    const { write, reports } = await start('id text, v int CONSTRAINT low CHECK (v < 5)');
    await write(batch('a:7'));
    expect(reports[0].cause).toMatchObject({ code: '23514', constraint: 'low' });
  });

  test.each([
    ['a column that nothing feeds', 'other int NOT NULL', {}],
    ['a check of such a column', 'other int DEFAULT 7 CHECK (other < 5)', {}],
    ['a default that fails', `other int DEFAULT current_setting('DateStyle')::int`, {}],
    ['an unknown principal', 'tenant int REFERENCES parents', { principalColumn: 'tenant' }],
  ])('%s is no fault of a record', async (_, column, options) => {
    const { write, skip } = await start(`id text, v int, ${column}`, options, { principal: () => '7' });
    expect([await write(batch('a:1 b:2')), await skip(batch('a:1 b:2'))]).toEqual(times(2, () => 'etl_target_failure'));
  });

  describe('a foreign key to the same table', () => {
    const tree = () =>
      start(`id text PRIMARY KEY CHECK (id <> 'bad'), v text`, {
        after: 'ALTER TABLE % ADD FOREIGN KEY (v) REFERENCES %',
      });

    test('may point to a later record, also in a ring', async () => {
      const { write, skip } = await tree();
      const records = batch('a:b b:c x:y bad y:x z:none c');
      const expected = '/3/id constraint_check,/5/v constraint_foreign_key';
      expect([await write(records), await skip(records)]).toEqual([expected, expected]);
    });

    test('spares a ring that an earlier orphan has one of the keys of', async () => {
      const { skip, stored } = await tree();
      expect([await skip(batch('a:none a:b b:a')), await stored()]).toEqual([
        '/0/v constraint_foreign_key',
        ['(a,b)', '(b,a)'],
      ]);
    });

    test.each(['a:b b:bad bad c', 'a:b b:bad bad:a c'])(
      'to a bad record is blamed only if that is left out: %s',
      async (text) => {
        const { write, skip, stored } = await tree();
        expect(await write(batch(text))).toBe('/2/id constraint_check');
        expect(await skip(batch(text))).toBe(
          '/0/v constraint_foreign_key,/1/v constraint_foreign_key,/2/id constraint_check',
        );
        expect(await stored()).toEqual(['(c,)']);
      },
    );
  });

  test('a partial record is fine after the record that inserts its key', async () => {
    const { write, skip } = await start('id text PRIMARY KEY, v int NOT NULL CHECK (v < 5)', {
      onConflict: upsertBy('id'),
    });
    expect(await write(batch('a:1 b:7 a b c'))).toBe('/1/v constraint_check,/4/v column_not_null');
    expect(await skip(batch('a:1 b:7 a b'))).toBe('/1/v constraint_check,/3/v column_not_null');
  });

  test('records that settle a deferred constraint among themselves are fine', async () => {
    const { skip, stored } = await start('id text PRIMARY KEY, v int UNIQUE DEFERRABLE INITIALLY DEFERRED', {
      onConflict: upsertBy('id'),
      after: `INSERT INTO % VALUES ('a', 1), ('b', 2), ('c', 3)`,
    });
    expect(await skip(batch('a:2 d:3 e:3 b:1 e:4'))).toBe('/1/v constraint_unique');
    expect(await stored()).toEqual(['(a,2)', '(b,1)', '(c,3)', '(e,4)']);
  });

  test('a calling target may write what a deferred constraint waits for', async () => {
    const table = await db.createTable('id text, v int REFERENCES parents DEFERRABLE INITIALLY DEFERRED');
    const write = tableTarget({ table, columns: ['id', 'v'] });
    const target = (records, context) =>
      write(records, context).then(() => context.tx.query('INSERT INTO parents VALUES (9)'));
    expect((await (await serve({ store: db.store, target })).process(batch('a:9'))).status).toBe(200);
  });

  test('for records of a calling target, it points into the record that holds them, or to none', async () => {
    const lines = tableTarget({ table: await db.createTable('qty int CHECK (qty > 0)'), columns: ['qty'] });
    const orders = [
      { id: 'a', lines: [{ qty: 1 }, { qty: 0 }] },
      { id: 'b', lines: [{ qty: 1 }] },
    ];
    for (const [flatten, expected] of [
      [(order) => order.lines, '/0/lines/1/qty constraint_check'],
      [(order) => structuredClone(order.lines), ' constraint_check'],
    ]) {
      const target = (records, context) => lines(records.flatMap(flatten), context);
      const { process } = await serve({ store: db.store, target, extendedProblems: true });
      expect(errorsOf(await process(orders))).toBe(expected);
    }
  });

  test('a refusal that a calling target catches leaves none of its rows', async () => {
    const table = await db.createTable('id text, v int CHECK (v < 5)');
    const write = tableTarget({ table, columns: ['id', 'v'] });
    const target = (records, context) => Promise.allSettled([write(records, context), write(batch('own:1'), context)]);
    await (await serve({ store: db.store, target })).process(batch('a:1 b:7 c:2'));
    expect(await db.query(`SELECT id FROM ${table}`)).toEqual([{ id: 'own' }]);
  });

  test('a refusal stops at 21 records', async () => {
    const { post } = await start('id text, v int CHECK (v < 0)');
    const { json } = await post(
      '/process?receipt=true',
      times(100, (v) => ({ id: 'a', v })),
    );
    expect([json.errors.length, json.errors_truncated]).toEqual([20, true]);
  });

  test.each([1, 2, 50])('under skip, one refusal names every bad record (each %i)', async (step) => {
    const table = await db.createTable('id text, v int CHECK (v >= 0), n inet');
    const write = tableTarget({ table, columns: ['id', 'v', 'n'] });
    let calls = 0;
    const { post } = await serve({
      store: db.store,
      target: (records, context) => ++calls && write(records, context),
    });
    const faults = [{ v: -1 }, { v: 'x' }, { v: -1 }, { n: 'x' }];
    const records = times(300, (n) => ({ id: 'a', ...(n % step === 0 && faults[(n / step) % 4]) }));
    const { json } = await post('/process?onInvalid=skip', records);
    expect(json.rejected).toEqual(times(300 / step, (n) => ({ index: n * step })));
    expect([calls, await db.count(table)]).toEqual([step === 1 ? 1 : 2, 300 - 300 / step]);
  });

  test.each([
    'v serial UNIQUE',
    'v int GENERATED BY DEFAULT AS IDENTITY UNIQUE',
    'v serial, UNIQUE (id, v)',
    'v int UNIQUE DEFAULT ceil(random())',
  ])('a collision of a value that the table made is no fault of a record: %s', async (column) => {
    const after = `INSERT INTO % SELECT 'a', generate_series(1, 50)`;
    const { write, skip } = await start(`id text, ${column}`, { after });
    const records = [{ id: 'a' }, { id: 'a' }];
    expect([await write(records), await skip(records)]).toEqual(times(2, () => 'etl_target_failure'));
    expect(await skip([{ id: 'a', v: 1 }])).toMatch(/^\/0(\/v)? constraint_unique$/);
  });

  test.each(['GENERATED ALWAYS AS IDENTITY', 'GENERATED ALWAYS AS (length(id)) STORED'])(
    'a member for a column that is %s is refused in so many words',
    async (how) => {
      const { write, reports } = await start(`id text, v int ${how}`);
      expect(await write([{ id: 'a' }, { id: 'b', v: 1 }])).toBe('/1/v column_generated');
      expect(reports[0].cause.message).toContain('"v" is GENERATED ALWAYS');
      expect(await write([{ id: 'a' }])).toBe('1 0 0');
    },
  );

  test('a record that feeds no column is refused, though extra members are ignored', async () => {
    const { write } = await start('id text, v int', { columns: ['v'], ignoreExtraMembers: true });
    expect(
      await write([
        { id: 'a', v: null },
        { id: 'b', features: [] },
      ]),
    ).toBe('/1 no_known_member');
  });

  if (engine !== 'pglite') return;
  describe('what is new in PostgreSQL 18', () => {
    test('RESTRICT names the record that changes what other rows point to', async () => {
      const after = [
        `INSERT INTO % VALUES ('a', 1)`,
        'CREATE TABLE %_child (v int REFERENCES % (v) ON UPDATE RESTRICT)',
        'INSERT INTO %_child VALUES (1)',
      ];
      const options = { columns: ['id', 'v'], onConflict: upsertBy('id'), after };
      const { skip } = await serveTable(db, 'id text PRIMARY KEY, v int UNIQUE', options);
      expect(
        await skip([
          { id: 'b', v: 3 },
          { id: 'a', v: 2 },
        ]),
      ).toBe('/1/v constraint_foreign_key');
    });

    test('WITHOUT OVERLAPS names the record that overlaps, and is no key for onConflict', async () => {
      const definition = 'id text, room int4range, days daterange, PRIMARY KEY (room, days WITHOUT OVERLAPS)';
      const options = { columns: ['id', 'room', 'days'] };
      const records = ['01', '05'].map((day) => ({ id: 'a', room: '[1,2)', days: `[2026-01-${day},2026-02-01)` }));
      expect(await (await serveTable(db, definition, options)).skip(records)).toBe('/1 constraint_exclusion');
      const upsert = await serveTable(db, definition, { ...options, onConflict: upsertBy(['room', 'days']) });
      expect(await upsert.write(records)).toBe('etl_target_failure');
      expect(upsert.reports[0].cause.message).toMatch(/no unique index on exactly/);
    });
  });
});
