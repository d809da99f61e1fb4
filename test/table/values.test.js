import { execFileSync } from 'node:child_process';
import { postgresStore, tableTarget } from 'etl-contract/postgres';
import { beforeAll, describe, expect, test } from 'vitest';
import { engines, hasPostgres, useDatabase } from '../support/database.js';
import { newKey, serve } from '../support/serve.js';
import { errorsOf, serveTable, upsertBy } from '../support/tables.js';

// Each case has a column type, the JSON texts that it takes with what it stores for each, and the texts that it refuses, by
// their rule without its `column_`. A type with a quick path also needs `samples` in test/support/two-ways.js.
const cases = [
  [
    'integer',
    { 1: '1', '1.0': '1', '1e3': '1000', '"-7"': '-7' },
    { integer: ['1.5', '"007"', 'true', '""'], range: ['2147483648', '1e900'] },
  ],
  ['bigint', { '-9223372036854775808': '-9223372036854775808' }, { range: ['9223372036854775808'] }],
  [
    'numeric(12,2)',
    { 1.5: '1.50', '"-.5"': '-0.50', '"1.010"': '1.01', 9999999999.99: '9999999999.99', 0: '0.00', 0.07: '0.07' },
    { precision: ['1.005', '1e-7', '0.30000000000000004'], range: ['1e10'], number: ['"NaN"', '"."', '"1,5"'] },
  ],
  [
    'numeric',
    { '99999999999999.99': '99999999999999.99', '100.00': '100.00', '0.0': '0.0', '1.50e1': '15.0' },
    { number: ['"Infinity"'] },
  ],
  ['price', { 1.25: '1.25' }, { precision: ['1.255'], not_null: ['null'] }],
  ['money', { 12.34: '$12.34', '"-1e2"': '-$100.00' }, { precision: ['1.005'], range: ['1e18'] }],
  [
    'float8',
    { 0.1: '0.1', '37.774929999999998': '37.77493', '0.12345678901234567890': '0.12345678901234568', '-0.0': '-0' },
    { precision: ['9007199254740993'], range: ['1e400', '1e-400'], number: ['"NaN"'] },
  ],
  [
    'real',
    { 0.1: '0.1', 40.922326: '40.922325', '1e30': '1e+30' },
    { precision: ['16777217'], range: ['1e39', '1e-46'] },
  ],
  ['varchar(3)', { '"😀😀😀"': '😀😀😀', 12: '12' }, { length: ['"abcd"', '"abc "', '1.00'], text: ['{}'] }],
  ['char(2)', { '"ab"': 'ab' }, { length: ['"abc"'] }],
  [
    'text',
    {
      '"\'); DROP TABLE x; --"': "'); DROP TABLE x; --",
      '""': '',
      '"a\\u001fb"': 'a\x1fb',
      '"\\u001E"': '\x1e',
      '9007199254740993': '9007199254740993',
      '1.10': '1.10',
      '1E5': '1E5',
      '-0': '-0',
      '0.00000010': '0.00000010',
      ' 0.0000001': '0.0000001',
      true: 'true',
    },
    { text: ['[1]'] },
  ],
  [
    'boolean',
    {
      false: 'false',
      '"true"': 'true',
      1: 'true',
      '0.0': 'false',
      '"0"': 'false',
      '"t"': 'true',
      '"FALSE"': 'false',
      '"yes"': 'true',
    },
    { boolean: ['2', '-1', '""', '"tr"', '"null"', '[true]'] },
  ],
  ['uuid', { '"0123ABCD-0000-0000-0000-000000000000"': '0123abcd-0000-0000-0000-000000000000' }, { uuid: ['"x"'] }],
  ['bytea', { '"\\\\x0aFF"': '\\x0aff' }, { bytes: ['"\\\\x0"', '"0a"'] }],
  [
    'date',
    {
      '"Jan 15 2026"': '2026-01-15',
      '"2024-02-29"': '2024-02-29',
      '"2012-01-01T00:00:00.000"': '2012-01-01',
      '"-infinity"': '-infinity',
    },
    {
      date_format: [
        '"01/02/2026"',
        '"2026-02-29"',
        '"today"',
        '"2026-01-02T00:00:01"',
        '"2026-01-02T00:00+02"',
        '20260102',
      ],
    },
  ],
  [
    'timestamp(3)',
    {
      '"2026-01-02T10:00:00.120000"': '2026-01-02 10:00:00.12',
      '"2026-01-02T10:00:07.123Z"': '2026-01-02 10:00:07.123',
      '"2026-01-02"': '2026-01-02 00:00:00',
    },
    {
      no_time_zone: ['"2026-01-02T10:00:00+02:00"'],
      precision: ['"2026-01-02T10:00:00.1234"', '"2026-01-02T10:00:00.1230001Z"'],
      timestamp_format: ['"2026-01-02T23:59:60"', '"2026-04-31T10:00"'],
    },
  ],
  [
    'timestamptz',
    {
      '"2026-01-02T10:00:07.1234561Z"': '2026-01-02 10:00:07.123456+00',
      '"2026-01-02T10:00:00+02:00"': '2026-01-02 08:00:00+00',
      '"1900-01-01T00:19:32+00:19:32"': '1900-01-01 00:00:00+00',
      '"infinity"': 'infinity',
    },
    { time_zone: ['"2026-01-02T10:00:00"', '"2026-01-02"'], timestamp_format: ['"now"', '1767348000'] },
  ],
  [
    'time(0)',
    {
      '"10:00"': '10:00:00',
      '"24:00:00"': '24:00:00',
      '"9:05"': '09:05:00',
      '"12:05 am"': '00:05:00',
      '"4:05:06 PM UTC"': '16:05:06',
    },
    { no_time_zone: ['"10:00+01"'], time_format: ['"4 PM"', '"13:00 PM"', '"25:00"'], precision: ['"10:00:00.5"'] },
  ],
  ['timetz', { '"10:00+01"': '10:00:00+01' }, { time_zone: ['"10:00"'] }],
  [
    'interval(0)',
    {
      '"P1DT2H"': '1 day 02:00:00',
      '"1 day 02:00:00"': '1 day 02:00:00',
      '"-1 years -2 mons +3 days -00:05:06"': '-1 years -2 mons +3 days -00:05:06',
    },
    { interval_format: ['"1 fortnight"', '"5"', '""'], precision: ['"PT1.5S"'] },
  ],
  [
    'jsonb',
    { '{"n":9007199254740993,"m":4.2500}': '{"m": 4.2500, "n": 9007199254740993}', '"s"': '"s"', '1.0': '1.0' },
    {},
  ],
  ['json', { '{"b":1, "2":1.0}': '{"b":1, "2":1.0}' }, {}],
  ['jsonb[]', { '[[1.0],{"a":null}]': '{[1.0],"{\\"a\\": null}"}' }, {}],
  ['code[]', { '["ab"]': '{ab}' }, { length: ['["abcd"]'] }],
  ['pair', { '"(1.50,a)"': '(1.50,a)' }, { type: ['"(1.005,a)"'] }],
  ['oid', { 1: '1' }, { range: ['-1'] }],
  [
    'daterange',
    { '"[2026-01-02,2026-01-04]"': '[2026-01-02,2026-01-05)', '"empty"': 'empty' },
    { date_format: ['"[01/02/2026,)"'], type: ['"[2026-01-02,2025-01-02)"'] },
  ],
  [
    'tsrange',
    { '"[2026-01-02T10:00:00,)"': '["2026-01-02 10:00:00",)' },
    { no_time_zone: ['"[2026-01-02T10:00:00+05:00,)"'] },
  ],
  ['mood', { '"glad"': 'glad' }, { enum: ['"mad"'] }],
  ['inet', { '"127.0.0.1"': '127.0.0.1/32' }, { type: ['"localhost"'] }],
  ['bit(3)', { '"101"': '101' }, { type: ['"1010"'] }],
  [
    'text[]',
    { '["a\\"b","NULL",null,1.10]': '{"a\\"b","NULL",NULL,1.10}', '[]': '{}', '"[1.10, \\"a\\"]"': '{1.10,a}' },
    { array: ['"a"', '"[1"', '"[1],[2]"', '"[\\"\\\\u0000\\"]"', '[["a"],"b"]', '["a",["b"]]', '[[]]'] },
  ],
  [
    'varchar(4)[]',
    { '"{}"': '{}', '"{ a b , null,\\"NULL\\", \\"\\" }"': '{"a b",NULL,"NULL",""}', '"{{1},{2}}"': '{{1},{2}}' },
    {
      array: ['{a', '{a,}', '{a}b', '{"a}', '{"\\a}', '{a\\,b}', '{"a":1}', '{{a},b}', '[0:1]={a,b}'].map((text) =>
        JSON.stringify(text),
      ),
      length: ['"{abcde}"'],
    },
  ],
  ['numeric(4,1)[]', { '[[1,2],[3,4.5]]': '{{1.0,2.0},{3.0,4.5}}' }, { precision: ['[1.25]'], array: ['[[1],[2,3]]'] }],
];

