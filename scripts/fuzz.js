// Feeds damaged input to the parser, the key parser and the cursor. Only coded problems may come out.
// A record must get the same answer, and become the same row, whether it stays bytes or is made into an object.
// With `--against DIR`, the parser and the record rules must also answer as the build in that checkout does.
import assert from 'node:assert/strict';
import { resolve } from 'node:path';
import { pathToFileURL } from 'node:url';
import { parseArgs } from 'node:util';
import { createEtlApi, EtlProblem, ExactNumber, memoryStore } from 'etl-contract';
import { fetchHandler } from 'etl-contract/fetch';
import { parseIdempotencyKey } from 'etl-contract/idempotency';
import { parseJsonArray, stringify } from 'etl-contract/json';
import { postgresStore } from 'etl-contract/postgres';
import pg from 'pg';
import { startPostgres } from '../test/support/cluster.js';
import { seededRandom } from '../test/support/random.js';
import { samples, twoWays } from '../test/support/two-ways.js';

const { values } = parseArgs({
  options: {
    seconds: { type: 'string', default: '180' },
    seed: { type: 'string', default: '1' },
    against: { type: 'string' },
  },
});
const load = (entry) => import(pathToFileURL(resolve(values.against, 'dist', entry)).href);
const other = values.against && { ...(await load('index.js')), ...(await load('json.js')) };
const random = seededRandom(Number(values.seed));
const pick = (items) => items[random(items.length)];

const TOKENS = [
  ...'[]{}",:\\-+.eE019 \t\n;=%@?*()é😀\uFEFF\0',
  ...[
    '\\u0000',
    '\\ud800',
    '\\udc00',
    '\\u0069',
    '\\u',
    '"id":',
    '"__proto__":',
    '"constructor":{"prototype":1}',
    'null',
  ],
  ...['9007199254740993', '1e400', 'e-1001', '0.10000000000000001', '['.repeat(126), '9'.repeat(990), '{"a":1,"a":2}'],
  ...['"ID":0,', '"prototype":', '\x7f', '\u00a0', '\u200b', '-0', '1.0', '1e21', '{"id":"x"},'],
].map((token) => Buffer.from(token));

function mutate(seed) {
  let bytes = seed;
  for (let edits = 1 + random(3); edits > 0; edits--) {
    const [at, from] = [random(bytes.length + 1), random(bytes.length)];
    const patch = pick([
      pick(TOKENS),
      pick(TOKENS),
      Buffer.of(random(256)),
      bytes.subarray(from, from + random(24)),
      Buffer.of(),
    ]);
    bytes = Buffer.concat([bytes.subarray(0, at), patch, bytes.subarray(at + pick([0, 0, 1, random(8)]))]);
  }
  return bytes;
}

/** Gives the result or the coded problem, and lets anything else through. */
function coded(run) {
  try {
    return run();
  } catch (error) {
    if (error instanceof EtlProblem) return error;
    throw error;
  }
}

function rounded(value) {
  if (value instanceof ExactNumber) return Number(value);
  if (typeof value !== 'object' || value === null) return value;
  return Array.isArray(value)
    ? value.map(rounded)
    : Object.fromEntries(Object.entries(value).map(([name, item]) => [name, rounded(item)]));
}

const describeProblem = ({ errorCode, errors, offset }) => ({ errorCode, errors, offset });

const withoutWording = (answer) => JSON.stringify(answer, (name, value) => (name === 'detail' ? undefined : value));

/** The other build may word an error differently, and may refuse a text that is both malformed and too deep for either. */
function assertSameAsOther(ours, theirs) {
  if (ours.errors?.[0]?.rule === 'syntax' && theirs.errors?.[0]?.rule === 'too_deep') return;
  assert.deepEqual(JSON.parse(withoutWording(ours)), JSON.parse(withoutWording(theirs)));
}

function parserAnswer(parse, bytes) {
  const result = coded(() => parse(bytes));
  return result instanceof EtlProblem ? describeProblem(result) : { json: stringify(result) };
}

function checkJson(bytes) {
  if (other) assertSameAsOther(parserAnswer(parseJsonArray, bytes), parserAnswer(other.parseJsonArray, bytes));
  const result = coded(() => parseJsonArray(bytes));
  const native = () => JSON.parse(new TextDecoder('utf-8', { fatal: true }).decode(bytes));
  if (result instanceof EtlProblem) {
    if (['syntax', 'not_utf8', 'empty_body'].includes(result.errors[0].rule)) assert.throws(native);
    return false;
  }
  assert.deepEqual(rounded(result), native());
  assert.equal(stringify(parseJsonArray(stringify(result))), stringify(result));
  return true;
}

/** Gives a function that sends a batch under skip, and tells what was answered and what the target got. */
function processorFor(build, options) {
  let got;
  function target(records, { json }) {
    got = stringify(records);
    assert.equal(stringify(parseJsonArray(json)), got);
  }
  const api = build.createEtlApi({ name: 'fuzz', store: build.memoryStore(), target, onError() {}, ...options });
  return async (bytes) => {
    const answer = await api.process(bytes, { principal: 'a', onInvalid: 'skip' }).catch(describeProblem);
    assert.notEqual(answer.errorCode, 'etl_internal_error');
    return answer.ids?.length ? { ...answer, got } : answer;
  };
}

