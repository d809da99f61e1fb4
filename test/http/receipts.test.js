import { drainJobs, EtlProblem, ExactNumber, receipt } from 'etl-contract';
import { describe, expect, test, vi } from 'vitest';
import { storeKinds, useStores } from '../support/any-store.js';
import { newKey, serve, times } from '../support/serve.js';

const refuse = (indexes) =>
  new EtlProblem('etl_invalid_record', { errors: indexes.map((index) => ({ pointer: `/${index}/bad`, rule: 'own' })) });
const badAmong = (records) => records.flatMap((record, index) => (record.bad ? [index] : []));
const MIXED = '[{"id":"a","n":1.50},{"id":"b","bad":1},{"id":"c","s":"],\\"{"},{"id":"d","bad":1}]';

describe.each(storeKinds)('receipts on %s', (kind) => {
  const newStore = useStores(kind);

  /** The target writes each id, and then gives what `finish` gives. */
  async function start(finish, { check, ...options } = {}) {
    const { store, write, stored } = await newStore();
    const target = vi.fn(async (records, context) => {
      await write(
        context.tx,
        records.map(({ id }) => id),
      );
      return finish(records, context);
    });
    const server = await serve({ store, target: Object.assign(target, { check }), ...options });
    async function runAsJob(body, query = '') {
      const { json } = await server.post(`/jobs${query}`, body, { key: newKey() });
      await drainJobs(server.api);
      return server.get(`/jobs/${json.jobRecordId}?receipt=true`);
    }
    return { ...server, target, stored, runAsJob };
  }

  const refusing =
    (pick) =>
    (records, { json }) => {
      if (badAmong(records).length > 0) throw refuse(pick(badAmong(records)));
      return receipt({ json });
    };

  test('come back unchanged on every replay, and only when asked for', async () => {
    const value = { n: new ExactNumber('1533947986218845197'), m: new ExactNumber('1.50'), text: 'ß\0\n' };
    const { post, process, target, runAsJob } = await start(() => receipt(value));
    const [key, result] = [newKey(), '"rejected":[],"result":{"n":1533947986218845197,"m":1.50,"text":"ß\\u0000\\n"}}'];
    expect(await process([{ id: 'a' }], { key })).toMatchObject({ text: 'Processed: a', replayed: 'false' });
    for (const query of ['receipt=true', 'x=1&onInvalid=skip']) {
      const answer = await post(`/process?${query}`, [{ id: 'a' }], { key });
      expect(answer).toMatchObject({
        text: `{"ids":["a"],${result}`,
        replayed: 'true',
        headers: { 'content-type': 'application/json' },
      });
    }
    expect((await post('/process?receipt=1&onInvalid=no', [{ id: 'a' }], { key })).text).toBe('Processed: a');
    expect(target).toHaveBeenCalledOnce();
    expect(await post('/process?receipt=true', [])).toMatchObject({ text: `{"ids":[],${result}`, replayed: undefined });
    expect((await runAsJob([])).text).toContain(result);
  });

  test('are never made of another return value', async () => {
    const { post, runAsJob } = await start(() => ({ ...receipt({ secret: 1 }) }));
    expect((await post('/process?receipt=true', [], { key: newKey() })).json).toEqual({ ids: [], rejected: [] });
    expect((await runAsJob([])).json).not.toHaveProperty('result');
  });

  test.each([
    ['too large', () => receipt({ text: 'é'.repeat(530_000) })],
    ['no JSON', () => receipt({ n: Number.NaN })],
    ['no object', () => receipt([1])],
    ['no object as JSON', () => receipt(new Date())],
  ])('that are %s fail before the commit', async (_, finish) => {
    const { process, stored, reports, runAsJob } = await start(finish);
    expect((await process([{ id: 'a' }], { key: newKey() })).code).toBe('etl_internal_error');
    expect([(await runAsJob([{ id: 'a' }])).json.jobStatus, await stored()]).toEqual(['FAILED', []]);
    expect(reports[0].cause.message).toMatch(/receipt/);
  });

  test('of a job show once it has succeeded, under an ETag of their own', async () => {
    const { api, submit, get } = await start(() => receipt({ n: 1 }));
    const path = `/jobs/${await submit([])}`;
    expect((await get(`${path}?receipt=true`)).json).not.toHaveProperty('rejected');
    await drainJobs(api);
    const plain = await get(path);
    const asked = await get(`${path}?receipt=true`, { headers: { 'if-none-match': plain.headers.etag } });
    expect([Object.keys(plain.json).length, asked.json]).toEqual([
      5,
      { ...plain.json, rejected: [], result: { n: 1 } },
    ]);
    expect((await get(`${path}?receipt=true`, { headers: { 'if-none-match': asked.headers.etag } })).status).toBe(304);
    expect((await get(`${path}?receipt=true`, { tenant: 'tenant-b' })).status).toBe(404);
  });

  test.each([
    ['all at once', (bad) => bad, 2],
    ['one at a time', (bad) => bad.slice(0, 1), 3],
  ])('name the records that a target refuses %s, and the rest is stored as it was written', async (_, pick, calls) => {
    const { post, stored, target, runAsJob } = await start(refusing(pick), { extendedProblems: true });
    const rejected = [1, 3].map((index) => ({
      index,
      pointer: `/${index}/bad`,
      rule: 'own',
      detail: 'breaks a rule of this API',
    }));
    const result = { json: '[{"id":"a","n":1.50},{"id":"c","s":"],\\"{"}]' };
    const key = newKey();
    for (const replayed of ['false', 'true']) {
      const answer = await post('/process?onInvalid=skip', MIXED, { key });
      expect([answer.replayed, answer.json]).toEqual([replayed, { ids: ['a', 'c'], rejected, result }]);
    }
    expect([await stored(), target.mock.calls.length]).toEqual([['a', 'c'], calls]);
    expect((await runAsJob(MIXED, '?onInvalid=skip')).json).toMatchObject({ attemptCount: 1, rejected, result });
    expect(await stored()).toEqual(['a', 'c', 'a', 'c']);
  });

  test('give each call of the target the records as they were sent, whatever an earlier call made of them', async () => {
    const seen = [];
    const { post } = await start((records) => {
      seen.push(structuredClone(records));
      for (const record of records) Object.assign(record.tags?.[0] ?? record, { changed: true });
      if (records[0].bad) throw refuse([0]);
    });
    const batch = [...['a', 'b', 'c'].map((id) => ({ id, bad: 1 })), { id: 'd', tags: [{}] }, { id: 'e' }];
    await post('/process?onInvalid=skip', batch);
    expect(seen).toEqual([0, 1, 2, 3].map((from) => batch.slice(from)));
  });

  test('name each record by its index in the request, whichever step refused it', async () => {
    const check = (records) => records[0]?.id === 'checked' && Promise.reject(refuse([0]));
    const { runAsJob, stored } = await start(
      refusing((bad) => bad),
      { check },
    );
    const answer = await runAsJob(
      [7, { id: 'checked' }, { id: 'a' }, {}, { id: 'b', bad: 1 }, { id: 'c' }],
      '?onInvalid=skip',
    );
    expect([answer.json.rejected, await stored()]).toEqual([[0, 1, 3, 4].map((index) => ({ index })), ['a', 'c']]);
  });

  test('name the right record of a target that sorts its array, and none of one that shortens it', async () => {
    const batch = [{ id: 'c' }, { id: 'b' }, { id: 'a', bad: 1 }];
    const send = async (change) => {
      const { post } = await start((records, context) => refusing((bad) => bad)(change(records), context));
      return (await post('/process?onInvalid=skip', batch)).json;
    };
    expect(await send((records) => records.reverse())).toMatchObject({ ids: ['c', 'b'], rejected: [{ index: 2 }] });
    expect((await send((records) => records.shift() && records)).errorCode).toBe('etl_invalid_record');
  });

  test('never let skipped records pass as stored', async () => {
    const { post } = await start(refusing((bad) => bad));
    const send = async (path, body, key) => {
      const { status, code, headers } = await post(path, body, { key });
      return [code ?? status, headers['stored-record-count']].filter(Boolean).join(' ');
    };
    const [dirty, single, clean] = times(3, newKey);
    const answers = [
      await send('/process?onInvalid=skip', MIXED, dirty),
      await send('/process', MIXED, dirty),
      await send('/process?receipt=true', MIXED, dirty),
      await send('/process?onInvalid=skip', '[{}]', single),
      await send('/process?onInvalid=skip', '[]', single),
      await send('/process?onInvalid=skip', '[]', clean),
      await send('/process', '[]', clean),
      await send('/process?receipt=true', '[', clean),
      await send('/jobs?onInvalid=skip', '[]', clean),
      await send('/jobs', '[]', clean),
    ];
    const reused = 'etl_idempotency_key_reused';
    expect(answers).toEqual([
      '200',
      reused,
      `${reused} 4`,
      '200',
      `${reused} 1`,
      '200',
      '200',
      `${reused} 0`,
      '202',
      'etl_job_submission_key_reused',
    ]);
  });

  test.each([
    ['no pointer', () => new EtlProblem('etl_invalid_record')],
    ['a pointer past the batch', () => refuse([9])],
  ])('leave nothing out for a refusal with %s', async (_, make) => {
    const { post, stored } = await start(() => Promise.reject(make()));
    expect([(await post('/process?onInvalid=skip', MIXED)).code, await stored()]).toEqual(['etl_invalid_record', []]);
  });

  test('cost one call of the target when every record is bad, and a refusal says that it shows only some', async () => {
    const { post, process, target } = await start(
      refusing((bad) => bad),
      { extendedProblems: true },
    );
    const batch = times(1000, (n) => ({ id: `r${n}`, bad: 1 }));
    const { ids, rejected } = (await post('/process?onInvalid=skip', batch)).json;
    expect([ids, rejected.length, target.mock.calls.length]).toEqual([[], 1000, 1]);
    const answers = [
      await process(batch),
      await post('/process?receipt=true', batch),
      await post('/process?receipt=true', batch.slice(0, 20)),
    ];
    expect(answers.map(({ json }) => [json.errors.length, json.errors_truncated])).toEqual([
      [20, undefined],
      [20, true],
      [20, undefined],
    ]);
  });
});
