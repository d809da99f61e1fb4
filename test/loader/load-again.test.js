import { writeFileSync } from 'node:fs';
import { describe, expect, test } from 'vitest';
import { withoutQuery } from '../support/gateway.js';
import { jsonLines, numbered, save, startLoading } from './loading.js';

const RECORDS = numbered(50);
const BY_TEN = ['--batch-size', 10];
const stopped = (message) => ({ code: 1, stderr: expect.stringMatching(message) });

describe('the same label resumes', () => {
  test.each([1, 3, 5])('after a kill during request %i', async (fatal) => {
    const { launch, load, rows } = await startLoading({}, async (request) => {
      if (request.number !== fatal) return request.forward();
      await request.forward();
      first.child.kill('SIGKILL');
    });
    const first = launch([save(RECORDS), ...BY_TEN]);
    expect((await first.result).code).toBe(null);
    expect((await load(RECORDS, ...BY_TEN)).code).toBe(0);
    expect(rows).toEqual(RECORDS);
  });

  test.each([
    [0, false, 'the server refused it'],
    [27, false, 'the server refused it'],
    [1, true, '/n: takes a number'],
    [49, true, '/n: takes a number'],
  ])('after record %i was refused and mended, with extendedProblems %s', async (index, extendedProblems, cause) => {
    const schema = { type: 'object', properties: { n: { type: 'number' } } };
    const { load, rows } = await startLoading({ schema, extendedProblems });
    const broken = RECORDS.with(index, { id: 'bad', n: 'x' });
    const refusal = stopped(`line ${index + 1} \\(index ${index}\\): ${cause}`);
    expect(await load(broken, ...BY_TEN)).toMatchObject(refusal);
    expect(await load(broken, ...BY_TEN)).toMatchObject(refusal);
    expect(rows).toEqual(RECORDS.slice(0, index));
    expect((await load(RECORDS, ...BY_TEN)).stdout).toContain(`${50 - index} stored, ${index} already stored`);
    expect(rows).toEqual(RECORDS);
  });

  test('where the mended record now fits the batch before it', async () => {
    const { load, rows } = await startLoading();
    expect((await load(RECORDS.with(13, { text: 'x'.repeat(350) }), '--batch-bytes', 400)).code).toBe(1);
    expect((await load(RECORDS, '--batch-bytes', 400)).code).toBe(0);
    expect(rows).toEqual(RECORDS);
  });

  test('after appends, each with another batch size', async () => {
    const { load, rows } = await startLoading();
    for (const [count, size] of [
      [17, 7],
      [33, 1_000],
      [50, 3],
    ]) {
      expect((await load(RECORDS.slice(0, count), '--batch-size', size)).code).toBe(0);
      expect(rows).toEqual(RECORDS.slice(0, count));
    }
  });

  test('with larger batches, for one request more than the earlier run', async () => {
    const { load, requests } = await startLoading();
    await load(RECORDS, '--batch-size', 7);
    requests.length = 0;
    expect((await load(RECORDS)).stdout).toContain('0 stored, 50 already stored');
    expect(requests.map(({ body }) => JSON.parse(body).length)).toEqual([50, 7, 7, 7, 7, 7, 7, 7, 1]);
  });

  test.each([{ maxBatchRecords: 7 }, { maxPayloadBytes: 150 }])('on a server with %j', async (limits) => {
    const { load, rows } = await startLoading(limits);
    expect((await load(RECORDS.slice(0, 37))).code).toBe(0);
    expect((await load(RECORDS)).stdout).toContain('13 stored, 37 already stored');
    expect(rows).toEqual(RECORDS);
  });

  test('after a record that was too large for the server', async () => {
    const { load, rows } = await startLoading({ maxPayloadBytes: 300 });
    expect(await load(RECORDS.with(21, { id: 'x'.repeat(300) }))).toMatchObject(stopped(/line 22.*too many/));
    expect((await load(RECORDS)).code).toBe(0);
    expect(rows).toEqual(RECORDS);
  });

  test('beside other loaders with other batch sizes', async () => {
    const { load, rows } = await startLoading();
    const records = numbered(300);
    const results = await Promise.all([7, 7, 10].map((size) => load(records, '--batch-size', size)));
    expect(results.map(({ code }) => code)).toEqual([0, 0, 0]);
    expect(rows).toEqual(records);
  });
});

describe('the same label stops at once, and stores nothing, when', () => {
  test.each([
    ['a stored record was edited', RECORDS.with(25, { id: 'new' }), 21],
    ['a record was inserted', RECORDS.toSpliced(25, 0, { id: 'new' }), 21],
    ['the file was shortened', RECORDS.slice(0, 45), 41],
    ['every record gained a member', RECORDS.map((record) => ({ ...record, note: null })), 1],
    ['the first records were removed', RECORDS.slice(20), 1],
    ['it is another file', numbered(100, 'new'), 1],
  ])('%s', async (_, changed, line) => {
    const { load, rows, requests } = await startLoading();
    await load(RECORDS, ...BY_TEN);
    requests.length = 0;
    expect(await load(changed, ...BY_TEN)).toMatchObject(stopped(`: line ${line} .*other records.*new label`));
    expect(requests.length).toBeLessThanOrEqual((line - 1) / 10 + 2);
    expect(rows).toEqual(RECORDS);
  });
});

test('a new label stores every record, also of a file that equals an earlier one', async () => {
  const { load, rows } = await startLoading();
  const days = [5, 0, 5].map((stock) => [{ id: 'bolt', stock }]);
  for (const [day, records] of days.entries()) expect((await load(records, '--label', `day-${day}`)).code).toBe(0);
  expect(rows).toEqual(days.flat());
});

test('a server that ignores the query resumes the same batches, and stops at others', async () => {
  const { load, rows, requests } = await startLoading({}, withoutQuery);
  await load(RECORDS.slice(0, 30), ...BY_TEN);
  expect((await load(RECORDS, ...BY_TEN)).stdout).toContain('20 stored, 30 already stored');
  requests.length = 0;
  expect(await load(RECORDS)).toMatchObject(stopped(/Stored-Record-Count/));
  expect(requests).toHaveLength(1);
  expect(rows).toEqual(RECORDS);
});

test('a file that changes after its check stops the load before the changed part', async () => {
  const records = numbered(3_000).map((record) => ({ ...record, text: 'x'.repeat(500) }));
  const file = save(records);
  const { run, rows } = await startLoading({}, ({ forward, number }) => {
    if (number === 1) writeFileSync(file, jsonLines(records.with(2_999, { id: 'xyz' })), { flag: 'r+' });
    return forward();
  });
  expect(await run([file, '--batch-size', 500])).toMatchObject(stopped(/file changed/));
  expect(rows).toEqual(records.slice(0, 2_500));
});

test('a 500 names its batch and is not sent again', async () => {
  const target = (records, { tx }) =>
    tx.insert(records.map((record) => (record.id === 'r25' ? JSON.parse('{') : record)));
  const { load, batches } = await startLoading({ target });
  expect(await load(RECORDS, ...BY_TEN)).toMatchObject({
    ...stopped(/line 21 \(index 20\) to line 30 \(index 29\): 500.*Correlation-Id: /),
    stdout: expect.stringContaining('20 stored, 0 already stored, 30 left'),
  });
  expect(batches()).toHaveLength(3);
});
