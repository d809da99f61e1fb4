import { EtlProblem, receipt } from 'etl-contract';
import { createEtlClient, describeFault, EtlClientError, EtlLoadError } from 'etl-contract/client';
import fc from 'fast-check';
import { describe, expect, test } from 'vitest';
import { numbered } from '../loader/loading.js';
import { dropAnswer, gatewayTo } from '../support/gateway.js';
import { gate, newKey, serve } from '../support/serve.js';

const label = 'orders-2026-01-15';
const schema = { type: 'object', properties: { qty: { type: 'integer' } } };

async function start(api, handle) {
  const server = await serve({ schema, extendedProblems: true, ...api });
  const { baseUrl, requests } = await gatewayTo(server, handle);
  return { rows: server.rows, requests, client: createEtlClient({ baseUrl, headers: { 'x-tenant': 'a' } }) };
}

test('stores more than one request can hold, once, although answers are lost', async () => {
  const { client, rows } = await start({}, (request) =>
    request.number === 7 ? dropAnswer(request) : request.forward(),
  );
  const records = numbered(50_000);
  expect(await client.load(records, { label })).toMatchObject({
    total: 50_000,
    accepted: 49_000,
    alreadyStored: 1_000,
  });
  expect(await client.load(new Set(records), { label })).toMatchObject({ accepted: 0, alreadyStored: 50_000 });
  expect(rows).toEqual(records);
});

test('skips bad records, whoever finds them, and counts from the start of the load', async () => {
  const { client, rows } = await start();
  const records = [{ id: 'a' }, { id: 'b', qty: Number.NaN }, '{"id":"c"}', { id: 'd', qty: 'x' }, '{},{}', undefined];
  const options = { label, onInvalid: 'skip', batchSize: 2 };
  const rejected = [
    { index: 1, pointer: '/1', rule: 'not_json', detail: expect.stringContaining('NaN') },
    { index: 3, pointer: '/3/qty', rule: 'type', detail: 'takes a whole number' },
    { index: 4, pointer: '/4', rule: 'syntax', detail: 'is not valid JSON' },
    { index: 5, pointer: '/5', rule: 'not_json', detail: expect.stringContaining('NaN') },
  ];
  expect(await client.load(records, options)).toMatchObject({ total: 6, accepted: 2, rejectedCount: 4, rejected });

  const taken = [];
  const onRejected = (...args) => taken.push(args);
  expect(await client.load(records, { ...options, onRejected })).toMatchObject({ rejectedCount: 4, rejected: [] });
  expect(taken).toEqual(rejected.map((each) => [each, records[each.index]]));
  expect(rows).toEqual([{ id: 'a' }, { id: 'c' }]);
});

test.each([
  ['the server', { id: 'x', qty: 'x' }, 'type'],
  ['the client', { id: 'x', qty: '\0' }, 'nul_character'],
])('stops at a record that %s refuses, with those before it stored', async (_, bad, rule) => {
  const { client, rows, requests } = await start();
  const error = await client.load(numbered(900).with(700, bad), { label }).catch((thrown) => thrown);
  expect([error instanceof EtlLoadError, error instanceof EtlClientError]).toEqual([true, true]);
  expect(error).toMatchObject({
    index: 700,
    count: 1,
    errors: [{ pointer: '/700/qty', rule }],
    progress: { accepted: 700 },
  });
  expect(error).toMatchObject({
    errorCode: 'etl_invalid_record',
    message: expect.stringMatching(/^Record 700: \/qty/),
  });
  expect(rows).toEqual(numbered(700));
  expect(requests.length).toBeLessThanOrEqual(3);
});