describe.each(engines)('values on %s', (engine) => {
  const db = useDatabase(engine);
  beforeAll(async () => {
    await db.query(`CREATE TYPE mood AS ENUM ('glad', 'sad')`);
    await db.query('CREATE DOMAIN code AS varchar(3)');
    await db.query('CREATE TYPE pair AS (n numeric(4,2), note text)');
    await db.query('CREATE DOMAIN price AS numeric(6,2) NOT NULL DEFAULT 9 CHECK (VALUE >= 0)');
  });
  const printed = async (table) =>
    (await db.query(`SELECT set_config('TimeZone', 'UTC', true), v::text FROM ${table} WHERE id = 'a'`))[0]?.v;

  test.each(cases)('a column of %s stores a value as it is, or refuses it on both routes', async (type, good, bad) => {
    const options = { columns: ['id', 'v'], onConflict: upsertBy('id') };
    const { post, write, table } = await serveTable(db, `id text PRIMARY KEY, v ${type}`, options);
    for (const [literal, expected] of Object.entries(good)) {
      // One record, several, and several of mixed shapes each take another statement.
      for (const more of ['', `,{"id":"b","v":${literal}}`, ',{"id":"b"}']) {
        await db.query(`DELETE FROM ${table}`);
        const batch = `[{"id":"a", "v" : ${literal} }${more}]`;
        const count = more ? 2 : 1;
        expect([literal, await write(batch), await write(batch), await printed(table)]).toEqual([
          literal,
          `${count} 0 0`,
          `0 0 ${count}`,
          expected,
        ]);
      }
    }
    for (const [rule, literals] of Object.entries(bad)) {
      for (const literal of literals) {
        for (const path of ['/process', '/jobs']) {
          const answer = await post(path, `[{"id":"a"},{"id":"b","v":${literal}},{"id":"c"}]`, { key: newKey() });
          expect([literal, answer.status, errorsOf(answer)]).toEqual([literal, 422, `/1/v column_${rule}`]);
        }
      }
    }
  });

  test('timeZone is the zone of the times that have no offset', async () => {
    const options = { columns: ['id', 'v'], timeZone: 'Europe/Berlin' };
    const { write, table } = await serveTable(db, 'id text, v timestamptz[]', options);
    await write([{ id: 'a', v: ['2026-01-02T10:00:00', '2026-07-02 10:00', '2026-07-02', '2026-07-02T10:00Z'] }]);
    expect(await printed(table)).toBe(
      '{"2026-01-02 09:00:00+00","2026-07-02 08:00:00+00","2026-07-01 22:00:00+00","2026-07-02 10:00:00+00"}',
    );
  });

  test('a number keeps its spelling in a JSON column, in an update and in a job', async () => {
    const server = await serveTable(db, 'id text PRIMARY KEY, v jsonb', {
      jsonColumn: 'v',
      onConflict: upsertBy('id'),
    });
    await server.write('[{"id":"a","x":4.2500},{"id":"a","y":[1.0]}]');
    server.startWorker();
    await server.waitFor(await server.submit('[{"id":"a","z":0.10}]'), 'SUCCEEDED');
    expect(await printed(server.table)).toBe('{"x": 4.2500, "y": [1.0], "z": 0.10, "id": "a"}');
  });

  test('a missing member gets the default, and null stays null', async () => {
    const columns = { n: 'n', id: 'id', note: 'constructor', cost: 'cost' };
    const definition = `n integer GENERATED BY DEFAULT AS IDENTITY, id text, note text DEFAULT 'none', cost price`;
    const { write, stored } = await serveTable(db, definition, { columns });
    await write([{ id: 'a' }, { id: 'b', constructor: null }, { id: 'c', n: 9, constructor: 'x', cost: 1 }]);
    await write([{ id: 'd' }]);
    expect(await stored()).toEqual(['(1,a,none,9.00)', '(2,b,,9.00)', '(3,d,none,9.00)', '(9,c,x,1.00)']);
  });
});

