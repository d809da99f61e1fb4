// The SQL of tableTarget has many names of its own. A table may use any of them for its columns, or for itself.
import { readdirSync, readFileSync } from 'node:fs';
import { tableTarget } from 'etl-contract/postgres';
import { expect, test } from 'vitest';
import { useDatabase } from '../support/database.js';
import { newKey, serve, times } from '../support/serve.js';
import { serveTable, trigger, upsertBy } from '../support/tables.js';

const db = useDatabase();

// The names are read from the source, so that a new one is tested without anyone having to list it.
const folder = new URL('../../src/table/', import.meta.url);
const source = readdirSync(folder, { recursive: true })
  .filter((file) => file.endsWith('.ts'))
  .map((file) => readFileSync(new URL(file, folder), 'utf8'))
  .join();
const MADE_UP_AT_RUN_TIME = [
  'c0',
  'c1',
  'c2',
  'old0',
  'old1',
  'value0',
  'f1',
  'f2',
  '$1',
  '$2',
  'excluded',
  'count',
  'separator',
];
const ours = [...new Set([...source.match(/\betl_\w+|(?<=\bAS )[a-z_]+\b/g), ...MADE_UP_AT_RUN_TIME])];

/** An index has at most 32 columns. */
const groups = times(Math.ceil(ours.length / 24), (n) => ours.slice(24 * n, 24 * (n + 1)));
const list = (names, more = '') => names.map((name) => `"${name}" ${more}`).join();
const all = (names, value) => Object.fromEntries(names.map((name) => [name, value]));

test.each([
  ['a plain table', []],
  ['a table with a trigger', trigger('BEFORE INSERT', 'NULL')],
])('any column of %s may have a name of ours', async (_, after) => {
  const definition = `id text PRIMARY KEY, qty int CHECK (qty > 0), ${list(ours, 'int NOT NULL')}`;
  const options = { columns: ['id', 'qty', ...ours], onConflict: upsertBy('id'), after };
  const { write, skip, table } = await serveTable(db, definition, options);
  const whole = (id, value) => ({ id, ...all(ours, value) });

  expect(await write([whole('a', 1), whole('b', 1)])).toBe('2 0 0');
  expect(await write([{ id: 'a', qty: 1 }])).toBe('0 1 0');
  expect(await write([{ id: 'a', qty: 2 }, whole('b', 2)], { key: newKey() })).toBe('0 2 0');
  expect(await write(times(140, (n) => (n % 2 ? whole('b', n) : { id: 'b', qty: n + 1 })))).toBe('0 140 0');
  expect(await skip([{ id: 'a', qty: 3 }, { id: 'b', qty: 0 }, whole('c', 3)])).toBe('/1/qty constraint_check');
  expect(await db.query(`SELECT * FROM ${table} ORDER BY id`)).toEqual([
    { ...whole('a', 1), qty: 3 },
    { ...whole('b', 139), qty: 139 },
    { ...whole('c', 3), qty: null },
  ]);
});

test.each(groups.map((names) => [names]))('the columns of keys may have names of ours (%#)', async (names) => {
  const pointers = names.map((_, n) => `up${n}`);
  const definition = `id text, qty int NOT NULL CHECK (qty > 0), ${list([...names, ...pointers], 'int')}`;
  const { write, skip } = await serveTable(db, `${definition}, PRIMARY KEY (${list(names)})`, {
    columns: ['id', 'qty', ...names, ...pointers],
    onConflict: upsertBy(names),
    after: `ALTER TABLE % ADD FOREIGN KEY (${list(pointers)}) REFERENCES %`,
  });
  const record = (key, more) => ({ id: 'r', ...all(names, key), ...more });

  expect(await write([record(1, { qty: 1 }), record(2, { qty: 1 })])).toBe('2 0 0');
  expect(await write([record(1, all(pointers, 2)), record(2, { qty: 2 })])).toBe('0 2 0');
  const dirty = [record(1, all(pointers, 3)), record(2, { qty: 0 }), record(3, { qty: 1 })];
  expect(await skip(dirty)).toBe('/1/qty constraint_check');
});

test('the table may have a name of ours', async () => {
  const results = {};
  for (const table of ['etl_sent', 'etl_members', 'etl_written', 'sent', 'stored', 'old', 'written', 'members']) {
    // A partitioned table is read both to complete a partial record and to count the new rows.
    await db.query(`CREATE TABLE "${table}" (id text PRIMARY KEY, v int NOT NULL, w int) PARTITION BY LIST (id)`);
    await db.query(`CREATE TABLE "${table} part" PARTITION OF "${table}" DEFAULT`);
    await db.query(`INSERT INTO "${table}" VALUES ('a', 1, 1)`);
    const target = tableTarget({ table, columns: ['id', 'v', 'w'], onConflict: upsertBy('id') });
    const { post } = await serve({ store: db.store, target });
    const { json } = await post('/process?receipt=true', [
      { id: 'a', w: 2 },
      { id: 'b', v: 1 },
    ]);
    results[table] = json.result;
  }
  expect(results).toEqual(all(Object.keys(results), { inserted: 1, updated: 1, unchanged: 0 }));
});
