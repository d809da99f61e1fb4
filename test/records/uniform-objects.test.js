// The records of a batch that all have the same names are made into objects without JSON.parse.
import { execFile } from 'node:child_process';
import { promisify } from 'node:util';
import { createEtlApi, memoryStore } from 'etl-contract';
import { ExactNumber, stringify } from 'etl-contract/json';
import fc from 'fast-check';
import { expect, onTestFinished, test } from 'vitest';

const seeded = { seed: 20_270_103, numRuns: 150 };
const times = (length, make) => Array.from({ length }, (_, at) => make(at));

/** Gives the records that a target gets for a text. */
async function parse(json, options = { recordId: false }) {
  const got = [];
  const api = createEtlApi({
    name: 'rows',
    store: memoryStore(),
    target: (records) => void got.push(...records),
    ...options,
  });
  await api.process(Buffer.from(json), { principal: 'a', onInvalid: 'skip' });
  return got;
}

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

test('each value and the order of the names are those of JSON.parse', async () => {
  const table = fc.uniqueArray(name, { minLength: 1, maxLength: 7 }).chain((names) =>
    fc.array(fc.tuple(...names.map((each) => value.map((json) => [each, json]))), {
      minLength: 4,
      maxLength: 80,
      size: 'max',
    }),
  );
  const oddities = [(row) => row, (row) => row, (row) => row.toReversed(), (row) => row.slice(1)];
  const spaces = fc.constantFrom('', ' ', '\r\n\t');
  await fc.assert(
    fc.asyncProperty(table, fc.constantFrom(...oddities), fc.nat(3), spaces, async (rows, oddity, oddAt, space) => {
      const print = (row) => `{${row.map(([each, json]) => `"${each}":${space}${json}${space}`)}}`;
      const json = `[${rows.map((row, at) => print(at === oddAt ? oddity(row) : row))}]`;
      expect((await parse(json)).map(Object.entries)).toEqual(JSON.parse(json).map(Object.entries));
    }),
    seeded,
  );
});

test('long numbers keep every digit, also inside a member', async () => {
  const rows = times(20, (at) => ({ id: `r${at}`, n: at, list: null }));
  rows[3].n = new ExactNumber('1533947986218845197');
  rows[19].list = [{ n: new ExactNumber('1e400') }];
  expect(await parse(stringify(rows))).toEqual(rows);
});

test('what is done to the objects of one text does not show in those of the next', async () => {
  const rows = times(5, (at) => ({ id: `r${at}`, note: null }));
  for (let round = 0; round < 3; round++) {
    const parsed = await parse(JSON.stringify(rows));
    expect(parsed).toEqual(rows);
    for (const row of parsed) Object.assign(row, { note: 'changed', added: true });
  }
});

test('a target gets the right rows after some were skipped', async () => {
  const rows = times(40, (at) => ({ id: at % 3 ? `r${at}` : '', text: `${at} `.repeat(at * 9), n: at / 4 }));
  expect(await parse(JSON.stringify(rows), {})).toEqual(rows.filter(({ id }) => id));
});

test('strings of every length near the limit fill a whole run of records', async () => {
  for (let length = 120; length <= 132; length++) {
    const rows = times(65, (at) => ({ text: String(at).padEnd(length, '-') }));
    expect(await parse(JSON.stringify(rows))).toEqual(rows);
  }
});

test('a name that every object inherits becomes a member, even if the inherited one is read-only', async () => {
  const rows = times(5, (at) => ({ id: `r${at}`, toLocaleString: at }));
  Object.defineProperty(Object.prototype, 'toLocaleString', { writable: false });
  onTestFinished(() => Object.defineProperty(Object.prototype, 'toLocaleString', { writable: true }));
  expect(await parse(JSON.stringify(rows))).toEqual(rows);
});

test.each([
  ['one id', '(rows) => rows[500].id', 10_000],
  ['every id', '(rows) => rows.map(({ id }) => id)', 100_000],
  ['rows to which it has added a member', '(rows) => rows.map((row) => Object.assign(row, { pad: 0, n: 1 }))', 180_000],
])('a target that keeps %s does not keep much else in memory', async (_, keep, mostBytes) => {
  const program = `
    import { createEtlApi, memoryStore } from 'etl-contract';
    const rows = Array.from({ length: 1000 }, (_, at) => ({ id: 'an id that is long ' + at, pad: 'x'.repeat(200) }));
    const body = Buffer.from(JSON.stringify(rows));
    const kept = [];
    const api = createEtlApi({ name: 'rows', store: memoryStore(), target: (records) => void kept.push((${keep})(records)) });
    for (let sent = 0; sent < 100; sent++) await api.process(body, { principal: 'a' });
    const heap = () => (gc(), process.memoryUsage().heapUsed);
    const before = heap();
    kept.length = 0;
    console.log(Math.round((before - heap()) / 100));`;
  const args = ['--expose-gc', '--input-type=module', '--eval', program];
  const { stdout } = await promisify(execFile)(process.execPath, args);
  expect(Number.parseInt(stdout, 10)).toBeLessThan(mostBytes);
});
