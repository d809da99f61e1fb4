import { readFileSync } from 'node:fs';
import { gzipSync } from 'node:zlib';
import { tableTarget } from 'etl-contract/postgres';
import { describe, expect, test } from 'vitest';
import { useDatabase } from '../support/database.js';
import { times } from '../support/serve.js';
import { save, startLoading } from './loading.js';

const ROWS = [
  ['id', 'name', 'note'],
  ['007', 'Zoë €', ''],
  ['1.50', '"a,b;c|d\te ""f"""', '""'],
  ['c', '"two\nlines"', ' x '],
];
const RECORDS = [
  { id: '007', name: 'Zoë €', note: null },
  { id: '1.50', name: 'a,b;c|d\te "f"', note: '' },
  { id: 'c', name: 'two\nlines', note: ' x ' },
];
const csv = (delimiter = ',', lineEnd = '\n') => ROWS.map((row) => row.join(delimiter) + lineEnd).join('');
const windows1252 = (text) => Buffer.from(text.replace('€', '\x80'), 'latin1');
/** More rows than one read of the file holds. */
const MANY = times(30_000, (index) => `row${index},a\n`).join('');

test.for([
  ['commas', csv()],
  ['semicolons and CRLF', csv(';', '\r\n')],
  ['tabs and CR', csv('\t', '\r')],
  ['bars, and no last line end', csv('|').slice(0, -1)],
  ['mixed line ends', csv().replace('note\n', 'note\r\n').replace(',\n', ',\r')],
  ['a byte order mark and a sep= line', `\uFEFFsep=:\r\n${csv(':')}`],
  ['spaces around names', csv().replace('id,name,note', ' id , "name" ,note\u00a0')],
  ['empty rows', `\n,,\n${csv(',', '\n\n,,\n \n')}`],
  ['empty columns without names', csv(',', ',,\n')],
  ['gzip', gzipSync(csv())],
  ['a title', `[Stock] "2026\n\n${csv(';')}`, '--skip-lines', 1],
  ['another delimiter', csv('~'), '--delimiter', '~'],
  ['a tab that is spelled out', csv('\t'), '--delimiter', '\\t'],
  ['Windows-1252', windows1252(csv()), '--encoding', 'windows-1252'],
  ['UTF-16', Buffer.from(`\uFEFF${csv('\t')}`, 'utf16le'), '--encoding', 'utf-16le'],
])('a file with %s gives the same records', async ([, content, ...flags]) => {
  const { load, batches } = await startLoading();
  expect(await load(content, ...flags)).toMatchObject({ code: 0, stderr: '' });
  expect(batches()).toEqual([JSON.stringify(RECORDS)]);
});

test.for([
  ['a quote in a bare cell', 'id,size\na,5" x 3"\n', { id: 'a', size: '5" x 3"' }],
  ['spaces around quotes', 'id,city\na, "Oslo, NO" \n', { id: 'a', city: 'Oslo, NO' }],
  ['a comma in a name', 'id;net, EUR;n\na;1,5;2\n', { id: 'a', 'net, EUR': '1,5', n: '2' }],
  ['one column', 'id\n"a,b"\n', { id: 'a,b' }],
  ['words for null', 'null_id,id\nNULL,\\N\n', { null_id: 'NULL', id: '\\N' }],
  [
    'a word for null that is named',
    'id,a,b\n"NULL",NULL,NULLS\n',
    { id: 'NULL', a: null, b: 'NULLS' },
    '--null-text=NULL',
  ],
  ['empty quotes as null', '"id","n"\n"a",""\n', { id: 'a', n: null }, '--null-text=""'],
  ['the same if the shell has eaten the quotes', '"id","n"\n"a",""\n', { id: 'a', n: null }, '--null-text='],
  ['a null among JSON cells', 'id\tn\na\t\\N\n', { id: 'a', n: null }, '--null-text=\\N', '--json-columns=n'],
])('reads %s', async ([, content, record, ...flags]) => {
  const { load, rows } = await startLoading();
  await load(content, ...flags);
  expect(rows).toEqual([record]);
});

