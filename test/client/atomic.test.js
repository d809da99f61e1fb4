import { EtlProblem, receipt } from 'etl-contract';
import { createEtlClient, EtlLoadError } from 'etl-contract/client';
import { expect, test } from 'vitest';
import { numbered } from '../loader/loading.js';
import { gatewayTo } from '../support/gateway.js';
import { gate, serve } from '../support/serve.js';

const options = { label: 'a', atomic: true, batchSize: 2 };

async function start(api, handle) {
  const server = await serve({ loads: true, extendedProblems: true, jobCancellation: true, ...api });
  const { baseUrl, requests } = await gatewayTo(server, handle);
  return { ...server, requests, client: createEtlClient({ baseUrl, headers: { 'x-tenant': 'a' }, attempts: 1 }) };
}

const submissions = (requests) => requests.filter(({ url }) => url.endsWith('/loads'));

test('counts nothing as stored before the commit, and reads only a few parts ahead', async () => {
  const target = (records, { tx }) => tx.insert(records) ?? receipt({ inserted: records.length });
  const { client, rows, startWorker } = await start({ target });
  startWorker();
  let read = 0;
  async function* records() {
    for (const record of numbered(40)) yield ++read && record;
  }
  const seen = [];
  const onProgress = ({ uploaded, total }) => seen.push({ ahead: read - uploaded, total });
  const result = await client.load(records(), { ...options, onProgress });
  expect(result).toMatchObject({ total: 40, accepted: 40, inserted: 40, job: { jobStatus: 'SUCCEEDED' } });
  expect(seen.filter(({ total }) => total > 0)).toEqual([seen.at(-1)]);
  expect(Math.max(...seen.map(({ ahead }) => ahead))).toBe(6);
  expect(await client.load(numbered(40), options)).toMatchObject({ accepted: 0, alreadyStored: 40, inserted: 0 });
  expect(rows).toEqual(numbered(40));
});

test('submits nothing if the records end in an error, or one of them cannot be sent', async () => {
  const { client, requests } = await start();
  const broken = new Error('the export was cut off');
  function* records() {
    yield* numbered(9);
    throw broken;
  }
  await expect(client.load(records(), options)).rejects.toBe(broken);
  await expect(client.load([...numbered(9), { id: 'x', n: Number.NaN }, { id: 'y' }], options)).rejects.toMatchObject({
    index: 9,
    errors: [{ pointer: '/9', rule: 'not_json' }],
  });
  expect(submissions(requests)).toEqual([]);
});

test('a failed job gives its errors, which count from the start of the load', async () => {
  function target(records) {
    if (records[0].id !== 'r4') return;
    throw new EtlProblem('etl_invalid_record', { errors: [0, 1].map((at) => ({ pointer: `/${at}`, rule: 'no' })) });
  }
  const { client, startWorker } = await start({ target });
  startWorker();
  const error = await client.load(numbered(6), options).catch((thrown) => thrown);
  expect(error).toBeInstanceOf(EtlLoadError);
  expect(error).toMatchObject({
    errorCode: 'etl_invalid_record',
    action: 'fix',
    index: 4,
    errors: [{ pointer: '/4' }, { pointer: '/5' }],
    progress: { total: 0, uploaded: 6, job: { jobStatus: 'FAILED' } },
  });
});

test('the wait outlasts more failures than `attempts` allows', async () => {
  let looks = 0;
  const { client, startWorker } = await start({}, ({ method, forward }) =>
    method === 'GET' && ++looks === 1 ? { status: 502, headers: {}, body: '' } : forward(),
  );
  startWorker();
  expect((await client.load(numbered(3), options)).accepted).toBe(3);
});

test('the signal ends the uploads that are under way', async () => {
  const [controller, closed] = [new AbortController(), []];
  const { client, requests } = await start({}, ({ number, forward, response }) => {
    if (number === 1) return forward();
    const { opened, open } = gate();
    closed.push(opened);
    response.on('close', open);
    if (number === 5) controller.abort();
  });
  const loading = client.load(numbered(40), { ...options, signal: controller.signal });
  await expect(loading).rejects.toMatchObject({ name: 'AbortError', progress: { uploaded: 2 } });
  await Promise.all(closed);
  expect(requests).toHaveLength(5);
});

test('the signal ends the wait, and the job that it names can be cancelled', async () => {
  const { client } = await start();
  const controller = new AbortController();
  const onProgress = ({ job }) => job && controller.abort();
  const error = await client.load(numbered(3), { ...options, signal: controller.signal, onProgress }).catch((e) => e);
  expect(error.name).toBe('AbortError');
  await client.cancelJob(error.progress.job.jobRecordId);
  await expect(client.load(numbered(3), options)).rejects.toMatchObject({ errorCode: 'job_cancelled', count: 0 });
});

test('without a count of the records, it stops at the part that would be one too many', async () => {
  let count = 0;
  const fetch = async () => Response.json({ partId: String(++count) });
  const client = createEtlClient({ baseUrl: 'http://127.0.0.1/api/etl', fetch });
  await expect(client.load(numbered(10_001), { ...options, batchSize: 1 })).rejects.toMatchObject({
    errorCode: 'too_many_parts',
    progress: { uploaded: 10_000 },
  });
});

test.each([
  [{ onInvalid: 'skip' }, /dryRun alone/],
  [{ atomic: undefined, snapshot: {}, dryRun: true }, /dryRun alone/],
  [{ atomic: false, snapshot: {} }, /always atomic/],
  [{ snapshot: true }, /such as \{\}/],
  [{ snapshot: { maxMissing: -1 } }, /"maxMissing"/],
  [{ label: undefined }, /"label"/],
])('%j is misuse', async (change, message) => {
  const { client, requests } = await start();
  const error = await client.load(numbered(1), { ...options, ...change }).catch((thrown) => thrown);
  expect([error.name, error.message, requests]).toEqual(['TypeError', expect.stringMatching(message), []]);
});
