// The wire contract, on every adapter, over real sockets and a real database. Every answer of our routes is also
// validated against the OpenAPI documents.
import { once } from 'node:events';
import { request as httpRequest } from 'node:http';
import { text as readText } from 'node:stream/consumers';
import { brotliCompressSync, deflateSync, gzipSync } from 'node:zlib';
import { receipt } from 'etl-contract';
import { tableTarget } from 'etl-contract/postgres';
import { jobRouteCatalog, problemCatalog } from 'etl-contract/problems';
import { describe, expect, test } from 'vitest';
import { useDatabase } from '../support/database.js';
import { hosts } from '../support/hosts.js';
import { watchResponses } from '../support/openapi.js';
import { gate, newKey, serve, times } from '../support/serve.js';

const db = useDatabase();
const UUID = /^[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}$/;
const ONE = [{ id: 'a' }];

function expectProblem(answer, errorCode) {
  const { type, title, status, detail } = problemCatalog[errorCode] ?? jobRouteCatalog[errorCode];
  expect(answer.json).toEqual({ type, title, status, detail, errorCode, instance: expect.stringMatching(/^\/[^?]*$/) });
  expect(answer.status).toBe(status);
  expect(answer.headers).toMatchObject({
    'content-type': 'application/problem+json',
    'cache-control': 'no-store',
    'x-content-type-options': 'nosniff',
    'correlation-id': expect.any(String),
  });
}

/** For what `fetch` will not send. */
async function rawPost(watch, url, headers, body) {
  const request = httpRequest(url, { method: 'POST', headers: { 'x-tenant': 'tenant-a', ...headers } }).end(body);
  const [response] = await once(request, 'response');
  watch.check('POST', url, { status: response.statusCode, headers: response.headers, text: await readText(response) });
  return response.statusCode;
}

