import { tableTarget } from 'etl-contract/postgres';
import { beforeAll, describe, expect, test } from 'vitest';
import { engines, uniqueName, useDatabase } from '../../support/database.js';
import { newKey, serve, times } from '../../support/serve.js';

describe.each(engines)('tableTarget on %s', (engine) => {
  const db = useDatabase(engine);
  beforeAll(async () => {
    await db.query(`CREATE TYPE mood AS ENUM ('glad', 'sad')`);
    await db.query('CREATE DOMAIN code AS varchar(3)');
    await db.query('CREATE TYPE pair AS (n numeric(4,2), note text)');
    await db.query('CREATE DOMAIN price AS numeric(6,2) NOT NULL DEFAULT 9 CHECK (VALUE >= 0)');
  });

  async function start(definition, options, apiOptions) {
    const table = await db.createTable(definition);
    const target = tableTarget({ table, ...options });
    const server = await serve({ store: db.store, target, extendedProblems: true, ...apiOptions });
    const stored = async () => (await db.query(`SELECT t::text AS row FROM ${table} t`)).map(({ row }) => row).sort();
    return { ...server, table, stored };
  }
  const errorsOf = ({ json }) => json?.errors?.map(({ pointer, rule }) => `${pointer} ${rule}`).join();

  test.each([
    ['integer', { 1: '1', '1.0': '1', '1e3': '1000', '"-7"': '-7' }, ['1.5', '2147483648', '"007"', 'true', '""']],
    ['bigint', { '9223372036854775807': '9223372036854775807' }, ['9223372036854775808']],
    [
      'numeric(12,2)',
      { 1.5: '1.50', '"1.010"': '1.01', 9999999999.99: '9999999999.99', 0: '0.00' },
      ['1.005', '1e10', '"NaN"'],
    ],
    ['numeric', { '99999999999999.99': '99999999999999.99' }, ['"Infinity"']],
    ['price', { 1.25: '1.25' }, ['1.255']],
    ['float8', { 0.1: '0.1', '37.774929999999998': '37.77493' }, ['9007199254740993', '1e400', '1e-400', '"NaN"']],
    ['real', { 0.1: '0.1' }, ['16777217', '1e39']],
    ['varchar(3)', { '"😀😀😀"': '😀😀😀', 12: '12' }, ['"abcd"', '"abc "', '{}']],
    ['char(2)', { '"ab"': 'ab' }, ['"abc"']],
    [
      'text',
      { '"\'); DROP TABLE x; --"': "'); DROP TABLE x; --", '"false"': 'false', '9007199254740993': '9007199254740993' },
      ['[1]'],
    ],
    ['boolean', { false: 'false', true: 'true' }, ['"yes"', '1']],
    ['uuid', { '"0123ABCD-0000-0000-0000-000000000000"': '0123abcd-0000-0000-0000-000000000000' }, ['"x"']],
    [
      'date',
      { '"2024-02-29"': '2024-02-29' },
      ['"01/02/2026"', '"2026-02-30"', '"today"', '"2026-01-02T10:00:00"', '20260102'],
    ],
    [
      'timestamp(3)',
      { '"2026-01-02T10:00:00.120000"': '2026-01-02 10:00:00.12', '"2026-01-02"': '2026-01-02 00:00:00' },
      ['"2026-01-02T10:00:00+02:00"', '"2026-01-02T10:00:00Z"', '"2026-01-02T10:00:00.1234"', '"2026-01-02T23:59:60"'],
    ],
    ['time', { '"10:00"': '10:00:00' }, ['"10:00Z"', '"4 PM"']],
    ['interval(0)', { '"P1DT2H"': '1 day 02:00:00' }, ['"1 day"', '"PT1.5S"']],
    ['jsonb', { '{"n":9007199254740993}': '{"n": 9007199254740993}', '"s"': '"s"', false: 'false' }, []],
    ['code[]', { '["ab"]': '{ab}' }, ['["abcd"]']],
    ['pair', { '"(1.50,a)"': '(1.50,a)' }, ['"(1.005,a)"']],
    ['oid', { 1: '1' }, ['-1']],
    ['daterange', { '"[2026-01-02,2026-01-04]"': '[2026-01-02,2026-01-05)', '"empty"': 'empty' }, ['"[01/02/2026,)"']],
    ['tsrange', { '"[2026-01-02T10:00:00,)"': '["2026-01-02 10:00:00",)' }, ['"[2026-01-02T10:00:00+05:00,)"']],
    ['mood', { '"glad"': 'glad' }, ['"mad"']],
    ['inet', { '"127.0.0.1"': '127.0.0.1/32' }, ['"localhost"']],
    ['bit(3)', { '"101"': '101' }, ['"1010"']],
    ['text[]', { '["a\\"b","NULL",null]': '{"a\\"b","NULL",NULL}', '[]': '{}' }, ['"a"', '[["a"],"b"]']],
    ['numeric(4,1)[]', { '[[1,2],[3,4.5]]': '{{1.0,2.0},{3.0,4.5}}' }, ['[1.25]']],
  ])('a column of %s stores a value as it is, or refuses it on both routes', async (type, good, bad) => {
    const { post, table } = await start(`id text, v ${type}`, { columns: ['id', 'v'] });
    for (const [literal, expected] of Object.entries(good)) {
      // The second batch mixes shapes, which takes another statement.
      for (const more of ['', ',{"id":"other"}']) {
        await db.query(`DELETE FROM ${table}`);
        expect([literal, (await post('/process', `[{"id":"a","v":${literal}}${more}]`)).status]).toEqual([
          literal,
          200,
        ]);
        expect(await db.query(`SELECT v::text FROM ${table} WHERE id = 'a'`)).toEqual([{ v: expected }]);
      }
    }
    for (const literal of bad) {
      for (const path of ['/process', '/jobs']) {
        const answer = await post(path, `[{"id":"a"},{"id":"b","v":${literal}},{"id":"c"}]`, { key: newKey() });
        expect([literal, answer.status, errorsOf(answer)]).toEqual([
          literal,
          422,
          expect.stringMatching(/^\/1\/v column_/),
        ]);
      }
    }
  });

  test('a timestamptz needs an offset, and keeps the instant', async () => {
    const { process, table } = await start('id text, at timestamptz', { columns: ['id', 'at'] });
    expect(errorsOf(await process([{ id: 'a', at: '2026-01-02T10:00:00' }]))).toBe('/0/at column_time_zone');
    await process([{ id: 'a', at: '2026-01-02T10:00:00+02:00' }]);
    expect(await db.query(`SELECT at FROM ${table}`)).toEqual([{ at: new Date('2026-01-02T08:00:00Z') }]);
  });

  test('sees a changed column at once', async () => {
    const { process, table } = await start('id text, v numeric(6,3)', { columns: ['id', 'v'] });
    expect((await process([{ id: 'a', v: 1.005 }])).status).toBe(200);
    await db.query(`ALTER TABLE ${table} ALTER v TYPE numeric(6,2)`);
    expect((await process([{ id: 'a', v: 1.005 }])).status).toBe(422);
  });

  test('a missing member gets the default, and null stays null', async () => {
    const columns = { id: 'id', note: 'constructor', cost: 'cost' };
    const { process, stored } = await start(`n serial, id text, note text DEFAULT 'none', cost price`, { columns });
    await process([{ id: 'a' }, { id: 'b', constructor: null }, { id: 'c', constructor: 'x', cost: 1 }]);
    await process([{ id: 'd' }]);
    expect(await stored()).toEqual(['(1,a,none,9.00)', '(2,b,,9.00)', '(3,c,x,1.00)', '(4,d,none,9.00)']);
  });

  test('refuses extra members unless told to ignore them, and none sets the principal', async () => {
    const options = { columns: ['id'], principalColumn: 'tenant' };
    const strict = await start('id text, tenant text', options);
    expect(errorsOf(await strict.process([{ id: 'a', tenant: 'b' }]))).toBe('/0/tenant unknown_member');
    const lenient = await start('id text, tenant text', { ...options, ignoreExtraMembers: true });
    await lenient.process([{ id: 'a', tenant: 'b' }]);
    expect(await lenient.stored()).toEqual(['(a,tenant-a)']);
  });

  test('a violated constraint or a missing column is etl_target_failure, and stores nothing', async () => {
    const { process, stored } = await start('id text PRIMARY KEY, cost price', { columns: ['id', 'cost'] });
    for (const bad of [{ id: 'a' }, { id: 'b', cost: -1 }, { id: 'b', cost: null }]) {
      expect((await process([{ id: 'a' }, bad])).code).toBe('etl_target_failure');
    }
    expect(await stored()).toEqual([]);
    const misfit = await start('id text', { columns: ['id', 'gone'] });
    expect((await misfit.process([{ id: 'a' }])).code).toBe('etl_target_failure');
    expect(misfit.reports[0].cause.message).toMatch(/no column "gone"/);
  });

  describe('onConflict', () => {
    const definition = `tenant text, id uuid, name text NOT NULL, note text DEFAULT 'none', PRIMARY KEY (tenant, id)`;
    const options = (action) => ({
      columns: ['id', 'name', 'note'],
      principalColumn: 'tenant',
      onConflict: { key: ['tenant', 'id'], action },
    });
    const [a, b] = ['a', 'b'].map((letter) => `${letter.repeat(8)}-0000-0000-0000-000000000000`);

    test('skip keeps the first row of each principal', async () => {
      const { process, stored } = await start(definition, options('skip'));
      await process([{ id: a, name: 'first' }]);
      await process([
        { id: a, name: 'second' },
        { id: b, name: 'new' },
      ]);
      await process([{ id: a, name: 'own' }], { tenant: 'tenant-b' });
      expect(await stored()).toEqual([
        `(tenant-a,${a},first,none)`,
        `(tenant-a,${b},new,none)`,
        `(tenant-b,${a},own,none)`,
      ]);
    });

    test('update leaves missing members, and other principals, alone', async () => {
      const { process, stored } = await start(definition, options('update'));
      for (const tenant of ['tenant-a', 'tenant-b'])
        await process([{ id: a, name: 'first', note: 'kept' }], { tenant });
      await process([
        { id: a, name: 'second' },
        { id: b, name: 'new' },
      ]);
      await process([{ id: b, note: null }]);
      expect(await stored()).toEqual([
        `(tenant-a,${a},second,kept)`,
        `(tenant-a,${b},new,)`,
        `(tenant-b,${a},first,kept)`,
      ]);
    });

    test('rival updates of a new key all take effect', async () => {
      const columns = ['id', ...times(8, (n) => `c${n}`)];
      const { process, stored } = await start(`${columns.join(' text, ')} text, UNIQUE (id)`, {
        columns,
        onConflict: { key: ['id'], action: 'update' },
      });
      await Promise.all(times(8, (n) => process([{ id: 'a', [`c${n}`]: n }])));
      expect(await stored()).toEqual(['(a,0,1,2,3,4,5,6,7)']);
    });

    test.each(['skip', 'update'])('%s refuses a key twice in a batch, however it is spelt', async (action) => {
      const { post } = await start(definition, options(action));
      for (const path of ['/process', '/jobs']) {
        const answer = await post(
          path,
          [
            { id: a, name: 'x' },
            { id: a.toUpperCase(), name: 'y' },
          ],
          { key: newKey() },
        );
        expect(errorsOf(answer)).toBe('/1 duplicate_key');
      }
    });

    test('two spellings of a principal cannot share rows', async () => {
      const { process, stored } = await start(definition.replace('tenant text', 'tenant bigint'), options('update'));
      await process([{ id: a, name: 'first' }], { tenant: '1000' });
      expect((await process([{ id: a, name: 'second' }], { tenant: '1e3' })).status).toBe(500);
      expect(await stored()).toEqual([`(1000,${a},first,none)`]);
    });

    test('update never acknowledges a record that it dropped', async () => {
      const onConflict = { key: ['id'], action: 'update' };
      const { process, table } = await start('id text UNIQUE, v text', { columns: ['id', 'v'], onConflict });
      await db.query(
        `CREATE FUNCTION fold() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN NEW.id := lower(NEW.id); RETURN NEW; END'`,
      );
      await db.query(`CREATE TRIGGER fold BEFORE INSERT ON ${table} FOR EACH ROW EXECUTE FUNCTION fold()`);
      expect([(await process([{ id: 'A', v: 1 }])).status, (await process([{ id: 'A', v: 2 }])).status]).toEqual([
        200, 500,
      ]);
    });

    test('update of a table that is all key keeps one row', async () => {
      const { process, stored } = await start('id text UNIQUE', {
        columns: ['id'],
        onConflict: { key: ['id'], action: 'update' },
      });
      expect([(await process([{ id: 'a' }])).status, (await process([{ id: 'a' }])).status, await stored()]).toEqual([
        200,
        200,
        ['(a)'],
      ]);
    });

    test('refuses a record without its key', async () => {
      const { process } = await start('code text UNIQUE, id text', {
        columns: ['id', 'code'],
        onConflict: { key: ['code'], action: 'skip' },
      });
      expect(errorsOf(await process([{ id: 'a' }, { id: 'b', code: null }]))).toBe(
        '/0/code missing_key,/1/code missing_key',
      );
    });

    test.each(['text', `text GENERATED ALWAYS AS (data ->> 'id') STORED`])(
      'merges into a JSON column by a key of %s',
      async (type) => {
        const { process, table } = await start(`data jsonb, id ${type} UNIQUE`, {
          jsonColumn: 'data',
          onConflict: { key: ['id'], action: 'update' },
        });
        await process('[{"id":"a","x":1,"y":9007199254740993}]');
        await process([{ id: 'a', x: 2 }]);
        expect(errorsOf(await process([{ id: 'b' }, { id: 'b' }]))).toBe('/1 duplicate_key');
        expect(await db.query(`SELECT id, data::text FROM ${table}`)).toEqual([
          { id: 'a', data: '{"x": 2, "y": 9007199254740993, "id": "a"}' },
        ]);
      },
    );
  });

  test('quotes every name', async () => {
    const schema = uniqueName('My Schema');
    await db.query(`CREATE SCHEMA "${schema}"`);
    await db.query(`CREATE TABLE "${schema}"."a""; --" ("Se""lect" jsonb, "$1" uuid, "order" text)`);
    const tenant = newKey();
    for (const options of [{ jsonColumn: 'Se"lect' }, { columns: { order: 'id' } }]) {
      const target = tableTarget({ table: `${schema}.a"; --`, principalColumn: '$1', ...options });
      const server = await serve({ store: db.store, target, principal: () => tenant });
      await server.process([{ id: 'a' }]);
      server.startWorker();
      await server.waitFor(await server.submit([{ id: 'b' }]), 'SUCCEEDED');
    }
    expect(await db.count(`"${schema}"."a""; --" WHERE "$1" = $1`, [tenant])).toBe(4);
  });

  test('called by another target, it writes the records that it is given', async () => {
    const table = await db.createTable('data jsonb, id text, at timestamptz');
    const targets = [tableTarget({ table, jsonColumn: 'data' }), tableTarget({ table, columns: ['id', 'at'] })];
    const target = async (records, context) => {
      for (const each of targets) await each([{ ...records[1], at: new Date(0) }], context);
    };
    await (await serve({ store: db.store, target })).process([{ id: 'a' }, { id: 'b' }]);
    expect(await db.query(`SELECT coalesce(id, data ->> 'id') AS id FROM ${table}`)).toEqual([
      { id: 'b' },
      { id: 'b' },
    ]);
  });

  test.each(['one shape', 'mixed shapes'])(
    'commits 10,000 records of ten columns in %s, in a few statements',
    async (shapes) => {
      const columns = ['id', ...times(9, (n) => `c${n}`)];
      const table = await db.createTable(`id text, ${times(9, (n) => `c${n} integer DEFAULT 1`)}`);
      let statements = 0;
      const write = tableTarget({ table, columns });
      const target = (records, { tx }) =>
        write(records, { tx: { query: (...args) => ++statements && tx.query(...args) } });
      const { process } = await serve({ store: db.store, target, maxBatchRecords: 10_000, maxPayloadBytes: 4_000_000 });
      const record = (n) => ({
        ...Object.fromEntries(columns.map((name) => [name, 1])),
        id: `r${n}`,
        c3: shapes === 'one shape' || n % 2 ? 1 : undefined,
      });
      expect((await process(times(10_000, record), { key: newKey() })).status).toBe(200);
      expect(await db.count(`${table} WHERE c3 + c8 = 2`)).toBe(10_000);
      expect(statements).toBeLessThan(10);
    },
  );
});

test.each([
  [{}, /either/],
  [{ jsonColumn: 'd', columns: ['a'] }, /either/],
  [{ columns: [] }, /"columns"/],
  [{ columns: ['a', 'a'] }, /"columns"/],
  [{ jsonColumn: 'x'.repeat(64) }, /"jsonColumn"/],
  [{ jsonColumn: 'd', colour: 1 }, /"colour"/],
  [{ columns: ['a', 'p'], principalColumn: 'p' }, /"principalColumn"/],
  [
    { columns: ['a'], principalColumn: 'p', onConflict: { key: ['a'], action: 'skip' } },
    /must include "principalColumn"/,
  ],
  [{ columns: ['a'], onConflict: { key: ['b'], action: 'skip' } }, /"onConflict"/],
  [{ columns: ['a'], onConflict: { key: ['a'], action: 'merge' } }, /"action"/],
])('tableTarget refuses the options %j', (options, message) => {
  expect(() => tableTarget({ table: 't', ...options })).toThrow(message);
});