describe.runIf(hasPostgres)('on PostgreSQL', () => {
  const db = useDatabase('postgres');

  async function storeWith(settings, definition, record) {
    const table = await db.createTable(`id text, ${definition}`);
    const options = settings.map((setting) => `-c ${setting}`).join(' ');
    const target = tableTarget({ table: `public.${table}`, columns: Object.keys(record) });
    const { process } = await serve({ store: postgresStore(db.newPool({ options })), target, extendedProblems: true });
    return { table, answer: await process([record, record]) };
  }

  test('no session setting changes what is stored', async () => {
    const settings = [
      'array_nulls=off',
      'DateStyle=German,DMY',
      'IntervalStyle=sql_standard',
      'TimeZone=Asia/Tokyo',
      'search_path=nowhere',
      'standard_conforming_strings=off',
    ];
    const record = {
      id: 'a\\',
      list: ['x', null],
      day: '2026-01-02',
      span: '-1 days 02:00:00',
      at: '2026-01-02T10:00Z',
    };
    const { table } = await storeWith(settings, 'list text[], day date, span interval, at timestamp', record);
    expect(await db.query(`SELECT DISTINCT id, list, day::text, span::text, at::text FROM ${table}`)).toEqual([
      { ...record, span: '-1 days +02:00:00', at: '2026-01-02 10:00:00' },
    ]);
  });

  const locales = process.platform === 'linux' ? String(execFileSync('locale', ['-a'])) : '';
  test.runIf(/de_DE.utf8/.test(locales) && /ja_JP.utf8/.test(locales))(
    'money is read alike in every locale',
    async () => {
      const { table } = await storeWith(['lc_monetary=de_DE.utf8'], 'cost money', { id: 'a', cost: 12.34 });
      expect(await db.query(`SELECT DISTINCT cost::numeric FROM ${table}`)).toEqual([{ cost: '12.34' }]);
      const { answer } = await storeWith(['lc_monetary=ja_JP.utf8'], 'cost money', { id: 'a', cost: 12.34 });
      expect(errorsOf(answer)).toBe('/0/cost column_precision,/1/cost column_precision');
    },
  );

  test('a value of many megabytes is judged like any other', async () => {
    const types = ['bytea', 'numeric', 'float8', 'varchar(5)', 'timestamptz', 'time', 'interval', 'numrange', 'uuid'];
    const columns = ['id', ...types.map((_, at) => `c${at}`)];
    const definition = `id text, ${types.map((type, at) => `c${at} ${type}`)}`;
    const { write } = await serveTable(db, definition, { columns }, { maxPayloadBytes: 2 ** 25 });
    const digits = '1'.repeat(12_000_000);
    expect(await write([{ id: 'a', c0: `\\x${digits}` }])).toBe('1 0 0');
    const starts = ['\\xx', '', '', '', '2026-01-02T10:00:00.', '10:00:00.', 'P', '[', ''];
    for (const [at, start] of starts.entries()) {
      expect(await write([{ id: 'a', [`c${at}`]: start + digits }])).toMatch(`/0/c${at} column_`);
    }
  });
});
