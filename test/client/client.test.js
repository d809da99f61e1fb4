import { runInNewContext } from 'node:vm';
import { build } from 'esbuild';
import { receipt } from 'etl-contract';
import { createEtlClient, EtlClientError } from 'etl-contract/client';
import { ExactNumber } from 'etl-contract/json';
import { problemCatalog } from 'etl-contract/problems';
import { describe, expect, test, vi } from 'vitest';
import { dropAnswer, gatewayTo, withoutQuery } from '../support/gateway.js';
import { newKey, serve, times } from '../support/serve.js';

const ONE = [{ id: 'a' }];
const TENANT = { 'x-tenant': 'tenant-a' };

const page = (status, headers) => () => ({
  status,
  headers: { 'content-type': 'text/html', ...headers },
  body: '<h1>Gateway</h1>',
});
const problem = (errorCode, members) => () => {
  const body = { errorCode, ...problemCatalog[errorCode], ...members };
  return { status: body.status, headers: { 'content-type': 'application/problem+json' }, body: JSON.stringify(body) };
};
const silence = () => {};
const failureOf = (call) =>
  call.then(
    () => expect.unreachable(),
    (error) => error,
  );

/** A client whose first requests meet `faults`, one each, and whose later ones reach a server. */
async function start({ faults = [], api, ...options } = {}) {
  const server = await serve({ jobListing: true, jobCancellation: true, ...api });
  const { baseUrl, requests } = await gatewayTo(server, (request) =>
    faults[request.number - 1] ? faults[request.number - 1](request) : request.forward(),
  );
  return { server, requests, client: createEtlClient({ baseUrl: `${baseUrl}/`, headers: TENANT, ...options }) };
}

describe('process', () => {
  test('gives the ids, and replays only under the same key', async () => {
    const { client, server } = await start();
    const key = newKey();
    expect(await client.process([{ id: 'a' }, { id: 'é b' }], { key })).toEqual({
      ids: ['a', 'é b'],
      rejected: [],
      replayed: false,
    });
    expect(await client.process([{ id: 'a' }, { id: 'é b' }], { key })).toEqual({
      ids: ['a', 'é b'],
      rejected: [],
      replayed: true,
    });
    expect(await client.process([])).toEqual({ ids: [], rejected: [], replayed: false });
    await client.process(ONE);
    await client.process(ONE);
    expect(server.rows).toHaveLength(4);
  });

  test('serialises once and exactly, and sends text unchanged', async () => {
    const { client, requests } = await start({ faults: [page(502)] });
    const records = [{ id: 'a', big: 2n ** 64n, exact: new ExactNumber('99999999999999.99') }];
    const call = client.process(records);
    records[0].id = 'changed';
    await call;
    expect((await client.process('[ {"id":"b","n":1.0} ]')).ids).toEqual(['b']);
    const text = '[{"id":"a","big":18446744073709551616,"exact":99999999999999.99}]';
    expect(requests.map(({ body }) => body)).toEqual([text, text, '[ {"id":"b","n":1.0} ]']);
  });

  test('refuses misuse before it sends anything', async () => {
    const { client, requests } = await start();
    await expect(client.process([{ id: 'a', n: Number.NaN }])).rejects.toThrow(/NaN/);
    await expect(client.process({ id: 'a' })).rejects.toThrow(/array of records/);
    await expect(client.process(ONE, { key: 'short' })).rejects.toThrow(/"key" must be 16 to 128/);
    await expect(client.process(ONE, { idempotencyKey: newKey() })).rejects.toThrow(/unknown option/);
    await expect(client.getJob('..')).rejects.toThrow(TypeError);
    expect(requests).toEqual([]);
    for (const baseUrl of ['/api/etl', 'localhost:3000', 'http://a:b@localhost/', 'http://localhost/?a']) {
      expect(() => createEtlClient({ baseUrl })).toThrow(/base URL/);
    }
    expect(() => createEtlClient({ baseUrl: 'http://localhost', headers: { a: 'secret\nb' } })).toThrow(
      'A header has a name or value that HTTP does not allow',
    );
  });

  test('gives the receipt with every digit, and the skipped records', async () => {
    const { client } = await start({ api: { target: () => receipt({ sum: 2n ** 64n }) } });
    expect(await client.process([{}, ...ONE], { onInvalid: 'skip' })).toEqual({
      ids: ['a'],
      rejected: [{ index: 0 }],
      result: { sum: new ExactNumber('18446744073709551616') },
      replayed: false,
    });
  });

  test('works with a server that ignores the query', async () => {
    const { client } = await start({ faults: times(3, () => withoutQuery) });
    expect(await client.process(ONE)).toEqual({ ids: ['a'], rejected: [], replayed: false });
    expect((await client.process([], { onInvalid: 'skip' })).ids).toEqual([]);
    await expect(client.process([{}], { onInvalid: 'skip' })).rejects.toMatchObject({ status: 422 });
  });

  test('passes on what the server says of a refusal, and guesses nothing', async () => {
    const api = { recordId: 'sku', schema: { type: 'object', properties: { qty: { type: 'integer' } } } };
    const bad = { sku: 'a', qty: 'x' };
    const plain = await failureOf((await start({ api })).client.process([bad]));
    expect(plain).toMatchObject({ errorCode: 'etl_invalid_record', errors: [], errorsTruncated: false });
    expect(plain.message).not.toContain('/id');

    const { client } = await start({ api: { ...api, extendedProblems: true } });
    const many = await failureOf(client.process(times(21, () => bad)));
    expect(many).toMatchObject({ errorsTruncated: true, correlationId: many.problem.members.correlation_id });
    expect(many.message).toContain('At fault: /0/qty (type), and over 19 more.');
    const broken = await failureOf(client.process('[{"é":x}]'));
    expect(broken).toMatchObject({ offset: 7, message: expect.stringContaining('At fault: byte 7 (syntax).') });

    const key = newKey();
    await client.process([{ sku: 'a' }, { sku: 'b' }], { key });
    await expect(client.process([], { key })).rejects.toMatchObject({ storedRecordCount: 2 });
  });
});

