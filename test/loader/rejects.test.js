import { readFileSync, writeFileSync } from 'node:fs';
import { describe, expect, test } from 'vitest';
import { withoutQuery } from '../support/gateway.js';
import { gate } from '../support/serve.js';
import { jsonLines, numbered, save, startLoading } from './loading.js';

const schema = { type: 'object', properties: { qty: { type: 'integer' } } };

async function start(options, handle) {
  const loading = await startLoading({ schema, extendedProblems: true, ...options }, handle);
  const path = save('from an earlier run\n');
  return {
    ...loading,
    path,
    skipping: (content, ...args) => loading.load(content, '--rejects', path, ...args),
    rejects: () => readFileSync(path, 'latin1'),
  };
}

describe('--rejects', () => {
  test('is left whole by a rerun that stops halfway', async () => {
    const { skipping, rejects } = await start();
    const records = [{ id: 'a', qty: 'x' }, { id: 'b' }, { id: 'c' }, { id: 'd', qty: 'y' }];
    expect((await skipping(records, '--batch-size', 2)).code).toBe(3);
    expect((await skipping(records.with(2, { id: 'edited' }), '--batch-size', 2)).code).toBe(1);
    expect(rejects()).toBe(jsonLines([records[0], records[3]]));
  });

  // Latin-1 stands for the bytes of the file.
  const BAD_LINES = [
    ['{"id":"cut","tags":[', /not closed on its line/],
    ['{ "id": "a",  "qty": "\\u0037" }', /\/qty: takes a whole number \(type\)/],
    ['{"id":"a","note":"first half', /not closed on its line/],
    ['second half"}', /not a JSON object/],
    ['{"id":"a","qty":NaN}', /not valid JSON.*NaN/],
    ['{"id":"a","qty":1 2}', /not valid JSON/],
    ['{"id":"a"},', /no commas/],
    ['{"id":"a"}{"id":"b"}', /one record on each line/],
    ['[1,2]', /not a JSON object/],
    ['{"id":"a","id":"b"}', /\/id: is in its object twice/],
    ['{"id":"caf\xe9"}', /not UTF-8/],
    ['{"id":"a","s":"\\u0000"}', /\/s: must not hold the character U\+0000/],
    ['{"id":7}', /\/id: needs an id: a string/],
    [`{"id":"a","n":${'['.repeat(200)}${']'.repeat(200)}}`, /nested/],
    [`{"id":"a","s":"${'x'.repeat(1_500)}"}`, /larger than a batch may be/],
    [`{"id":"a","s":"${'x'.repeat(600_000)}"}`, /larger than a batch may be/],
    ['{"id":"end', /not closed on its line/],
  ];

  test('takes each bad line as it stood, names it, and gives the same again with other batches', async () => {
    const { skipping, rows, rejects } = await start({ maxPayloadBytes: 1_000 });
    const good = numbered(BAD_LINES.length - 1);
    const lines = BAD_LINES.flatMap(([line], at) => (good[at] ? [line, JSON.stringify(good[at])] : [line]));
    const file = Buffer.from(lines.join('\r\n'), 'latin1');

    for (const [size, counts] of [
      [5, '16 stored, 0 already stored'],
      [1_000, '0 stored, 16 already stored'],
    ]) {
      const { code, stdout, stderr } = await skipping(file, '--batch-size', size, '--batch-bytes', 500_000);
      expect(stderr.trim().split('\n')).toEqual([
        ...BAD_LINES.map(([, cause], at) =>
          expect.stringMatching(`^rejected: .*: line ${2 * at + 1} \\(index ${2 * at}\\): .*${cause.source}`),
        ),
        expect.stringContaining('under a new --label'),
      ]);
      expect([code, stdout]).toEqual([3, expect.stringContaining(`33 records: ${counts}, 17 rejected.`)]);
      expect(rejects()).toBe(BAD_LINES.map(([line]) => `${line}\n`).join(''));
      expect(rows).toEqual(good);
    }
  });

  test.each([
    ['an array', (records) => JSON.stringify([...records, null], null, 2), 'line 5', 'null\n'],
    ["jq's output", (records) => records.map((each) => JSON.stringify(each, null, 2)).join('\n'), 'line 4', ''],
  ])('puts an indented record of %s on one line', async (_, layOut, line, more) => {
    const { skipping, rows, rejects } = await start();
    const { stderr } = await skipping(layOut([{ id: 'a' }, { id: 'b  c', qty: [1.5] }, { id: 'd' }]));
    expect(stderr).toContain(`${line} (index 1): /qty`);
    expect(rejects()).toBe(`{ "id": "b  c", "qty": [ 1.5 ] }\n${more}`);
    expect(rows).toEqual([{ id: 'a' }, { id: 'd' }]);
  });

  test.each([
    ['an object that wraps records', '{"data":[\n{"id":"a"},\n{"id":"b"}\n]}\n', /line 2: .*no commas/],
    ['a bracket too many', '{\n  "id": "a" },\n  "parts": [\n    {"id":"inner"}\n  ]\n}\n', /line 1: /],
    ['a bracket too few', '{\n  "id": "a"\n{\n  "id": "b"\n}\n', /line 1: .*not closed when the file ends/],
    ['a record that is not indented', '{"id":"a"}\n{"id":"b","parts":[\n{"id":"inner"}\n]}\n', /line 4: .*line 2/],
    ['a cut array', '[{"id":"a"},{"id":"b"}', /ends before the "\]"/],
  ])('sends nothing where %s hides the ends of the records', async (_, content, message) => {
    const { skipping, requests, rejects } = await start();
    expect(await skipping(content)).toMatchObject({ code: 1, stderr: expect.stringMatching(message) });
    expect(requests).toEqual([]);
    expect(rejects()).toBe('from an earlier run\n');
  });

  test.each([0, 2])('takes the null that jq prints, also as the first record (indent %i)', async (indent) => {
    const { skipping, rows, rejects } = await start();
    await skipping([null, { id: 'a' }, null, { id: 'b' }].map((each) => JSON.stringify(each, null, indent)).join('\n'));
    expect([rows, rejects()]).toEqual([[{ id: 'a' }, { id: 'b' }], 'null\nnull\n']);
  });

  test.each(['', 'from an earlier run\n'])(
    'has each record once after runs that overlap (%j before)',
    async (before) => {
      const allIn = gate();
      const { launch, path, rejects } = await start({}, ({ number, forward }) => {
        if (number === 3) allIn.open();
        return allIn.opened.then(() => forward());
      });
      writeFileSync(path, before);
      const records = [{ id: 'a', qty: 'x' }, { id: 'b' }, { id: 'c', qty: 'y' }];
      const args = [save(records), '--rejects', path, '--batch-size', 2];
      const runs = await Promise.all([1, 2, 3].map(() => launch(args).result));
      expect([runs.map(({ code }) => code), rejects()]).toEqual([[3, 3, 3], jsonLines([records[0], records[2]])]);
    },
  );

  test('leaves an empty file and exits with 0 where nothing is bad', async () => {
    const { skipping, rejects } = await start();
    expect((await skipping(numbered(3))).code).toBe(0);
    expect(rejects()).toBe('');
  });

  test('names no cause that the server did not give', async () => {
    const { skipping } = await start({ extendedProblems: false, recordId: 'sku' });
    expect((await skipping([{ sku: 'a', qty: 'x' }])).stderr).toMatch(/index 0\): the server refused it, .*extendedP/);
  });

  test('never lets rejected records pass as stored', async () => {
    const { skipping, load, rows } = await start();
    const records = [{ id: 'a' }, { id: 'b', qty: 'x' }];
    await skipping(records);
    expect(await load(records)).toMatchObject({ code: 1, stderr: expect.stringContaining('Resume it with --rejects') });
    expect((await skipping(records.with(1, { id: 'b' }))).stderr).toContain('other records');
    expect(rows).toEqual([{ id: 'a' }]);
  });

  test('resumes a load that had stopped without it', async () => {
    const { skipping, load, rows, rejects } = await start();
    const records = numbered(20).with(13, { id: 'b', qty: 'x' });
    expect((await load(records)).code).toBe(1);
    expect((await skipping(records)).stdout).toContain('6 stored, 13 already stored, 1 rejected');
    expect([rows, rejects()]).toEqual([records.toSpliced(13, 1), jsonLines([records[13]])]);
  });

  test('stops on a server that does not skip', async () => {
    const { skipping, rows } = await start({}, withoutQuery);
    const { code, stderr } = await skipping('{"id":"a"}\n{"id":"b",}\n');
    expect([code, stderr]).toEqual([1, expect.stringMatching(/line 2 .*not valid JSON.*does not skip/)]);
    expect(rows).toEqual([]);
  });

  test('refuses to overwrite the file that it loads', async () => {
    const { run, path, rejects } = await start();
    writeFileSync(path, '{"id":"mended"}\n');
    expect((await run([path, '--rejects', path])).code).toBe(2);
    expect(rejects()).toBe('{"id":"mended"}\n');
  });
});
