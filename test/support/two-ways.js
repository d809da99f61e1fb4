// A table gets its cells in two ways: straight from a batch's bytes, or from objects through each column's converter.
// This sends values at the edges of what each type takes both ways, and compares what is refused and what is stored.
import assert from 'node:assert/strict';
import { createEtlApi } from 'etl-contract';
import { tableTarget } from 'etl-contract/postgres';

const numbers = [
  '0',
  '7',
  '-9999',
  '32768',
  '999999999',
  '2147483648',
  '16777217',
  '0.1',
  '-12.5',
  '1.005',
  '0.30000000000000004',
];
const longNumbers = [
  '999999999999999',
  '9007199254740993',
  '999999999999999999',
  '-9223372036854775808',
  '123456.789012345',
];
const decimals = [...[...numbers, ...longNumbers].flatMap((number) => [number, `"${number}"`]), '"-0"'];
const days = [
  '2026-01-15',
  '2024-02-29',
  '2024-03-01',
  '2000-12-31',
  '2000-02-28',
  '1900-03-01',
  '0001-01-01',
  '9999-12-31',
  '1999-12-31',
  '2026-04-30',
];
const clocks = ['T00:00:00', ' 23:59:59.999', 'T09:30:00.123456', 'T12:00:59.5'];
const timesWith = (...zones) =>
  days.flatMap((day) => clocks.flatMap((clock) => zones.map((zone) => `"${day}${clock}${zone}"`)));
const counts = ['1768469400123', '"1768469400123"', '-1.5', '0', '1768469400123.456', '253402300799999.999'];
const texts = [
  '"a"',
  '""',
  '"é😀"',
  '"abc"',
  '"a\\u001fb"',
  '"\\u001e"',
  '"a\\u001e"',
  '"a\\"b\\\\"',
  'true',
  '12',
  '"\x7f,{}"',
];

/** By type, JSON values that it takes or nearly takes. */
export const samples = {
  ...Object.fromEntries(
    ['int2', 'int4', 'int8', 'numeric', 'numeric(6,2)', 'numeric(3,3)', 'numeric(4,-1)', 'float4', 'float8'].map(
      (type) => [type, decimals],
    ),
  ),
  date: [...days, '2026/01/15', '1 May 2026', '01.02.2026'].map((day) => `"${day}"`),
  timestamp: [...timesWith('', 'Z', ' UTC'), ...counts],
  'timestamp(0)': timesWith(''),
  timestamptz: [...timesWith('Z', '+01:00', '-15:59', ' +0100'), ...counts],
  'timestamptz(3)': timesWith('Z', '-03:30'),
  text: texts,
  'varchar(3)': texts,
  'char(3)': texts,
  boolean: ['true', 'false', '"true"', '1', '0', '"0"', '"t"', '"No"'],
  uuid: ['"0123abcd-0000-4000-8000-00000000ABCD"'],
  jsonb: [...texts, '{"a":[1,null,"é"]}', '[]'],
  'int4[]': ['[1,null,-2]', '[[1],[2]]', '"[1, 2]"'],
};

const CHARACTERS = '0123456789012345-+.:TZ eg';

/** Changes, adds or drops a character, if the result is still JSON. A number must also print as it is written. */
function damage(random, json) {
  const at = random(json.length);
  const damaged =
    json.slice(0, at) +
    CHARACTERS[random(CHARACTERS.length)].repeat(random(5) ? 1 : 0) +
    json.slice(at + (random(4) ? 1 : 0));
  try {
    const value = JSON.parse(damaged);
    const keepsSpelling = typeof value === 'string' || JSON.stringify(value) === damaged;
    return keepsSpelling && damaged.isWellFormed() ? damaged : json;
  } catch {
    return json;
  }
}

/** Gives a function that sends one random batch both ways, and resolves to how many of its records were stored. */
export async function twoWays({ store, query }, type, isKey) {
  const ways = [];
  for (const transform of [undefined, (record) => record]) {
    const table = `ways_${crypto.randomUUID().slice(0, 8)}`;
    await query(`CREATE TABLE ${table} (id text, v ${type} ${isKey ? 'UNIQUE' : ''})`);
    const onConflict = isKey ? { key: ['v'], action: 'update' } : undefined;
    const target = tableTarget({
      table,
      columns: ['id', 'v'],
      onConflict,
      dateOrder: 'dmy',
      epochUnit: 'milliseconds',
    });
    ways.push({ table, api: createEtlApi({ name: table, store, target, transform, onError() {} }) });
  }

  async function send({ api, table }, body) {
    await query(`DELETE FROM ${table}`);
    const answer = await api.process(body, { principal: 'p', onInvalid: 'skip' });
    return { ...answer, rows: await query(`SELECT whole::text FROM ${table} whole ORDER BY 1`) };
  }

  return async (random) => {
    // Only a column whose values are all plain travels in binary, so many batches are small.
    const values = Array.from({ length: [1, 2, 2, 3, 40][random(5)] }, () => {
      const json = random(12) ? samples[type][random(samples[type].length)] : 'null';
      return random(2) ? damage(random, json) : json;
    });
    const body = `[${values.map((json, at) => `{"id":"${at}","v":${json}}`)}]`;
    const fromBytes = await send(ways[0], body);
    assert.deepEqual(fromBytes, await send(ways[1], body), `${type} ${body}`);
    return fromBytes.ids.length;
  };
}