describe('retries', () => {
  const cutShort = (headers) => async (request) => {
    await request.forward();
    request.response.socket.end(`HTTP/1.1 200 OK\r\nContent-Type: text/plain\r\n${headers}\r\n\r\nProcessed: a`);
  };

  test.each([
    ['a lost answer', dropAnswer],
    ['a timeout', silence, { attemptTimeoutMs: 2_000 }],
    ['a body shorter than its length', cutShort('Content-Length: 25')],
    ['a body without a length that lacks a line', cutShort('Connection: close')],
    [
      'a receipt without its end',
      () => ({ status: 200, headers: { 'content-type': 'application/json' }, body: '{"ids":["a"' }),
    ],
    ['409 in progress', problem('etl_idempotency_request_in_progress')],
    ...[408, 429, 502, 503, 504, 520, 524].map((status) => [status, page(status)]),
  ])('%s, with the same key', async (_, fault, options = {}) => {
    const { client, server, requests } = await start({ faults: [fault], ...options });
    expect((await client.process([{ id: 'a' }, { id: 'b' }])).ids).toEqual(['a', 'b']);
    expect(requests.map(({ key }) => key)).toEqual([requests[0].key, requests[0].key]);
    expect(server.rows).toHaveLength(2);
  });

  test.each([
    [500, 'etl_target_failure', problem('etl_target_failure')],
    [422, 'etl_idempotency_key_reused', problem('etl_idempotency_key_reused')],
    [401, 'etl_idempotency_principal_required', problem('etl_idempotency_principal_required')],
    [409, 'own_code', problem('own_code', { status: 409, more: [1] })],
    ...[200, 403, 500, 525].map((status) => [status, 'unexpected_response', page(status)]),
    ...[302, 307].map((status) => [status, 'unexpected_response', page(status, { location: '/api/etl/process' })]),
    [200, 'unexpected_response', () => ({ status: 200, body: '{"ids":[],"rejected":[]}' })],
    [200, 'unexpected_response', () => ({ status: 200, body: '' })],
  ])('never a %i %s', async (status, errorCode, fault) => {
    const { client, requests } = await start({ faults: [fault] });
    const error = await failureOf(client.process(ONE));
    expect(error).toBeInstanceOf(EtlClientError);
    expect(error).toMatchObject({ status, errorCode });
    expect(requests.map(({ key }) => key)).toEqual([`"${error.key}"`]);
  });

  test('five times with growing waits, and the key of the error resumes', async () => {
    const delays = [];
    const onRetry = ({ delayMs }) => delays.push(delayMs);
    const { client, server, requests } = await start({ faults: times(5, () => dropAnswer), onRetry });
    const error = await failureOf(client.process(ONE));
    expect(error).toMatchObject({ errorCode: 'network_error', status: undefined, action: 'backoff' });
    expect(requests).toHaveLength(5);
    expect(delays.map((ms, index) => ms >= 100 * 2 ** index && ms <= 200 * 2 ** index)).toEqual(times(4, () => true));
    expect(await client.process(ONE, { key: error.key })).toEqual({ ids: ['a'], rejected: [], replayed: true });
    expect(server.rows).toHaveLength(1);
  });

  test.each([
    ['Retry-After', page(429, { 'retry-after': '1' })],
    ['retry_after', problem('etl_target_unavailable', { retry_after: 1 })],
  ])('no sooner than %s', async (_, fault) => {
    const { client, requests } = await start({ faults: [fault] });
    await client.process(ONE);
    expect(requests[1].at - requests[0].at).toBeGreaterThanOrEqual(1_000);
  });

  test('not when the wait would pass the deadline', async () => {
    const { client } = await start({ faults: [page(503, { 'retry-after': '99999999999' })] });
    await expect(client.process(ONE)).rejects.toMatchObject({ status: 503, retryAfter: 99_999_999_999 });
  });

  test('a 409 until the deadline, whatever the attempts', async () => {
    const busy = problem('etl_idempotency_request_in_progress');
    const { client } = await start({ faults: times(3, () => busy), attempts: 1 });
    expect((await client.process(ONE)).ids).toEqual(['a']);
    const stuck = await start({ faults: times(50, () => busy), timeoutMs: 500 });
    await expect(stuck.client.process(ONE)).rejects.toMatchObject({ action: 'backoff' });
  });

  test('a 401 once, with fresh headers and the same key', async () => {
    const headers = vi.fn(async ({ refresh }) => (refresh ? new Headers(TENANT) : { 'x-tenant': undefined }));
    const { client, requests } = await start({ headers, attempts: 1 });
    await client.process(ONE);
    expect(requests.map(({ key }) => key)).toEqual([requests[0].key, requests[0].key]);

    headers.mockClear().mockResolvedValue({});
    await expect(client.process(ONE)).rejects.toMatchObject({ status: 401 });
    expect(headers).toHaveBeenCalledTimes(2);

    const cause = new Error('no token');
    headers.mockRejectedValue(cause);
    await expect(client.process(ONE)).rejects.toMatchObject({ errorCode: 'headers_failed', cause });
  });
});