test.for([
  ['a title', `Stock\n${csv(';')}`, /line 2: .*3 cells, but the header has 1\. If line 1 is a title.*--skip-lines/],
  ['a title as Excel saves it', `Stock,,\nMarch,,\n${csv()}`, /line 3: cell 2 has a value.*--skip-lines/],
  ['a title with a comma', `Stock, March\n${csv()}`, /line 2.*--skip-lines/],
  ['a repeated name', 'id,name, id\na,b,c\n', /line 1: the header has "id" twice/],
  ['two likely delimiters', 'id;net, EUR\na;1,5\n', /line 1: .*"," or ";".*--delimiter/],
  ['a quote that is never closed', `id,n\n${MANY}b,"c\n${MANY}`, /line 30002: a quote is not closed/],
  ['a quote that runs into a later row', 'id,n\na,"b\nc,"d"\n', /line 2: a quote is not closed/],
  ['UTF-16', Buffer.from(`\uFEFF${csv()}`, 'utf16le'), /line 1: .*--encoding utf-16le/],
  ['UTF-16 in the other order', Buffer.from(`\uFEFF${csv()}`, 'utf16le'), /utf-16le\./, '--encoding', 'utf-16be'],
  ['a header in another encoding', windows1252('id,€\na,b\n'), /line 1: .*not UTF-8.*--encoding/],
  ['a workbook', Buffer.from('PK\x03\x04\x14\0\x06\0\n'), /line 1: .*Save a workbook as CSV/],
  ['a wrong --encoding', Buffer.from('id\n\x81\n', 'latin1'), /not valid shift_jis/, '--encoding', 'sjis'],
  ['a wrong --json-columns', csv(), /line 1: the header has no "qty"/, '--json-columns', 'id,qty'],
  ['a wrong --skip-lines', csv(), /--skip-lines leaves no header/, '--skip-lines', 9],
  ['a header that starts as JSON does', '[id],[n]\na,b\n', /line 1: .*If the file is CSV, give --delimiter/],
  ['JSON under a comment', '// Stock\n{"id":"a"}\n', /line 2: this is JSON\. Remove the title/],
  ['JSON', '{"id":"a"}\n', /line 1: this is JSON/, '--json-columns', 'id'],
])('%s is refused, also with --rejects, and nothing is sent', async ([, content, message, ...flags]) => {
  const { load, requests } = await startLoading();
  for (const more of [[], ['--rejects', save('')]]) {
    expect(await load(content, ...flags, ...more)).toMatchObject({ code: 1, stderr: expect.stringMatching(message) });
  }
  expect(requests).toEqual([]);
});

test.for([
  ['b', /the row has 1 cell, but the header has 2/],
  ['b,c,', /the row has 3 cells/],
  ['b,"c"d', /cell 2 goes on after its closing quote/],
  ['b,caf\xe9', /not UTF-8.*--encoding/],
  ['b,\0', /\/n: .*nul_character/],
  [`b,${'\x01'.repeat(200)}`, /--batch-bytes/],
])('the bad row %# is found far into a file, before anything is sent', async ([row, message]) => {
  const { load, requests } = await startLoading();
  const { stderr } = await load(Buffer.from(`id,n\n"a\r\n",\n${MANY}${row}\n`, 'latin1'), '--batch-bytes', 1_000);
  expect(stderr).toContain('line 30004 (index 30001): ');
  expect([stderr, requests]).toEqual([expect.stringMatching(message), []]);
});

test('a cell that should hold JSON cannot add a member', async () => {
  const { load } = await startLoading();
  const { stderr } = await load('id,n\na,"1,""admin"":true"\n', '--json-columns', 'n');
  expect(stderr).toMatch(/line 2 .*"n" is among --json-columns, but its cell is not valid JSON/);
});

test('cells that hold JSON get a note, unless --json-columns names them', async () => {
  const { load } = await startLoading();
  const content = 'id,Meta data,list,tags,note\na,,,{},[x]\nb,"{""n"":1}",[1],"{a,b}",\n';
  expect(await load(content)).toMatchObject({
    code: 0,
    stderr: expect.stringMatching(/^note: .*"Meta data" and "list" .* as strings.*--json-columns\.\n$/),
  });
  expect((await load(content, '--json-columns', 'Meta data,list', '--label', 'next')).stderr).toBe('');
});

test.for([
  [
    'ID,n\na,1\n',
    `the record has "ID", but needs its id in "id" (invalid_id): rename it, or have the server set recordId: "ID"`,
  ],
  [
    'sku,n\na,1\n',
    `the record needs its id in "id" (invalid_id): add one, or have the server set recordId to another name`,
  ],
  ['{"id":1}', `(invalid_id): put it in quotes, or have the server set recordId: "id", which takes numbers`],
])('every kind of load says what to do about the id of %j', async ([content, message]) => {
  const { load } = await startLoading({ extendedProblems: true, loads: true });
  for (const flags of [[], ['--atomic'], ['--rejects', save('')]]) {
    expect((await load(content, ...flags)).stderr).toContain(message);
  }
});

