import { writeFileSync } from 'node:fs';
import { describe, expect, test } from 'vitest';
import { dropAnswer } from '../support/gateway.js';
import { jsonLines, numbered, save, startLoading } from '../support/loader.js';

const RECORDS = numbered(50);
const BY_TEN = ['--batch-size', 10];
const stopped = (message) => ({ code: 1, stderr: expect.stringMatching(message) });

describe('running again resumes', () => {
  test.each([3, 8, 10])('after a kill during request %i', async (fatal) => {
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

  test.each([0, 1, 27, 49])('after record %i was refused and mended in a copy', async (index) => {
    const { load, rows } = await startLoading({ schema: { type: 'object', properties: { n: { type: 'number' } } } });
    const broken = RECORDS.with(index, { id: 'bad', n: 'x' });
    const refusal = stopped(`line ${index + 1} \\(index ${index}\\): the server refused.*etl_invalid_record`);
    expect(await load(broken, ...BY_TEN)).toMatchObject(refusal);
    expect(await load(broken, ...BY_TEN)).toMatchObject(refusal);
    expect(rows).toEqual(RECORDS.slice(0, index));
    expect((await load(RECORDS, ...BY_TEN)).stdout).toContain(`${50 - index} stored, ${index} already stored`);
    expect(rows).toEqual(RECORDS);
  });

  test('after a first record was refused and mended, although answers were lost', async () => {
    const { load, rows } = await startLoading({}, (request) =>
      [2, 5].includes(request.number) ? dropAnswer(request) : request.forward(),
    );
    expect(await load(RECORDS.with(0, { id: 7 }))).toMatchObject(stopped(/index 0.*likely invalid_id at \/id/));
    expect((await load(RECORDS)).code).toBe(0);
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

describe('running again stops, and stores nothing, when', () => {
  test.each([
    ['a stored record was edited', RECORDS.with(25, { id: 'new' }), /line 21.*different batch/],
    ['a record was inserted', RECORDS.toSpliced(25, 0, { id: 'new' }), /line 21.*different batch/],
    ['the file was shortened', RECORDS.slice(0, 45), /line 41.*different batch/],
    ['the first record was edited', RECORDS.with(0, { id: 'new' }), /earlier load.*--label/],
    ['the first records were removed', RECORDS.slice(20), /earlier load/],
    ['records were put in front', [...numbered(100, 'new'), ...RECORDS], /earlier load/],
    ['the order was reversed', RECORDS.toReversed(), /earlier load/],
  ])('%s', async (_, changed, message) => {
    const { load, rows } = await startLoading();
    await load(RECORDS, ...BY_TEN);
    expect(await load(changed, ...BY_TEN)).toMatchObject(stopped(message));
    expect(await load(changed, ...BY_TEN)).toMatchObject(stopped(message));
    expect((await load(RECORDS, ...BY_TEN)).code).toBe(0);
    expect(rows).toEqual(RECORDS);
  });
});

test('a file whose records were all rewritten with sorted names and shorter numbers is still recognised', async () => {
  const { load, rows } = await startLoading();
  await load(RECORDS.map(({ id }) => `{"n":1.50,"id":"${id}"}`).join('\n'));
  expect(await load(RECORDS.map(({ id }) => ({ id, n: 1.5 })))).toMatchObject(stopped(/different batch/));
  expect(rows).toHaveLength(50);
});

test('other files of the same name just load, also the new part of one that was stopped', async () => {
  const { load, rows } = await startLoading();
  const others = numbered(5, 'other');
  await load(RECORDS);
  expect((await load([...others, ...RECORDS])).code).toBe(1);
  expect((await load(others)).code).toBe(0);
  expect(rows).toEqual([...RECORDS, ...others]);
});

test('a label starts a new load, which resumes and is bound to its records', async () => {
  const { load, rows } = await startLoading();
  await load(RECORDS);
  expect((await load(RECORDS, '--label', 'again')).stdout).toContain('50 stored');
  expect((await load(RECORDS, '--label', 'again')).stdout).toContain('50 already stored');
  expect(await load(numbered(3, 'other'), '--label', 'again')).toMatchObject(stopped(/different batch/));
  expect(rows).toEqual([...RECORDS, ...RECORDS]);
});

test('a file that changes after its check stops the load', async () => {
  const file = save(RECORDS);
  const { launch, rows } = await startLoading({}, ({ forward }) => {
    writeFileSync(file, jsonLines(RECORDS.with(30, { id: 'xyz' })));
    return forward();
  });
  expect(await launch([file]).result).toMatchObject(stopped(/file changed/));
  expect(rows).toEqual([]);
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

test('a target that cannot take an empty batch needs a label', async () => {
  const target = (records, { tx }) => records[0].id && tx.insert(records);
  const { load, rows } = await startLoading({ target });
  expect(await load(RECORDS)).toMatchObject(stopped(/empty batch.*--label/));
  expect((await load(RECORDS, '--label', 'first')).code).toBe(0);
  expect(rows).toEqual(RECORDS);
});
