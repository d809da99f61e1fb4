import { createReadStream } from 'node:fs';
import { Readable } from 'node:stream';
import { parse } from 'csv-parse/sync';
import { createEtlClient } from 'etl-contract/client';
import { readCsv } from 'etl-contract/csv';
import fc from 'fast-check';
import { expect, test } from 'vitest';
import { CsvSplitter } from '../../src/loader/csv/splitter.js';
import { serve } from '../support/serve.js';
import { save, startLoading } from './loading.js';

const all = (...args) => Readable.from(readCsv(...args)).toArray();

test('client.load sends what the command sends, so either resumes the other', async () => {
  const file = save('id;n;note\r\n007;1533947986218845197;\r\nb;"[1, 2]";""\r\n');
  const { run, batches } = await startLoading();
  await run([file, '--json-columns', 'n']);

  const bodies = [];
  const client = createEtlClient({
    baseUrl: (await serve()).baseUrl,
    headers: { 'x-tenant': 'a' },
    fetch: (url, init) => bodies.push(String(Buffer.from(init.body))) && fetch(url, init),
  });
  expect(await client.load(readCsv(file, { jsonColumns: ['n'] }), { label: 'first' })).toMatchObject({ accepted: 2 });
  expect(bodies).toEqual(batches());
});

test('takes a stream', async () => {
  const stream = Readable.from([Buffer.from('a,b\n\xe9', 'latin1'), Buffer.from(',\n')]);
  expect(await all(stream, { encoding: 'latin1' })).toEqual([{ a: 'é', b: null }]);
  await expect(all(createReadStream(`${save('')}.missing`))).rejects.toThrow('ENOENT');
});

test('gives no record of a broken file, and names the option that helps', async () => {
  await expect(readCsv(save(`a,b\n${'1,2\n'.repeat(70_000)}3\n`)).next()).rejects.toThrow('line 70002: the row has 1');
  await expect(all(save('Title\na,b\n'))).rejects.toThrow(/with skipLines\. .* see delimiter/);
  expect(() => readCsv('a.csv', { delimiter: ';;' })).toThrow(TypeError);
});

test('leaves out bad rows if onBadRow takes them', async () => {
  const bad = [];
  expect(await all(save('a,b\n1,2\n3\n'), { onBadRow: (row) => bad.push(row) })).toEqual([{ a: '1', b: '2' }]);
  expect(bad).toEqual([{ line: 3, text: '3\n', reason: 'the row has 1 cell, but the header has 2' }]);
});

// A file is read 256 KiB at a time. These tests need reads of a few bytes, so they call the splitter.
function split(text, chunkSize) {
  const bytes = Buffer.from(text);
  const splitter = new CsvSplitter({});
  const records = [];
  try {
    for (let at = 0; at < bytes.length; at += chunkSize) {
      records.push(...splitter.split(bytes.subarray(at, at + chunkSize)));
    }
    return [...records, ...splitter.split()].map(({ line, bytes, fault }) => ({ line, text: String(bytes), fault }));
  } catch (error) {
    return error.message;
  }
}

const textOf = (characters, maxLength) => fc.string({ unit: fc.constantFrom(...characters), maxLength, size: 'max' });
const chunkSize = fc.integer({ min: 1, max: 12 });
const lineEnds = ['\r\n', '\n', '\r'];

test('gives the records that csv-parse gives, wherever the reads end', () => {
  const quoted = textOf('a,;\t|" \r\n\\é😀', 5).map((text) => `"${text.replaceAll('"', '""')}"`);
  const cell = fc.oneof(quoted, textOf('a0 \\\x01é', 3), fc.constant('5"'));
  const row = fc.tuple(fc.tuple(cell, cell, cell), fc.constantFrom(...lineEnds));
  const property = fc.property(fc.array(row), fc.constantFrom(...',;\t|'), chunkSize, (rows, delimiter, size) => {
    const filled = [[['x', 'y', 'z'], '\n'], ...rows].filter(([cells]) => cells.join('').trim());
    const text = filled.map(([cells, lineEnd]) => cells.join(delimiter) + lineEnd).join('');
    const cast = (value, { quoting }) => (value === '' && !quoting ? null : value);
    const expected = parse(text, { columns: true, delimiter, record_delimiter: lineEnds, relax_quotes: true, cast });
    expect(split(text, size).map((record) => record.text)).toEqual(expected.map((record) => JSON.stringify(record)));
  });
  fc.assert(property, { seed: 1, numRuns: 500 });
});

test('any text gives the same records or the same error, wherever the reads end', () => {
  const top = fc.constantFrom('', 'x,y\n', '\uFEFFsep=,\r\nx,y\r\n');
  const property = fc.property(top, textOf('aab,,;" \r\n\n', 25), chunkSize, (start, rest, size) => {
    expect(split(start + rest, size)).toEqual(split(start + rest, Infinity));
  });
  fc.assert(property, { seed: 1, numRuns: 2_000 });
});
