// The elements of a text that all have the same names are made into objects without JSON.parse.
import { execFile } from 'node:child_process';
import { promisify } from 'node:util';
import { createEtlApi, memoryStore } from 'etl-contract';
import { ExactNumber, parseJsonArray, stringify } from 'etl-contract/json';
import fc from 'fast-check';
import { expect, test } from 'vitest';

const seeded = { seed: 20_270_103, numRuns: 400 };
const times = (length, make) => Array.from({ length }, (_, at) => make(at));
const parse = (json) => parseJsonArray(Buffer.from(json));

const digits = (minLength, maxLength) => fc.string({ unit: fc.constantFrom(...'0123456789'), minLength, maxLength });
const number = fc
  .tuple(fc.constantFrom('', '-'), digits(1, 15), digits(0, 13))
  .map(([sign, whole, places]) => `${sign}${BigInt(whole)}.${places}`.slice(0, 15).replace(/\.$/, ''));
const asciiString = fc
  .tuple(fc.stringMatching(/^[ !#-[\]-~]{0,30}$/), fc.constantFrom(1, 1, 1, 1, 40, 200))
  .map(([text, count]) => `"${text.repeat(count)}"`);
const simple = fc.oneof(number, asciiString, fc.constantFrom('null', 'true', 'false', '-0', '-0.0', '0.000'));
const other = fc.constantFrom('"é"', '"😀\\n"', '"a\\"b"', '{"é":[1]}', '[]', '1e3', '0.30000000000000004');
const value = fc.oneof({ arbitrary: simple, weight: 20 }, other);
const name = fc.constantFrom('', 'id', 'a', 'city', 'é', '\\u0062', 'constructor', 'toString', 'length', '7up', '12');

test('each value and the order of the names are those of JSON.parse', () => {
  const table = fc
    .uniqueArray(name, { minLength: 1, maxLength: 7 })
    .chain((names) =>
      fc.array(fc.tuple(...names.map((each) => value.map((json) => [each, json]))), { minLength: 4, maxLength: 12 }),
    );
  const oddities = [(row) => row, (row) => row, (row) => row.toReversed(), (row) => row.slice(1)];
  const spaces = fc.constantFrom('', ' ', '\r\n\t');
  fc.assert(
    fc.property(table, fc.constantFrom(...oddities), fc.nat(3), spaces, (rows, oddity, oddAt, space) => {
      const print = (row) => `{${row.map(([each, json]) => `"${each}":${space}${json}${space}`)}}`;
      const json = `[${rows.map((row, at) => print(at === oddAt ? oddity(row) : row))}]`;
      expect(parse(json).map(Object.entries)).toEqual(JSON.parse(json).map(Object.entries));
    }),
    seeded,
  );
});

test('long numbers keep every digit, also inside a member', () => {
  const rows = times(20, (at) => ({ id: `r${at}`, n: at, list: null }));
  rows[3].n = new ExactNumber('1533947986218845197');
  rows[19].list = [{ n: new ExactNumber('1e400') }];
  expect(parse(stringify(rows))).toEqual(rows);
});

test('what is done to the objects of one text does not show in those of the next', () => {
  const rows = times(5, (at) => ({ id: `r${at}`, note: null }));
  for (let round = 0; round < 3; round++) {
    const parsed = parse(JSON.stringify(rows));
    expect(parsed).toEqual(rows);
    for (const row of parsed) Object.assign(row, { note: 'changed', added: true });
  }
});

test('a target gets the right rows after some were skipped', async () => {
  const rows = times(40, (at) => ({ id: at % 3 ? `r${at}` : '', text: `${at} `.repeat(at * 9), n: at / 4 }));
  const got = [];
  const target = (records) => void got.push(...records);
  const api = createEtlApi({ name: 'rows', store: memoryStore(), target });
  await api.process(Buffer.from(JSON.stringify(rows)), { principal: 'a', onInvalid: 'skip' });
  expect(got).toEqual(rows.filter(({ id }) => id));
});

test('a string that is kept does not keep its whole text in memory', async () => {
  const program = `
    import { parseJsonArray } from 'etl-contract/json';
    const rows = Array.from({ length: 1000 }, (_, at) => ({ id: 'an id that is long ' + at, pad: 'x'.repeat(500) }));
    const body = Buffer.from(JSON.stringify(rows));
    const heap = () => (gc(), process.memoryUsage().heapUsed);
    const before = heap();
    const kept = Array.from({ length: 100 }, () => parseJsonArray(body)[500].id);
    console.log(Math.round((heap() - before) / kept.length));`;
  const args = ['--expose-gc', '--input-type=module', '--eval', program];
  const { stdout } = await promisify(execFile)(process.execPath, args);
  expect(Number.parseInt(stdout, 10)).toBeLessThan(20_000);
});