describe.each([
  ['a request', { faults: [silence] }],
  ['a wait', { faults: [page(503, { 'retry-after': '200' })] }],
  ['the headers function', { headers: () => new Promise(silence) }],
])('during %s', (_, options) => {
  test('a signal ends the call', async () => {
    const { client } = await start(options);
    const signal = AbortSignal.timeout(200);
    const error = await failureOf(client.process(ONE, { signal }));
    expect(error).toMatchObject({ name: 'AbortError', errorCode: 'aborted', key: expect.any(String) });
    expect(error.cause).toBe(signal.reason);
  });

  test('the deadline ends the call', async () => {
    const { client } = await start(options);
    await expect(client.process(ONE, { timeoutMs: 200 })).rejects.toMatchObject({ action: 'backoff' });
  });
});

describe('jobs', () => {
  test('are submitted once and awaited', async () => {
    const { client, server } = await start({ faults: [dropAnswer] });
    const { jobRecordId, ...rest } = await client.submitJob(ONE);
    expect(rest).toEqual({ jobStatus: 'PENDING', statusUrl: `/api/etl/jobs/${jobRecordId}`, replayed: true });
    expect(await client.getJob(jobRecordId)).toEqual(await server.job(jobRecordId));
    await expect(client.waitForJob(jobRecordId, { timeoutMs: 300 })).rejects.toMatchObject({ errorCode: 'timeout' });
    await expect(client.waitForJob(jobRecordId, { signal: AbortSignal.abort() })).rejects.toThrow('aborted');

    const waiting = client.waitForJob(jobRecordId);
    server.startWorker();
    expect(await waiting).toMatchObject({ jobRecordId, jobStatus: 'SUCCEEDED' });
    expect(server.rows).toHaveLength(1);
    await expect(client.cancelJob(jobRecordId)).rejects.toMatchObject({ errorCode: 'etl_job_already_succeeded' });
    await expect(client.getJob('a/b?c')).rejects.toMatchObject({ errorCode: 'etl_job_not_found' });
  });

  test('skip bad records on request, and tell the outcome', async () => {
    const { client, server } = await start({ api: { target: () => receipt({ sum: 2n ** 64n }) } });
    const { jobRecordId } = await client.submitJob([{}, ...ONE], { onInvalid: 'skip' });
    server.startWorker();
    const outcome = { rejected: [{ index: 0 }], result: { sum: new ExactNumber('18446744073709551616') } };
    expect(await client.waitForJob(jobRecordId)).toMatchObject(outcome);
    expect(await client.getJob(jobRecordId)).toMatchObject(outcome);
  });

  test('are cancelled with a key, and listed page by page', async () => {
    const { client, requests } = await start();
    const ids = [];
    for (let count = 0; count < 5; count++) ids.push((await client.submitJob(ONE)).jobRecordId);
    expect((await client.cancelJob(ids[0])).jobStatus).toBe('CANCELLED');
    expect(requests.at(-1).key).toMatch(/^"\w{32}"$/);
    expect((await client.waitForJob(ids[0])).jobStatus).toBe('CANCELLED');

    const listed = [];
    for await (const job of client.listJobs({ status: 'PENDING', pageSize: 3 })) listed.push(job.jobRecordId);
    expect(listed.sort()).toEqual(ids.slice(1).sort());
    expect(requests.filter(({ url }) => url.includes('limit=3'))).toHaveLength(2);
  });

  test("are never read from a gateway's page", async () => {
    const { client } = await start({ faults: times(3, () => page(200)) });
    for (const call of [client.submitJob(ONE), client.getJob(newKey()), client.listJobs().next()].map(failureOf)) {
      expect(await call).toMatchObject({ errorCode: 'unexpected_response', status: 200 });
    }
  });
});