describe.each(Object.keys(hosts))('%s', (host) => {
  async function start(options) {
    const table = await db.createTable('n serial, data jsonb');
    const server = await serve({
      host,
      store: db.store,
      target: tableTarget({ table, jsonColumn: 'data' }),
      ...options,
    });
    const stored = async () => (await db.query(`SELECT data::text FROM ${table} ORDER BY n`)).map((row) => row.data);
    return { ...server, stored, watch: watchResponses(server) };
  }

  test('an answer that breaks the OpenAPI document is noticed', async () => {
    const { api, process, watch } = await start();
    await process(ONE);
    expect([watch.answers.length, watch.violations]).toEqual([1, []]);

    const { handle } = api;
    api.handle = async (...request) => ({ ...(await handle(...request)), status: 201 });
    await process(ONE);
    // Once for each document. They are taken out, or they would fail this test at its end.
    expect(watch.violations.splice(0)).toEqual(times(2, () => 'process has no status 201'));
  });

  describe('POST /process', () => {
    test('answers a line for each record, and writes again without a key', async () => {
      const { process, stored } = await start();
      const answer = await process([{ id: 'b' }, { id: 'ä $& 😀' }]);
      expect(answer).toMatchObject({ status: 200, text: 'Processed: b\nProcessed: ä $& 😀', replayed: undefined });
      expect(answer.headers).toMatchObject({
        'content-type': 'text/plain; charset=utf-8',
        'cache-control': 'no-store',
      });
      expect(answer.headers.etag).toBeUndefined();
      await process([{ id: 'b' }]);
      expect(await stored()).toEqual(['{"id": "b"}', '{"id": "ä $& 😀"}', '{"id": "b"}']);
    });

    test('replays a key in either form, and refuses it for other text', async () => {
      const { process, stored } = await start();
      const key = newKey();
      expect(await process(ONE, { key })).toMatchObject({ status: 200, text: 'Processed: a', replayed: 'false' });
      expect(await process(ONE, { key: `"${key}";v=1` })).toMatchObject({ text: 'Processed: a', replayed: 'true' });
      expectProblem(await process('[{"id": "a"}]', { key }), 'etl_idempotency_key_reused');
      expect(await stored()).toHaveLength(1);
    });

    test('takes and replays an empty batch', async () => {
      const { process } = await start();
      const key = newKey();
      expect(await process([], { key })).toMatchObject({ status: 200, text: '', replayed: 'false' });
      expect(await process([], { key })).toMatchObject({ status: 200, text: '', replayed: 'true' });
    });

    test('scopes a key by principal, endpoint and API', async () => {
      const [server, other] = [await start(), await start()];
      const key = newKey();
      const answers = [
        await server.process(ONE, { key }),
        await server.process(ONE, { key, tenant: 'tenant-b' }),
        await server.post('/jobs', ONE, { key }),
        await other.process(ONE, { key }),
      ];
      expect(answers.map((answer) => answer.replayed)).toEqual(['false', 'false', 'false', 'false']);
      expect(await server.stored()).toHaveLength(2);
    });

    test('answers 409 without Retry-After while the key runs, but a bad body first', async () => {
      const [started, finish] = [gate(), gate()];
      const { process } = await start({
        target: () => Promise.all([started.open(), finish.opened]).then(() => receipt({})),
      });
      const key = newKey();
      const first = process(ONE, { key });
      await started.opened;
      const rival = await process(ONE, { key });
      expectProblem(rival, 'etl_idempotency_request_in_progress');
      expect(rival.headers['retry-after']).toBeUndefined();
      expectProblem(await process('[', { key }), 'etl_invalid_json');
      finish.open();
      expect((await first).replayed).toBe('false');
    });

    test('leaves the key free after a 422 and a 503', async () => {
      let isDown = true;
      const { process } = await start({
        target: (_, { tx }) => tx.query(isDown ? `DO $$ BEGIN RAISE SQLSTATE '40001'; END $$` : 'SELECT'),
        retry: { baseDelayMs: 0 },
      });
      const key = newKey();
      expectProblem(await process([{}], { key }), 'etl_invalid_record');
      const unavailable = await process(ONE, { key });
      expectProblem(unavailable, 'etl_target_unavailable');
      expect(unavailable.headers['retry-after']).toBe('1');
      isDown = false;
      expect(await process(ONE, { key })).toMatchObject({ status: 200, replayed: 'false' });
    });

    test('tells 2^53 from 2^53 + 1, and stores every digit', async () => {
      const { process, stored } = await start();
      const key = newKey();
      const body = (n) => `[{"id":"a","n":${n}}]`;
      await process(body('9007199254740992'), { key });
      expectProblem(await process(body('9007199254740993'), { key }), 'etl_idempotency_key_reused');
      await process(body('9007199254740993'), { key: newKey() });
      await process(body('99999999999999.99'));
      const numbers = ['9007199254740992', '9007199254740993', '99999999999999.99'];
      expect(await stored()).toEqual(numbers.map((n) => `{"n": ${n}, "id": "a"}`));
    });
  });

  describe('bodies', () => {
    const clean = '[{"id":"a","city":"Zürich"}]';

    test.each([
      ['a byte order mark', `\uFEFF${clean}`, {}],
      ['gzip', gzipSync(clean), { 'content-encoding': 'gzip' }],
      ['deflate', deflateSync(`\uFEFF${clean}`), { 'content-encoding': 'deflate' }],
      ['br over gzip', brotliCompressSync(gzipSync(clean)), { 'content-encoding': 'GZIP, br' }],
      ['the label of curl -d', clean, { 'content-type': 'application/x-www-form-urlencoded' }],
      ['a malformed label', clean, { 'content-type': 'json' }],
      ['a label with a malformed parameter', clean, { 'content-type': 'application/json; utf-8' }],
      ['an empty label', clean, { 'content-type': '' }],
      ['no label', Buffer.from(clean), {}],
      [
        'an Origin and a JSON label',
        clean,
        { origin: 'https://a.example', 'content-type': 'Application/JSON; charset=utf-8' },
      ],
      ['an Accept that fits nothing', clean, { accept: 'image/png' }],
    ])('%s is the same request as the clean body', async (_, body, headers) => {
      const { process, stored } = await start();
      const key = newKey();
      expect(await process(body, { key, headers })).toMatchObject({ status: 200, replayed: 'false' });
      expect(await process(clean, { key })).toMatchObject({ status: 200, replayed: 'true' });
      expect(await stored()).toEqual(['{"id": "a", "city": "Zürich"}']);
    });

    test('CRLF and indentation give the same rows', async () => {
      const { process, stored } = await start();
      await process(`${JSON.stringify(JSON.parse(clean), null, '\t').replaceAll('\n', '\r\n')}\r\n`);
      expect(await stored()).toEqual(['{"id": "a", "city": "Zürich"}']);
    });

    test.each([
      ['etl_invalid_json', undefined, {}],
      ['etl_invalid_json', '{"id":"a"}', {}],
      ['etl_invalid_json', '[{"id":"a"},]', { 'content-type': 'application/json' }],
      ['etl_invalid_json', '[{"id":"a","\\u0069d":"b"}]', {}],
      ['etl_invalid_json', Buffer.from('[{"id":"é"}]', 'latin1'), {}],
      ['etl_invalid_json', Buffer.from(`\uFEFF${clean}`, 'utf16le'), {}],
      ['etl_invalid_json', clean, { 'content-encoding': 'gzip' }],
      ['etl_invalid_json', gzipSync(clean).subarray(0, -4), { 'content-encoding': 'gzip' }],
      ['etl_invalid_json', clean, { 'content-encoding': 'compress' }],
      ['etl_invalid_json', clean, { origin: 'https://a.example', 'content-type': 'text/plain; x=application/json' }],
      ['etl_invalid_record', '[{"id":"a"},{"id":"b","v":"x\\u0000"}]', {}],
      ['etl_invalid_record', '[{"id":"a","v":"\\ud800"}]', {}],
      ['etl_invalid_record', '[{"id":"a","v":{"__proto__":{}}}]', { 'content-type': 'application/json' }],
      ['etl_batch_too_large', JSON.stringify(times(1001, () => ONE[0])), {}],
      ['etl_payload_too_large', `[${' '.repeat(1_048_575)}]`, {}],
      ['etl_payload_too_large', gzipSync(`[${' '.repeat(1_048_575)}]`), { 'content-encoding': 'gzip' }],
    ])('%s on both routes (%#)', async (errorCode, body, headers) => {
      const { post, stored, api } = await start();
      for (const path of ['/process', '/jobs'])
        expectProblem(await post(path, body, { key: newKey(), headers }), errorCode);
      expect([await stored(), (await api.queueStats()).pending]).toEqual([[], 0]);
    });

    test('stores an escaped backslash before u0000, and a valid pair', async () => {
      const { process, stored } = await start();
      await process('[{"id":"a","v":"\\\\u0000 \\ud83d\\ude00"}]');
      expect(JSON.parse((await stored())[0]).v).toBe('\\u0000 😀');
    });

    test('takes a batch at both limits, beside the JSON parser of the host', async () => {
      const { process, stored } = await start();
      const text = JSON.stringify(times(1000, (index) => ({ id: `r${index}`, pad: 'x'.repeat(500) })));
      const answer = await process(text.padEnd(1_048_576), { headers: { 'content-type': 'application/json' } });
      expect(answer.status).toBe(200);
      expect(await stored()).toHaveLength(1000);
    });

    test.each(['whole', 'streamed'])('fetch reads the 413 for 50 MB sent %s', async (way) => {
      const { baseUrl } = await start();
      const megabyte = Buffer.alloc(1_000_000, ' ');
      for (let round = 0; round < 3; round++) {
        const chunks = times(50, () => megabyte);
        const body = way === 'whole' ? Buffer.concat(chunks) : ReadableStream.from(chunks);
        const response = await fetch(`${baseUrl}/process`, {
          method: 'POST',
          body,
          duplex: 'half',
          headers: { 'x-tenant': 'a' },
        });
        expect([response.status, (await response.json()).errorCode]).toEqual([413, 'etl_payload_too_large']);
      }
    });
  });

  describe('principals, keys and their order', () => {
    test('answers 401 with a challenge on every route', async () => {
      const { send } = await start({ jobListing: true, jobCancellation: true });
      for (const route of ['POST /process', 'POST /jobs', 'GET /jobs', 'GET /jobs/x', 'POST /jobs/x/cancellation']) {
        const answer = await send(...route.split(' '), { tenant: null, key: 'short' });
        expectProblem(answer, 'etl_idempotency_principal_required');
        expect(answer.headers['www-authenticate']).toBe('Bearer');
      }
    });

    test('allowAnonymous opens only /process without a key', async () => {
      const { post } = await start({ allowAnonymous: true });
      expect((await post('/process', ONE, { tenant: null })).status).toBe(200);
      expect((await post('/process', ONE, { tenant: null, key: 'short' })).status).toBe(401);
      expect((await post('/jobs', ONE, { tenant: null, key: newKey() })).status).toBe(401);
    });

    test('refuses a short, empty, repeated or missing key before it looks at the body', async () => {
      const { post, baseUrl, watch } = await start({ maxPayloadBytes: 2 });
      for (const key of ['short', '', '""'])
        expectProblem(await post('/process', ONE, { key }), 'etl_invalid_idempotency_key');
      expectProblem(await post('/jobs', ONE), 'etl_invalid_idempotency_key');
      const key = newKey();
      for (const lines of [
        [key, key],
        [key, ''],
        ['', key],
      ]) {
        expect(await rawPost(watch, `${baseUrl}/process`, { 'idempotency-key': lines }, '[]')).toBe(400);
      }
    });

    test('a committed key outranks the body, but not the byte limit', async () => {
      const name = newKey();
      const key = newKey();
      await (await start({ name })).process([{ id: 'a' }, { id: 'b' }], { key });
      const tightened = await start({ name, maxPayloadBytes: 99, maxBatchRecords: 1, schema: { required: ['total'] } });
      expect(await tightened.process([{ id: 'a' }, { id: 'b' }], { key })).toMatchObject({
        status: 200,
        replayed: 'true',
      });
      expectProblem(await tightened.process('[{', { key }), 'etl_idempotency_key_reused');
      expectProblem(
        await tightened.process('x', { key, headers: { 'content-encoding': 'br' } }),
        'etl_idempotency_key_reused',
      );
      expectProblem(await tightened.process(' '.repeat(100), { key }), 'etl_payload_too_large');
    });

    test('takes the correlation id from the caller, then the trace, then makes one', async () => {
      const { process } = await start();
      const idFor = async (headers) => (await process([], { headers })).headers['correlation-id'];
      const traceId = '0123456789abcdef0123456789abcdef';
      const traceparent = `00-${traceId}-0123456789abcdef-01`;
      expect(await idFor({ 'correlation-id': 'my.id:123', traceparent })).toBe('my.id:123');
      expect(await idFor({ 'correlation-id': 'has a space', traceparent })).toBe(traceId);
      expect(await idFor({ traceparent: `01${traceparent.slice(2)}-more` })).toBe(traceId);
      for (const bad of [`${traceparent}-more`, traceparent.replace(traceId, '0'.repeat(32))]) {
        expect(await idFor({ traceparent: bad })).toMatch(UUID);
      }
    });
  });

  describe('jobs', () => {
    test('accepts a job once, and shows it to its owner alone', async () => {
      const { post, get, origin, stored } = await start();
      const key = newKey();
      const accepted = await post('/jobs?x=1', ONE, { key });
      const id = accepted.json.jobRecordId;
      expect(id).toMatch(UUID);
      expect(accepted).toMatchObject({ status: 202, replayed: 'false', headers: { location: `/api/etl/jobs/${id}` } });
      expect(accepted.json).toEqual({ jobRecordId: id, jobStatus: 'PENDING', statusUrl: accepted.headers.location });
      expect(await post('/jobs', ONE, { key })).toMatchObject({ status: 202, replayed: 'true', json: accepted.json });
      expectProblem(await post('/jobs', [], { key }), 'etl_job_submission_key_reused');

      const status = await fetch(origin + accepted.json.statusUrl, { headers: { 'x-tenant': 'tenant-a' } });
      const time = expect.stringMatching(/^\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d\.\d{3}Z$/);
      expect(await status.json()).toEqual({
        jobRecordId: id,
        jobStatus: 'PENDING',
        attemptCount: 0,
        createdAt: time,
        updatedAt: time,
      });
      expect((await get(`/jobs/${id.toUpperCase()}`)).status).toBe(200);
      expectProblem(await get(`/jobs/${id}`, { tenant: 'tenant-b' }), 'etl_job_not_found');
      for (const other of [newKey(), 'x', 'x'.repeat(500), 'a%2Fb', '%C3%A4']) {
        expectProblem(await get(`/jobs/${other}`), 'etl_job_not_found');
      }
      expect(await stored()).toEqual([]);
    });

    test('sends ETag, 304 and Retry-After, and replays a job in its current state', async () => {
      const { post, get, startWorker, waitFor, stored } = await start();
      const key = newKey();
      const id = (await post('/jobs', ONE, { key })).json.jobRecordId;
      const { etag, 'retry-after': delay } = (await get(`/jobs/${id}`)).headers;
      expect([etag, delay]).toEqual([expect.stringMatching(/^"\w+"$/), '1']);
      for (const tags of [etag, `"other", W/${etag}`, '*']) {
        const unchanged = await get(`/jobs/${id}`, { headers: { 'if-none-match': tags } });
        expect(unchanged).toMatchObject({ status: 304, text: '', headers: { etag, 'cache-control': 'no-store' } });
      }
      const headers = { 'if-none-match': etag };
      expect((await get(`/jobs/${id}`, { headers, tenant: 'tenant-b' })).status).toBe(404);

      startWorker();
      await waitFor(id, 'SUCCEEDED');
      const done = await get(`/jobs/${id}`, { headers });
      expect([done.status, done.headers['retry-after'], done.json.attemptCount]).toEqual([200, undefined, 1]);
      expect((await post('/jobs', ONE, { key })).json).toMatchObject({ jobRecordId: id, jobStatus: 'SUCCEEDED' });
      expect(await stored()).toEqual(['{"id": "a"}']);
    });

    test('lists by page and filter', async () => {
      const { submit, get, post, origin } = await start({ jobListing: true, jobCancellation: true });
      const ids = [await submit(ONE), await submit(ONE), await submit(ONE), await submit(ONE)];
      await submit(ONE, { tenant: 'tenant-b' });
      await post(`/jobs/${ids[1]}/cancellation`);
      const idsOf = (page) => page.jobs.map((job) => job.jobRecordId);
      expect(idsOf((await get('/jobs')).json)).toEqual(ids.toReversed());

      const first = await get('/jobs?limit=2&status=PENDING');
      const [, next] = first.headers.link.match(/^<(.+)>; rel="next"$/);
      const second = await (await fetch(origin + next, { headers: { 'x-tenant': 'tenant-a' } })).json();
      expect([idsOf(first.json), idsOf(second), second.nextCursor]).toEqual([[ids[3], ids[2]], [ids[0]], undefined]);

      const { nextCursor } = first.json;
      expect((await get(`/jobs?status=PENDING&cursor=${nextCursor}`, { tenant: 'tenant-b' })).json).toEqual({
        jobs: [],
      });
      for (const query of [`cursor=${nextCursor}`, 'cursor=', 'cursor=x'])
        expectProblem(await get(`/jobs?${query}`), 'etl_invalid_job_page_cursor');
      for (const limit of ['0', '101', '1.5', '', '1&limit=1'])
        expectProblem(await get(`/jobs?limit=${limit}`), 'etl_invalid_job_page_limit');
      expectProblem(await get('/jobs?status=pending'), 'etl_invalid_job_page_filter');
    });

    test('cancels an active job, on condition if asked, and no finished one', async () => {
      const target = ([record]) => (record.id === 'bad' ? Promise.reject(new Error('no')) : receipt({}));
      const { submit, get, post, startWorker, waitFor } = await start({ jobCancellation: true, target });
      const cancel = (id, more) => post(`/jobs/${id}/cancellation`, undefined, more);
      const [id, good, bad] = [await submit(ONE), await submit(ONE), await submit([{ id: 'bad' }])];
      const { etag } = (await get(`/jobs/${id}`)).headers;

      expectProblem(await cancel(id, { tenant: 'tenant-b' }), 'etl_job_not_found');
      expectProblem(await cancel(id, { headers: { 'if-match': `W/${etag}` } }), 'etl_job_precondition_failed');
      for (const known of ['*', `"other", W/${etag}`]) {
        expectProblem(await cancel(id, { headers: { 'if-none-match': known } }), 'etl_job_precondition_failed');
      }
      const headers = { 'if-match': etag, 'if-none-match': '"other"', 'content-type': 'application/json' };
      const cancelled = await cancel(id, { headers, key: newKey() });
      expect(cancelled).toMatchObject({ status: 200, replayed: 'false', json: { jobStatus: 'CANCELLED' } });
      expect(await cancel(id, { headers })).toMatchObject({ status: 200, replayed: 'true', json: cancelled.json });

      startWorker();
      await waitFor(good, 'SUCCEEDED');
      expect((await waitFor(bad, 'FAILED')).failureCode).toBe('etl_internal_error');
      expectProblem(await cancel(good), 'etl_job_already_succeeded');
      expectProblem(await cancel(bad), 'etl_job_already_failed');
    });
  });

  describe('beside the host', () => {
    test('leaves other paths, methods and parsers alone', async () => {
      const { send, origin } = await start();
      const id = newKey();
      const others = [
        'GET /process',
        'PUT /jobs',
        'GET /jobs',
        'GET /jobs/',
        `DELETE /jobs/${id}`,
        `GET /jobs/${id}/x`,
      ];
      for (const route of [
        ...others,
        `POST /jobs/${id}/cancellation`,
        'POST /process/x',
        'GET /problems/etl_invalid_json',
      ]) {
        const answer = await send(...route.split(' '));
        expect([route, answer.status, answer.headers['correlation-id']]).toEqual([route, 404, undefined]);
      }
      const echo = await fetch(`${origin}/echo`, {
        method: 'POST',
        body: '{"a":1}',
        headers: { 'content-type': 'application/json' },
      });
      expect(await echo.json()).toEqual({ a: 1 });
    });

    test.each([
      ['/v1/ingest', '/api/etl', '/v1/ingest/api/etl'],
      ['/v1', '', '/v1'],
      ['', '/', ''],
    ])('works under the prefix "%s" and the base path "%s"', async (prefix, basePath, full) => {
      const { post } = await start({ prefix, basePath });
      const { json } = await post('/jobs', ONE, { key: newKey() });
      expect(json.statusUrl).toBe(`${full}/jobs/${json.jobRecordId}`);
      expect((await post('/process?secret=1', '[')).json.instance).toBe(`${full}/process`);
    });

    test('describes a code when that is turned on', async () => {
      const { get } = await start({ problemDescriptions: true });
      expect((await get('/problems/etl_invalid_json', { tenant: null })).json).toEqual(problemCatalog.etl_invalid_json);
      expect((await get('/problems/constructor')).status).toBe(404);
    });
  });
});
