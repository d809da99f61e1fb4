import { readFileSync } from 'node:fs';
import { expect, test } from 'vitest';
import { numbered, save, startLoading } from './loading.js';

const RECORDS = [{ id: 'a', s: '"]}\\' }, { id: 'b', data: [{}] }, { id: 'c' }];
const each = (before, after, indent) =>
  RECORDS.map((record) => before + JSON.stringify(record, null, indent) + after).join('');
const wrapped = (records, indent) =>
  JSON.stringify({ meta: { data: [1] }, s: '"data":[', data: records, next: [] }, null, indent);

test.for([
  ['record separators', each('\x1e', '\n')],
  ['record separators before indented records', each('\x1e', '\n', 2)],
  ['objects back to back', each('', '')],
  ['objects with spaces between them', each('', ' ')],
  ['indented objects back to back', each('', '', 2)],
  ['CR line ends', each('', '\r')],
  ['indented objects with CR line ends', each('', '\n', 2).replaceAll('\n', '\r')],
  ['UTF-16', Buffer.from(`\uFEFF${each('', '\r\n')}`, 'utf16le'), '--encoding', 'utf-16le'],
  ['an array inside an object', `\uFEFF${wrapped(RECORDS)}\n`, '--records', 'data'],
  ['an array further inside', JSON.stringify({ a: { é: RECORDS } }).replace('é', '\\u00e9'), '--records', 'a.é'],
])('a file with %s gives the same records', async ([, content, ...flags]) => {
  const { load, batches } = await startLoading();
  expect(await load(content, ...flags)).toMatchObject({ code: 0, stderr: '' });
  expect(batches()).toEqual([JSON.stringify(RECORDS)]);
});

test.for([
  ['CR line ends', '{"id":"a"}\r{"id":7}\r{"id":\r{"id":"b"}\r', '{"id":7}\n{"id":\n'],
  ['an array inside an object', '{"data":[{"id":"a"},\n{"id":7},{"id":"b"}]}', '{"id":7}\n', '--records', 'data'],
])('the bad records of a file with %s are named by their lines', async ([, content, rejects, ...flags]) => {
  const { load, rows } = await startLoading();
  const path = save('');
  expect((await load(content, '--rejects', path, ...flags)).stderr).toContain('line 2 (index 1)');
  expect([rows, readFileSync(path, 'utf8')]).toEqual([[{ id: 'a' }, { id: 'b' }], rejects]);
});

test.for([
  ['that the server refuses', wrapped(RECORDS, 2), /give --records data\./],
  ['that is too large', wrapped(numbered(80_000)), /give --records data\./],
  ['with a record on each line', '{"data":[\n{"id":"a"},\n{"id":"b"}\n]}', /--records/],
  ['with another name', wrapped(RECORDS), /array named rows\. Try --records data\./, '--records', 'rows'],
  ['that is cut short', wrapped(RECORDS).slice(0, -1), /ends before the "}"/, '--records', 'data'],
  ['that another follows', `${wrapped(RECORDS)}\n{"error":1}`, /goes on after/, '--records', 'data'],
])('nothing is stored of a wrapping object %s', async ([, content, message, ...flags]) => {
  const { load, rows } = await startLoading();
  expect(await load(content, ...flags)).toMatchObject({ code: 1, stderr: expect.stringMatching(message) });
  expect(rows).toEqual([]);
});
