// Our formats replace those of ajv-formats, and must give the same verdicts.
import { fullFormats } from 'ajv-formats/dist/formats.js';
import { createEtlApi, memoryStore } from 'etl-contract';
import fc from 'fast-check';
import { expect, test } from 'vitest';

/** The indexes of the texts that a format refuses. */
async function refusedBy(format, texts) {
  const api = createEtlApi({
    ...{
      name: 'formats',
      store: memoryStore(),
      target() {},
      recordId: false,
      schema: { properties: { v: { format } } },
    },
    ...{ maxPayloadBytes: 2 ** 26, maxBatchRecords: 100_000, timeoutMs: 50_000 },
  });
  const records = texts.map((v) => ({ v }));
  const { rejected } = await api.process(records, { principal: 'a', onInvalid: 'skip' });
  return rejected.map(({ index }) => index);
}

const samples = {
  uri: ['http://u:p@[::1]:80/a/b?c=%20#d', 'a:b', 'a:/[v1.x]', 'h://1.2.3.4:5/'],
  'uri-reference': ['//u@[1::2]:1/a"?b#c', 'a/b', '', 'x://[V1.a]'],
  'uri-template': ['a{+b,c:12,d*}%20{e}', '{a}'],
  url: ['http://u:p@ex-a.co.uk:80/a@b', 'ftp://8.8.8.8/', 'https://é.com', 'http://a@10.1.1.1', 'http://172.32.1.1:80'],
  email: ['a.b@c-d.e.f', 'a@b.c'],
  byte: ['QUJD', 'QQ==', 'QUI=', '!\nQUJD\n!'],
  'json-pointer': ['/a~0/~1', ''],
  'relative-json-pointer': ['10/a~0', '0#'],
  'json-pointer-uri-fragment': ['#/a~0%20/b', '#'],
  regex: ['a(b)'],
  'date-time': ['2020-01-01T00:00:00.1Z'],
  'iso-date-time': ['2020-01-01 00:00:00'],
};

const piece = fc.oneof(
  fc.integer({ min: 1, max: 127 }).map(String.fromCharCode),
  fc.constantFrom(...'.-@/:%[]{}~,=a1ſé\u00a0\u3000\ufeff\u2028😀', '%2f', '::', '//', '.com', ''),
);
const edits = fc.array(fc.tuple(fc.nat(), fc.nat(2), piece), { maxLength: 3 });
const edit = (characters, [at, count, text]) => characters.toSpliced(at % (characters.length + 1), count, text);

test.each(Object.keys(samples))('%s judges as ajv-formats does', async (format) => {
  const original = fullFormats[format].validate ?? fullFormats[format];
  const passes = (text) => (original instanceof RegExp ? original.test(text) : original(text));
  const texts = fc
    .sample(fc.tuple(fc.constantFrom(...samples[format]), edits), { seed: 20_270_101, numRuns: 5_000 })
    .map(([sample, changes]) => changes.reduce(edit, [...sample]).join(''));
  const expected = texts.flatMap((text, index) => (passes(text) ? [] : index));
  expect(await refusedBy(format, texts)).toEqual(expected);
  expect(Math.min(expected.length, texts.length - expected.length)).toBeGreaterThan(100);
});

test.each([
  ['uri', 'data:', 'a/', ''],
  ['uri-reference', '?', 'a', ''],
  ['uri-template', '{', 'a,', 'a}'],
  ['url', 'http://', 'a:a@', 'a.com'],
  ['url', 'http://', 'a', '.com'],
  ['email', 'a@', 'a.', 'com'],
  ['byte', '', 'QUJD', ''],
  ['json-pointer', '/', 'я', ''],
  ['relative-json-pointer', '0/', 'a', ''],
  ['json-pointer-uri-fragment', '#/', 'a', ''],
  ['date-time', '2020-01-01T00:00:00.', '1', 'Z'],
])('%s judges a text of 10 MiB that begins with "%s%s"', async (format, start, middle, end) => {
  const text = start + middle.repeat((10 * 2 ** 20) / middle.length) + end;
  expect(await refusedBy(format, [text, `${text}~ `])).toEqual([1]);
});

test('regex refuses a pattern that would take too much memory to parse', async () => {
  expect(await refusedBy('regex', ['a'.repeat(2 ** 20), 'a'.repeat(2 ** 20 + 1)])).toEqual([1]);
});
