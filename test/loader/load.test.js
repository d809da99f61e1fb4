import { writeFileSync } from 'node:fs';
import { dirname } from 'node:path';
import { gzipSync } from 'node:zlib';
import { receipt } from 'etl-contract';
import fc from 'fast-check';
import { describe, expect, test } from 'vitest';
import { laidOutFile } from './layouts.js';
import { jsonLines, numbered, save, startLoading } from './loading.js';

describe('a load', () => {
  test('fills batches up to both limits', async () => {
    const { load, rows, batches } = await startLoading();
    const large = numbered(5, 'large').map((record) => ({ ...record, text: 'é'.repeat(200_000) }));
    const records = [...numbered(2_000), ...large];
    expect(await load(records)).toEqual({
      code: 0,
      stdout: '2005 records: 2005 stored, 0 already stored.\n',
      stderr: '',
    });
    expect(batches().map((body) => JSON.parse(body).length)).toEqual([1_000, 1_000, 2, 2, 1]);
    expect(rows).toEqual(records);
  });

  test.each([
    [25, [2, 2]],
    [24, [1, 1, 1, 1]],
  ])('counts every byte of a batch against --batch-bytes %i', async (bytes, lengths) => {
    const { load, batches } = await startLoading();
    await load(numbered(4), '--batch-bytes', bytes);
    expect(batches().map((body) => JSON.parse(body).length)).toEqual(lengths);
  });

  test('keeps every digit, and sends the same text for any layout', async () => {
    const { load, rows, batches } = await startLoading();
    const a = '{"id":"a","n":[1533947986218845197,1.10,1E400]}';
    const b = String.raw`{"id":"b","s":"é/😀 \"}, ]\\u0041\\"}`;
    const spaced = '{\r\n\t"id" : "a",\r\n\t"n": [ 1533947986218845197, 1.10,\n1E400 ]\r\n}';
    const escaped = b.replace('é/😀', String.raw`\u00E9\/\ud83d\ude00`);
    for (const text of [
      `${a}\n${b}`,
      `\uFEFF\r\n${a}\r\n  \r\n${b}\r\n`,
      `[${a},${b}]`,
      `[${spaced} ,\n${escaped}\n]\n`,
      `${spaced}\n${escaped}\n`,
      `\uFEFF${a}\n\uFEFF${b}\n`,
      gzipSync(`[${a},${b}]`),
      Buffer.concat([gzipSync(`${a}\n`), gzipSync(b)]),
    ]) {
      expect((await load(text)).code).toBe(0);
    }
    expect(new Set(batches())).toEqual(new Set([`[${a},${b}]`]));
    expect(rows).toHaveLength(2);
  });

  test('sends the same records for any layout, wherever a read of the file ends', async () => {
    const answer = ({ body }) => ({
      status: 200,
      body: JSON.stringify({ ids: JSON.parse(body).map(() => 'id'), rejected: [] }),
    });
    const { load, requests } = await startLoading({}, answer);
    const READ_BYTES = 256 * 1024;
    const property = fc.asyncProperty(laidOutFile, fc.nat(), async ({ list, bytes }, place) => {
      const blankLines = Buffer.alloc(READ_BYTES - (place % (bytes.length + 1)), '\n');
      requests.length = 0;
      expect((await load(Buffer.concat([blankLines, bytes]))).code).toBe(0);
      expect(requests.map(({ body }) => body)).toEqual(list.length > 0 ? [JSON.stringify(list)] : []);
    });
    await fc.assert(property, { seed: 1, numRuns: 30 });
  });

  test.each(['', '\uFEFF\n', '[ ]'])('of %j sends nothing', async (text) => {
    const { load, requests } = await startLoading();
    expect(await load(text)).toMatchObject({ code: 0, stdout: expect.stringContaining('no records') });
    expect(requests).toEqual([]);
  });

  test('reads standard input, as the same load as the file', async () => {
    const { launch, load, rows } = await startLoading();
    const { child, result } = launch(['-']);
    child.stdin.end(gzipSync(jsonLines(numbered(3))));
    expect((await result).code).toBe(0);
    expect((await load(numbered(3))).stdout).toContain('0 stored, 3 already stored');
    expect(rows).toEqual(numbered(3));
  });

  test('streams an array on one line that is larger than its heap', async () => {
    let count = 0;
    const target = (records) => {
      count += records.length;
    };
    const { launch } = await startLoading({ target });
    const file = save(JSON.stringify(numbered(6_000).map((record) => ({ ...record, text: 'x'.repeat(10_000) }))));
    expect((await launch([file], { nodeArgs: ['--max-old-space-size=40'] }).result).code).toBe(0);
    expect(count).toBe(6_000);
  });

  test('takes headers from an option or a file', async () => {
    const loading = await startLoading();
    const run = (...args) => loading.run([save(numbered(1)), ...args], { headers: '' });
    expect(await run()).toMatchObject({ code: 1, stderr: expect.stringMatching(/401.*Correlation-Id/) });
    expect((await run('--header', 'X-Tenant: b')).stdout).toContain('1 stored');
    expect((await run('--header', `@${save('X-Tenant: b\r\n')}`)).stdout).toContain('1 already stored');
  });

  test('reads a header file again after a 401', async () => {
    const headerFile = save('X-Tenant: a\nToken: 0\n');
    let valid = 0;
    const { load, rows } = await startLoading({}, ({ headers, forward }) => {
      if (headers.token !== String(valid)) return { status: 401, body: '' };
      writeFileSync(headerFile, `X-Tenant: a\nToken: ${++valid}\n`);
      return forward();
    });
    expect((await load(numbered(3), '--batch-size', 1, '--header', `@${headerFile}`)).code).toBe(0);
    expect(rows).toEqual(numbered(3));
  });

  test('needs no ids, and says what the target did', async () => {
    const target = ({ length }) => receipt({ inserted: length - 3, updated: 1, unchanged: 2 });
    const { load } = await startLoading({ recordId: false, target });
    expect((await load('{"n":1}\n'.repeat(10), '--batch-size', 5)).stdout).toBe(
      '10 records: 4 inserted, 2 updated, 4 unchanged, 0 already stored.\n',
    );
  });

  test('needs a label, and shows one with a date', async () => {
    const { run, requests } = await startLoading();
    const { code, stderr } = await run([save(numbered(1))], { label: [] });
    expect([code, stderr, requests]).toEqual([2, expect.stringMatching(/--label \w+-\d{4}-\d\d-\d\d/), []]);
  });

  test('draws a bar on a terminal', async () => {
    const { run } = await startLoading();
    const { stderr } = await run([save(numbered(4)), '--batch-size', 2], { isTTY: true });
    expect(stderr).toContain('loading [############------------] 50% 2/4');
  });

  test('exits with 2 on misuse', async () => {
    const { run, launch } = await startLoading();
    const file = save(numbered(1));
    const misuses = [
      [`${file}.missing`],
      [dirname(file)],
      [file, '--batch-size=0'],
      [file, '--label='],
      [file, '--header=x'],
      [file, '--rejects', dirname(file)],
    ];
    for (const args of misuses) expect((await run(args)).code).toBe(2);
    expect((await launch(misuses[0]).result).code).toBe(2);
  });
});