const own = { createEtlApi, memoryStore };
const processors = [
  processorFor(own, { recordId: 'id' }),
  processorFor(own, { recordId: 'id', transform: (record) => record }),
  ...(other ? [processorFor(other, { recordId: 'id' })] : []),
];

/** Checks that a batch gets the same answer whether its records stay bytes or are made into objects. */
async function checkRecords(bytes) {
  const [answer, asObjects, theirs] = await Promise.all(processors.map((send) => send(bytes)));
  assert.deepEqual(answer, asObjects);
  if (other) assertSameAsOther(answer, theirs);
  return answer.ids?.length > 0;
}

function checkKey(bytes) {
  const header = bytes.toString('latin1');
  const key = coded(() => parseIdempotencyKey(header));
  if (key instanceof EtlProblem) return false;
  assert.ok(/^[\w.:-]{16,128}$/.test(key) && header.includes(key));
  return true;
}

const api = createEtlApi({ name: 'fuzz', store: memoryStore(), target() {}, jobListing: true, basePath: '' });
const handle = fetchHandler(api, { principal: () => 'tenant' });
const request = (path, init) => handle(new Request(`http://localhost${path}`, init));
for (const n of [1, 2])
  await request('/jobs', { method: 'POST', body: '[]', headers: { 'idempotency-key': `fuzzing-job-key-${n}` } });
const { nextCursor } = await (await request('/jobs?limit=1')).json();

async function checkCursor(bytes) {
  const cursor = random(2) ? bytes.toString('base64url') : mutate(Buffer.from(nextCursor)).toString();
  const { errorCode } = await (await request(`/jobs?cursor=${encodeURIComponent(cursor)}`)).json();
  assert.equal(errorCode, cursor === nextCursor ? undefined : 'etl_invalid_job_page_cursor', cursor);
  return cursor === nextCursor;
}

/** The reader expects each element to repeat the names of the one before, and compares them several bytes at a time. */
const ROWS = JSON.stringify(
  Array.from({ length: 5 }, (_, n) => ({
    id: `row-${n}`,
    n: n - 1.5,
    is_active: n > 2,
    'a long name': n ? 'x' : null,
  })),
);

const subjects = Object.entries({
  parser: [
    checkJson,
    '[{"id":"a\\"","n":[1.5e3,-12345678901234567890,{"7":null,"é":"\\ud83d\\ude00"}]},true]',
    '[]',
    '[{"a":1,"b":null,"c":"é\\n","d":[],"e":"x"}, {"b":2,"a":"y" , "e" : 1e2}]',
    '[[1],{"a":{"b":2}}]',
    ROWS,
  ],
  records: [
    checkRecords,
    '[{"id":"a b","n":1.50,"o":{"l":[1e400,"é"]}}, {"n":null,"id":12345678901234567890},{"i\\u0064":"é\\"","N":-0}]',
    ROWS,
  ],
  key: [checkKey, '0123456789abcdef-._:', '"0123456789abcdef";a=1;b=:AA==:;c=%"x";d=@1;e=?0'],
  cursor: [checkCursor, Buffer.from(nextCursor, 'base64url')],
});

const timeForEach = (Number(values.seconds) * 1000) / (subjects.length + 1);

for (const [name, [check, ...seeds]] of subjects) {
  const corpus = seeds.map((seed) => Buffer.from(seed));
  const endsAt = performance.now() + timeForEach;
  let [inputs, accepted] = [0, 0];
  for (; performance.now() < endsAt; inputs++) {
    const input = mutate(pick(corpus));
    try {
      if (!(await check(input))) continue;
    } catch (error) {
      console.error(`The ${name} failed on this input, in base64: ${input.toString('base64')}`);
      throw error;
    }
    // Accepted inputs become seeds, so that damage builds on what still parses.
    accepted++;
    if (name !== 'cursor' && input.length < 2000)
      corpus[seeds.length + random(Math.min(corpus.length - seeds.length + 1, 200))] = input;
  }
  console.log(`${name}: ${inputs} inputs, ${accepted} accepted`);
}

const server = await startPostgres({ settings: { fsync: 'off' } });
const pool = new pg.Pool({ connectionString: server.url });
try {
  const db = { store: postgresStore(pool), query: async (sql) => (await pool.query(sql)).rows };
  await db.store.migrate();
  const comparisons = [];
  for (const type of Object.keys(samples))
    for (const isKey of [false, true]) comparisons.push(await twoWays(db, type, isKey));
  let [batches, stored] = [0, 0];
  for (const endsAt = performance.now() + timeForEach; performance.now() < endsAt; batches++)
    stored += await pick(comparisons)(random);
  console.log(`tables: ${batches} batches, ${stored} records stored`);
} finally {
  await pool.end();
  await server.remove();
}
console.log(`No finding with seed ${values.seed}.`);
