import { tableTarget } from 'etl-contract/postgres';
import { expect, test } from 'vitest';
import { inBothForms } from '../support/both-forms.js';
import { useDatabase } from '../support/database.js';
import { seededRandom } from '../support/random.js';
import { serve, times } from '../support/serve.js';
import { errorsOf, serveTable, upsertBy } from '../support/tables.js';

const db = useDatabase();

const PLACES = `id int, city varchar(6) DEFAULT 'none' CHECK (city <> 'Atlas'), x float8, y float8`;
const columns = { id: 'id', city: 'address.city', x: 'at.point.0', y: 'at.point.1' };

test('a member with dots is the member of that name, or else a path', async () => {
  const write = await inBothForms(db, PLACES, { columns });
  const { rows, rejected } = await write([
    { id: 1, address: { city: 'Bern' }, at: { point: [7.4, 46.9] } },
    { id: 2, 'address.city': 'Oslo', 'at.point': [1] },
    { id: 3, address: { city: 'Bern' }, 'address.city': 'Oslo' },
    { id: 4, 'address.city': null, address: { city: 'Bern' } },
    { id: 5, address: {}, at: { point: [] } },
    { id: 6, address: null, at: { point: { 1: 2 } } },
    { id: 7, address: null, 'address.city': 'Oslo' },
  ]);
  expect(rejected).toEqual([]);
  expect(rows).toEqual([
    '(1,Bern,7.4,46.9)',
    '(2,Oslo,1,)',
    '(3,Oslo,,)',
    '(4,,,)',
    '(5,none,,)',
    '(6,,,2)',
    '(7,Oslo,,)',
  ]);
});

test('a member feeds a column in another case, where none matches exactly', async () => {
  const write = await inBothForms(db, PLACES, { columns });
  expect(await write([{ ID: 1, X: 1 }, { Id: 2, 'Address.City': 'Oslo' }, { Id: 'two' }])).toMatchObject({
    rows: ['(2,Oslo,,)'],
    rejected: ['/0/X unknown_member', '/2/Id column_integer'],
  });
  const nested = [
    { Address: { CITY: 'Bern' } },
    { address: { City: 'Bern', city: 'Oslo' } },
    { address: { City: 'Bern', CITY: 'Oslo' } },
  ];
  expect(await write(nested)).toMatchObject({
    rows: ['(,Bern,,)'],
    rejected: ['/1/address/City unknown_member', '/2/address/CITY name_collision'],
  });
});

test('the detail for an extra member names a wanted one that it resembles', async () => {
  const write = await inBothForms(db, 'first_name text, city text', {
    columns: { first_name: 'first_name', city: 'address.city' },
  });
  for (const nested of [{}, { address: { city: 'Bern' } }]) {
    expect((await write([{ 'First Name': 'Ann' }, { age: 1, ...nested }])).details).toEqual([
      'has no column; rename it to "first_name", or leave it out',
      'has no column; leave it out',
    ]);
  }
});

test('columns whose members differ only in case take only their own', async () => {
  const write = await inBothForms(db, 'qty int, "Qty" int', { columns: ['qty', 'Qty'] });
  expect(await write([{ qty: 1 }, { Qty: 2 }, { QTY: 3 }])).toMatchObject({
    rows: ['(1,)', '(,2)'],
    rejected: ['/2/QTY unknown_member'],
  });
});

test('a calling target may pass both spellings, and the exact one wins', async () => {
  const table = await db.createTable('qty int');
  const items = tableTarget({ table, columns: ['qty'], ignoreExtraMembers: true });
  const target = (_, context) => items([{ qty: 1, Qty: 2 }, { Qty: 3, qty: 4 }, { QTY: 5 }], context);
  await (await serve({ store: db.store, target })).process([{ id: 'a' }]);
  expect(await db.query(`SELECT qty FROM ${table}`)).toEqual([{ qty: 1 }, { qty: 4 }, { qty: 5 }]);
});

test('a pointer leads to the value as it was sent, whoever finds the fault', async () => {
  const write = await inBothForms(db, PLACES, { columns });
  const { rejected } = await write([
    { address: { city: 'Amsterdam' } },
    { 'address.city': 'Amsterdam' },
    { ADDRESS: { City: 'Atlas' } },
    { at: { point: [1, 'north'] }, id: 'one' },
    { id: 'one', at: { point: [1, 'north'] } },
  ]);
  expect(rejected).toEqual([
    '/0/address/city column_length',
    '/1/address.city column_length',
    '/2/ADDRESS/City constraint_check',
    '/3/at/point/1 column_number',
    '/4/id column_integer',
  ]);
});