test('flags that cannot be right are misuse', async () => {
  const { load } = await startLoading();
  for (const flags of [
    '--encoding=x',
    '--delimiter=ab',
    '--delimiter="',
    '--skip-lines=',
    '--records=a --delimiter=,',
  ]) {
    expect((await load(csv(), ...flags.split(' '))).code).toBe(2);
  }
});

describe('the rejects of a CSV file', () => {
  const db = useDatabase();

  test('are its rows under its header, and load with the same flags once they are mended', async () => {
    const table = await db.createTable('id text PRIMARY KEY, name text, qty int');
    const target = tableTarget({ table, columns: ['id', 'name', 'qty'] });
    const { load, run } = await startLoading({ store: db.store, target, extendedProblems: true });
    const path = save('');
    const flags = ['--encoding', 'windows-1252', '--skip-lines', 1];
    const top = 'Stock\r\nid; name;qty\r\n';
    const bad = 'b;"Zoë\n€";many\r\nc;3\r\n';

    const { code, stderr } = await load(windows1252(`${top}a;é;1\r\n${bad}d;;4`), ...flags, '--rejects', path);
    expect([code, stderr]).toEqual([3, expect.stringMatching(/line 4 \(index 1\): \/qty.*\n.*line 6 \(index 2\)/)]);
    const rejects = readFileSync(path, 'utf8');
    expect(rejects).toBe(`\uFEFF${top}${bad}`);

    const mended = save(rejects.replace('many', '2').replace('c;', 'c;"";'));
    expect((await run([mended, ...flags, '--label', 'mended'])).code).toBe(0);
    expect((await db.query(`SELECT * FROM ${table} ORDER BY id`)).map(Object.values)).toEqual([
      ['a', 'é', 1],
      ['b', 'Zoë\n€', 2],
      ['c', '', 3],
      ['d', null, 4],
    ]);
  });

  test('are an empty file if there are none', async () => {
    const { load } = await startLoading();
    const path = save('earlier');
    expect([(await load(csv(), '--rejects', path)).code, readFileSync(path, 'utf8')]).toEqual([0, '']);
  });
});

describe("a file from PostgreSQL's COPY", () => {
  const db = useDatabase('pglite');

  test('loads back equal', async () => {
    const values = {
      text: `E'a "b",\\n\\\\'`,
      bigint: '9223372036854775807',
      numeric: '1.50',
      float8: '1e300',
      boolean: 'true',
      date: `'2026-01-15'`,
      timestamptz: 'now()',
      interval: `'1 year -3 days 04:05:06.7'`,
      bytea: `'\\x00ff'`,
      jsonb: `'{"a": [1.50]}'`,
      int4range: `'[1,5)'`,
      'int[]': `'{{1,2},{3,NULL}}'`,
      'text[]': `ARRAY['a b', NULL, 'NULL', '', ' ', E'"\\\\"', E'\\\\', '{,}', '[1]', E'\\n', E'\\u00a0é\\u00a0']`,
      'boolean[]': `'{t,f}'`,
      'timestamptz[]': 'ARRAY[now()]',
      'bytea[]': `ARRAY['\\x00']`,
    };
    const names = Object.keys(values);
    const table = await db.createTable(`id text, ${names.map((type) => `"${type}" ${type}`)}`);
    await db.query(`INSERT INTO ${table} VALUES ('a', ${names.map((type) => `${values[type]}::${type}`)})`);
    await db.query(`INSERT INTO ${table} (id, text, "int[]") VALUES ('b', '', '{}')`);
    const printed = () => db.query(`SELECT t::text FROM ${table} t ORDER BY id`);
    const before = await printed();
    const { blob } = await db.client.query(`COPY ${table} TO '/dev/blob' (FORMAT csv, HEADER)`);
    await db.query(`TRUNCATE ${table}`);

    const { load } = await startLoading({ store: db.store, target: tableTarget({ table, columns: ['id', ...names] }) });
    expect(await load(await blob.text(), '--json-columns', 'jsonb')).toMatchObject({ code: 0, stderr: '' });
    expect(await printed()).toEqual(before);
  });
});