describe('a record that needs a later one', () => {
  const records = [{ id: 'a', boss: 'd' }, { id: 'b' }, { id: 'c', qty: 'x' }, { id: 'd' }];
  const refuse = (errors) => Promise.reject(new EtlProblem('etl_invalid_record', { errors }));
  const needsBosses = (batch) => {
    const at = batch.findIndex(({ boss }) => boss && !batch.some(({ id }) => id === boss));
    return at >= 0 && refuse([{ pointer: `/${at}/boss`, rule: 'no_boss' }]);
  };

  test('is not blamed for a bad record between the two', async () => {
    const { client } = await start({ target: needsBosses });
    await expect(client.load(records, { label })).rejects.toMatchObject({
      index: 2,
      errors: [{ pointer: '/2/qty', rule: 'type' }],
      progress: { total: 0 },
    });
  });

  test('is not cut off from it by a record that is too large', async () => {
    const { client } = await start({ target: needsBosses });
    const large = records.with(2, { id: 'c', text: 'x'.repeat(2_000) });
    const { rejected } = await client.load(large, { label, onInvalid: 'skip', batchBytes: 1_000 });
    expect(rejected).toMatchObject([{ index: 2 }]);
  });

  test('is not rejected because its batch was refused as a whole', async () => {
    const target = (batch) => needsBosses(batch) || (batch.some(({ id }) => id === 'd') && refuse([]));
    const { client } = await start({ target });
    const failure = client.load(records.toSpliced(2, 1), { label, onInvalid: 'skip' });
    await expect(failure).rejects.toMatchObject({ index: 0, count: 3, progress: { total: 0 } });
  });
});

test('holds few of the records that are too large to send', async () => {
  const { client } = await start();
  let [read, rejected, mostHeld] = [0, 0, 0];
  function* large() {
    while (read++ < 50) yield { id: 'a', text: 'x'.repeat(2_000) };
  }
  const onRejected = () => (mostHeld = Math.max(mostHeld, read - rejected++));
  await client.load(large(), { label, onInvalid: 'skip', batchBytes: 1_000, onRejected });
  expect([rejected, mostHeld <= 12]).toEqual([50, true]);
});

test('reads the deepest receipt that a server commits', async () => {
  const nested = (depth) => (depth > 1 ? { inner: nested(depth - 1) } : {});
  const { client } = await start({ target: ([{ qty }]) => receipt(nested(qty)) });
  expect((await client.process([{ id: 'a', qty: 126 }])).result).toEqual(nested(126));
  await expect(client.process([{ id: 'a', qty: 127 }], { timeoutMs: 20_000 })).rejects.toMatchObject({ status: 500 });
});

test.each([
  [({ length }) => ({ inserted: length - 1, unchanged: 1 }), { inserted: 3, updated: 0, unchanged: 2 }],
  [({ length }) => ({ inserted: 2 * length }), { inserted: 0 }],
])('adds up the receipts that divide up their records (%#)', async (count, sums) => {
  const { client } = await start({ target: (records) => receipt(count(records)) });
  expect(await client.load(numbered(5), { label, batchSize: 3 })).toMatchObject({ accepted: 5, ...sums });
  expect(await client.load(numbered(5), { label })).toMatchObject({ alreadyStored: 5, inserted: 0, unchanged: 0 });
});

test('resumes past a record that the server finds too large only under a new key, unless it was changed', async () => {
  const { client, rows } = await start({ maxPayloadBytes: 1_000 });
  const records = ['{"id":"a"}', `{"id":"b","n":[${Array(50).fill('1e1000')}]}`, '{"id":"c"}'];
  const options = { label, onInvalid: 'skip' };
  for (const _ of [1, 2]) {
    expect((await client.load(records, options)).rejected).toMatchObject([{ index: 1, rule: 'record_too_large' }]);
  }
  await expect(client.load(records.with(1, '{"id":"b"}'), options)).rejects.toMatchObject({ action: 'conflict' });
  expect(rows).toEqual([{ id: 'a' }, { id: 'c' }]);
});

test('reads one batch ahead and no further, and closes its source after a failure', async () => {
  const { opened, open } = gate();
  const { client } = await start({}, () => opened.then(() => ({ status: 403, body: '' })));
  const source = { read: 0, isClosed: false };
  async function* endless() {
    try {
      for (;;) yield { id: `r${source.read++}` };
    } finally {
      source.isClosed = true;
    }
  }
  const failure = client.load(endless(), { label, batchSize: 10 }).catch((error) => error);
  await expect.poll(() => source.read).toBe(20);
  open();
  expect(await failure).toMatchObject({ status: 403, index: 0, count: 10 });
  await expect.poll(() => source).toEqual({ read: 20, isClosed: true });
});