describe('a bad file is named before anything is sent', () => {
  const GOOD = '{"id":"a"}\n';
  test.each([
    ['UTF-16', Buffer.from(`\uFEFF${GOOD}`, 'utf16le'), /not UTF-8.*UTF-16/],
    ['UTF-16 without a mark', Buffer.from(GOOD, 'utf16le'), /not UTF-8.*UTF-16/],
    ['Latin-1', Buffer.from(`${GOOD}{"id":"é"}`, 'latin1'), /line 2 \(index 1\).*not UTF-8/],
    ['late bad syntax', `${jsonLines(numbered(30_000))}\n{"id":x}`, /line 30002 \(index 30000\).*not valid JSON/],
    ['NaN', '{"id":"a","n":NaN}', /not valid JSON.*NaN/],
    ['a space in a number', '[{"id":"a"},{"id":"b","n":1 2}]', /line 1 \(index 1\).*not valid JSON/],
    ['an escape outside a string', String.raw`{"id":"a","n":\u0031}`, /not valid JSON/],
    ['a repeated name', '{"id":"a","\\u001b":1,"\\u001b":2}', /\/\\u\{1b\}: .*duplicate_member/],
    ['a name that is repeated as an escape', '{"id":"a","é":1,"\\u00e9":2}', /\/é: .*duplicate_member/],
    ['U+0000', '{"id":"a","s":"\\u0000"}', /\/s: .*nul_character/],
    ['a cut line', `{"id":"b"\n${GOOD}`, /line 1 \(index 0\).*not closed on its line/],
    ['a cut record', '[{"id":"a"},\n{"id":', /line 2: .*not closed/],
    ['a cut array', '[{"id":"a"}', /ends before the "\]"/],
    ['a trailing comma', '[{"id":"a"},]', /after the comma/],
    ['a missing comma', `[${GOOD}${GOOD}]`, /line 2: expected ","/],
    ['two arrays', '[{"id":"a"}]\n[]', /line 2.*nothing after/],
    ['a NUL byte after a record', '{"id":"a"}\0\n', /line 1 .*one record on each line/],
    ['commas between lines', `{"id":"b"},\n${GOOD}`, /line 1: .*no commas/],
    ['a record that is no object', `${GOOD}7\n`, /line 2 \(index 1\).*JSON object/],
    ['cut gzip', gzipSync(GOOD).subarray(0, -4), /gzip data is damaged or cut short/],
    ['text after gzip', Buffer.concat([gzipSync(GOOD), Buffer.from(`\0${GOOD}`)]), /after the end of its gzip/],
    ['a large record', `[${GOOD},{"id":"${'x'.repeat(3_000_000)}"}]`, /line 2 \(index 1\).*--batch-bytes/],
  ])('%s', async (_, content, message) => {
    const { load, requests } = await startLoading();
    expect(await load(content)).toEqual({
      code: 1,
      stdout: 'Nothing was sent.\n',
      stderr: expect.stringMatching(message),
    });
    expect(requests).toEqual([]);
  });

  // The built command walks over 64 MiB many times faster than the source does under the test runner.
  test('an endless string', async () => {
    const { launch, requests } = await startLoading();
    expect(await launch([save(gzipSync(`{"id":"${'x'.repeat(70_000_000)}`))]).result).toEqual({
      code: 1,
      stdout: 'Nothing was sent.\n',
      stderr: expect.stringMatching(/line 1: .*64 MiB/),
    });
    expect(requests).toEqual([]);
  });
});

test('a bad record far into a large file is named by its line and index, and nothing is sent', async () => {
  const { load, requests } = await startLoading();
  const sound = jsonLines(numbered(50_000));
  const { code, stderr } = await load(`\n${sound}{"id":"a","id":"b"}\n${sound}`);
  expect(stderr).toContain('line 50002 (index 50000): /id');
  expect({ code, requests }).toEqual({ code: 1, requests: [] });
});