test('bundles for a browser with /problems, and runs on what an insecure page has', async () => {
  const { outputFiles, metafile } = await build({
    stdin: {
      contents: "export * from 'etl-contract/client'; export * from 'etl-contract/problems';",
      resolveDir: import.meta.dirname,
    },
    bundle: true,
    platform: 'browser',
    globalName: 'kit',
    logLevel: 'error',
    metafile: true,
    write: false,
  });
  expect(Object.keys(metafile.inputs).filter((path) => /ajv|node:/.test(path))).toEqual([]);

  const server = await serve();
  const web = { fetch, Headers, URL, URLSearchParams, TextEncoder, TextDecoder, AbortController, DOMException };
  const kit = runInNewContext(`${outputFiles[0].text}; kit`, {
    ...web,
    performance,
    setTimeout,
    clearTimeout,
    crypto: { getRandomValues: (bytes) => crypto.getRandomValues(bytes) },
    location: { href: `${server.origin}/app/` },
  });
  const client = kit.createEtlClient({ baseUrl: '/api/etl', headers: TENANT });
  expect((await client.process(ONE)).ids).toEqual(['a']);
  const loaded = await client.load(['{"id":"b"}', '{'], { label: 'first', onInvalid: 'skip' });
  expect(loaded).toMatchObject({ accepted: 1, rejected: [{ index: 1, rule: 'syntax' }] });
});