test('a nested member that no column gets is an extra member', async () => {
  const records = [
    { id: 1, address: { city: 'Bern', 'zip/code': 3000 } },
    { id: 2, at: { point: [1, 2, 3] } },
    { id: 3, address: 'Bern' },
    { id: 4, address: 'Bern', 'address.city': 'Oslo' },
    { address: { zip: 3000 } },
  ];
  const strict = await inBothForms(db, PLACES, { columns });
  expect((await strict(records)).rejected).toEqual([
    '/0/address/zip~1code unknown_member',
    '/1/at/point/2 unknown_member',
    '/2/address not_an_object',
    '/3/address unknown_member',
    '/4/address/zip unknown_member',
  ]);
  const lenient = await inBothForms(db, PLACES, { columns, ignoreExtraMembers: true });
  expect(await lenient(records)).toMatchObject({
    rows: ['(1,Bern,,)', '(2,none,1,2)', '(4,Oslo,,)'],
    rejected: ['/2/address not_an_object', '/4 no_known_member'],
  });
  const whole = await inBothForms(
    db,
    'city text, address jsonb',
    { columns: { city: 'address.city', address: 'address' } },
    'city',
  );
  expect(await whole([{ address: { city: 'Bern', zip: 1 } }, { address: 'Bern' }])).toMatchObject({
    rows: ['Bern', null],
    rejected: [],
  });
});

test('nested members make keys and partial updates, and keep every digit, also in a job', async () => {
  const server = await serveTable(db, 'n int8 PRIMARY KEY, price numeric, note text, more jsonb', {
    columns: { n: 'row.n', price: 'row.price', note: 'id', more: 'row.more' },
    onConflict: upsertBy('n'),
  });
  const row = '{ "more" : [ {"a":"]}\\""}, 9007199254740993 ] , "n" : 9007199254740993 , "pri\\u0063e" : 1.10 }';
  expect(await server.write(`[{"id":"é","row": ${row} }]`)).toBe('1 0 0');
  expect(await server.stored()).toEqual([
    expect.stringMatching(/^\(9007199254740993,1\.10,é,.*\]}.*, 9007199254740993\]"\)$/),
  ]);
  server.startWorker();
  await server.waitFor(await server.submit('[{"id":"b","row":{"n":9007199254740993,"more":null}}]'), 'SUCCEEDED');
  expect(await server.stored()).toEqual(['(9007199254740993,1.10,b,)']);
  expect(errorsOf(await server.process([{ id: 'c', row: {} }]))).toBe('/0/row/n missing_key');
});

test('the member of deleteWhen may be nested or in another case, and a boolean in any spelling', async () => {
  const write = await inBothForms(db, 'id int PRIMARY KEY', {
    columns: { id: 'row.id' },
    onConflict: upsertBy('id'),
    deleteWhen: { member: 'meta.gone', is: true },
  });
  const inserts = times(4, (id) => ({ row: { id }, meta: { gone: 'no' } }));
  const deletes = [
    { row: { id: 0, old: 1 }, meta: { gone: 1 } },
    { 'row.id': 1, 'Meta.Gone': 'YES' },
    { row: { id: 2 }, meta: { gone: 'maybe' } },
  ];
  expect(await write([...inserts, ...deletes])).toMatchObject({
    rows: ['(2)', '(3)'],
    rejected: ['/6/meta/gone column_boolean'],
  });
});

test('the pointer to a missing member does not depend on the other records', async () => {
  const write = await inBothForms(db, 'id int, city text NOT NULL', { columns: { id: 'id', city: 'address.city' } });
  for (const other of [{ 'address.city': 'Oslo' }, { address: { city: 'Oslo' } }]) {
    expect((await write([{ id: 1 }, { 'address.city': null }, other])).rejected).toEqual([
      '/0/address/city column_not_null',
      '/1/address.city column_not_null',
    ]);
  }
});

test('bytes and objects give the same for records of any shape', async () => {
  const random = seededRandom(20);
  const pick = (items) => items[random(items.length)];
  const scalar = () => pick([null, true, false, 7, -1.5, 1e21, '', 'é"\\', '{[', 'too long a text']);
  const value = (depth) =>
    (depth === 0
      ? scalar
      : pick([scalar, () => object(depth), () => object(depth), () => times(random(3), () => value(depth - 1))]))();
  const object = (depth) =>
    Object.fromEntries(
      times(random(3), () => [
        pick([['a', 'A'][Number(depth < 3) * random(2)], 'b', 'c', 'a.b', 'b.0']),
        value(depth - 1),
      ]),
    );
  const members = { p: 'a.b', q: 'a.a.c', r: 'b.0', s: 'b.1.a', t: 'c' };
  for (const ignoreExtraMembers of [false, true]) {
    const write = await inBothForms(
      db,
      'p varchar(5), q jsonb, r text, s jsonb, t jsonb',
      { columns: members, ignoreExtraMembers },
      'ROW(t.*)::text',
    );
    const { rows, rejected } = await write(
      JSON.stringify(
        times(1000, () => object(3)),
        null,
        random(2),
      ),
    );
    expect(Math.min(rows.length, rejected.length)).toBeGreaterThan(100);
  }
});