test('settles the batch on its way before it gives the error of its source', async () => {
  const { client, rows } = await start();
  const cause = new Error('the export broke');
  function* failing() {
    yield* numbered(15);
    throw cause;
  }
  const seen = [];
  const onProgress = ({ total }) => seen.push(total);
  await expect(client.load(failing(), { label, batchSize: 10, onProgress })).rejects.toBe(cause);
  expect([seen, rows]).toEqual([[10], numbered(10)]);
});

test('a signal ends a load that waits for its source', async () => {
  const { client } = await start();
  const silent = { [Symbol.asyncIterator]: () => ({ next: () => new Promise(() => {}) }) };
  const signal = AbortSignal.timeout(50);
  await expect(client.load(silent, { label, signal })).rejects.toMatchObject({ name: 'AbortError', index: 0 });
});

test('refuses misuse before it sends anything', async () => {
  const { client, requests } = await start();
  await expect(client.load([], {})).rejects.toThrow(/"label" must be a name .*2026-01-15/);
  await expect(client.load('[{}]', { label })).rejects.toThrow(/iterable/);
  await expect(client.load({ id: 'a' }, { label })).rejects.toThrow(/iterable/);
  await expect(client.load([Buffer.from('{}')], { label })).rejects.toThrow(/records, and not bytes/);
  expect(await client.load([], { label })).toMatchObject({ total: 0 });
  expect(requests).toEqual([]);
});

test('runs over growing parts, with any limits, store each good record once and name each bad one', async () => {
  const { client, rows } = await start({ maxBatchRecords: 6, maxPayloadBytes: 120 });
  const kinds = fc.constantFrom({}, {}, {}, { qty: 'x' }, { qty: '\0' }, { qty: 'x'.repeat(120) });
  const run = fc.record({ end: fc.nat(30), batchSize: fc.integer({ min: 1, max: 12 }) });
  const property = fc.asyncProperty(
    fc.array(kinds, { minLength: 10, maxLength: 30 }),
    fc.array(run, { maxLength: 3 }),
    async (members, runs) => {
      rows.length = 0;
      const records = members.map((more, index) => ({ id: `r${index}`, ...more }));
      const options = { label: newKey(), onInvalid: 'skip' };
      for (const { end, batchSize } of runs.toSorted((a, b) => a.end - b.end)) {
        await client.load(records.slice(0, end), { ...options, batchSize });
      }
      const { rejected } = await client.load(records, options);
      expect(rejected.map(({ index }) => records[index])).toEqual(records.filter(({ qty }) => qty));
      expect(rows).toEqual(records.filter(({ qty }) => !qty));
    },
  );
  await fc.assert(property, { seed: 1, numRuns: 12 });
});

test('a fault is put into words, also for a server that sends no detail or no rule', () => {
  const faults = [
    { pointer: '/3/sku', rule: 'column_length', detail: 'takes at most 12 characters' },
    { pointer: '/3/sku', rule: 'column_length' },
    { pointer: '/3', rule: 'not_an_object' },
    {},
  ];
  expect(faults.map(describeFault)).toEqual([
    '/sku: takes at most 12 characters (column_length)',
    '/sku: breaks a rule of this API (column_length)',
    'the record must be a JSON object (not_an_object)',
    'the server refused it, and would say why with extendedProblems on',
  ]);
});

test('rejects two broken texts that would add up to two records', async () => {
  const { client, rows } = await start();
  const texts = ['{"id":"a","n":[1', '2]},{"id":"b"}', '{"id":"c"}'];
  const { rejected } = await client.load(texts, { label, onInvalid: 'skip' });
  expect(rejected).toEqual(
    [0, 1].map((index) => ({ index, pointer: `/${index}`, rule: 'syntax', detail: 'is not valid JSON' })),
  );
  expect(rows).toEqual([{ id: 'c' }]);
});
