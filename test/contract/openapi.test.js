// The shipped OpenAPI document.
import { memoryStore, TargetFailureError, TransientError } from 'etl-contract';
import { EtlProblem, jobRouteCatalog, loadCatalog, problemCatalog } from 'etl-contract/problems';
import { describe, expect, test } from 'vitest';
import { shippedContract, watchResponses } from '../support/openapi.js';
import { newKey, serve, times } from '../support/serve.js';
import { redoclyFindings, typeErrors } from './openapi-tools.js';

const { document, operations } = shippedContract;
const ONE = [{ id: 'a' }];

test('passes the recommended rules of Redocly, which do catch a fault', async () => {
  expect(await redoclyFindings(document)).toEqual([]);
  const faulty = structuredClone(document);
  const { examples } = faulty.paths['/api/etl/jobs/{id}'].get.responses[404].content['application/problem+json'];
  examples.etl_job_not_found.value.status = 400;
  expect(await redoclyFindings(faulty)).toEqual([expect.stringContaining('no-invalid-media-type-examples')]);
});

test('gives types that narrow on errorCode', async () => {
  const source = `
    import type { components, operations } from './api';
    type Problem = operations['process']['responses'][400 | 409 | 422 | 503]['content']['application/problem+json'];
    export const batch: components['schemas']['Batch'] = [{ id: 'a', more: 1 }];
    export function read(problem: Problem): void {
      if (problem.errorCode === 'etl_invalid_record') problem.errors?.[0].pointer satisfies string | undefined;
      if (problem.errorCode === 'etl_target_unavailable') [problem.status satisfies 503, problem.retry_after];
      if (problem.errorCode === 'etl_idempotency_key_reused') problem.errors;
      if (problem.errorCode === 'etl_job_not_found') return;
    }`;
  expect(await typeErrors(document, source)).toEqual([
    expect.stringMatching(/Property 'errors' does not exist .*etl-idempotency-key-reused/),
    expect.stringMatching(/'"etl_job_not_found"' have no overlap/),
  ]);
});

test('marks the routes that are off by default', async () => {
  const { api } = await serve();
  const marked = (isOptional) => operations.filter((operation) => (operation['x-optional'] === true) === isOptional);
  expect(marked(false).map(({ path }) => path)).toEqual(api.routes.map(({ path }) => path));
  expect(marked(true).map(({ description }) => description.match(/^Optional: .*?`(\w+)`/)[1])).toEqual([
    'dryRun',
    'jobListing',
    'loads',
    'loads',
    'jobCancellation',
    'problemDescriptions',
  ]);
});

/** Brings about every answer that each route has. */
async function provokeEverything(extendedProblems) {
  // While this is set, it replaces every method of the store. A function that rejects provokes a failure.
  let override;
  const overridable = (part) =>
    new Proxy(part, {
      get(_, name) {
        if (name === 'jobs' || name === 'loads') return overridable(part[name]);
        return typeof part[name] === 'function'
          ? (...args) => (override ?? part[name].bind(part))(...args)
          : part[name];
      },
    });
  const store = overridable(memoryStore());
  const server = await serve({
    ...{ store, extendedProblems, jobListing: true, jobCancellation: true, problemDescriptions: true },
    ...{ dryRun: true, loads: true, maxLoadBytes: 12, maxBatchRecords: 1, maxPayloadBytes: 99, retry: { attempts: 1 } },
    target([{ id }]) {
      if (id === 'bad') throw new Error('no');
      if (id === 'unnamed') throw new EtlProblem('etl_invalid_record');
    },
  });
  const { answers } = watchResponses(server);
  const { get, post, submit } = server;
  const cancel = (id, headers) => post(`/jobs/${id}/cancellation`, undefined, { headers });

  for (const path of ['/process', '/jobs']) {
    const key = newKey();
    for (const body of ['[', [{}], times(2, () => ONE[0]), ' '.repeat(100), ONE, []]) await post(path, body, { key });
    await post(`${path}?receipt=true`, [], { key });
    await post(path, ONE, { key: 'short' });
  }
  for (const body of ['[', [{ id: 'unnamed' }], times(2, () => ONE[0]), ' '.repeat(100), ONE])
    await post('/process/dry-run', body);
  const load = { key: newKey() };
  for (const body of ['[', [{}], times(2, () => ONE[0]), ' '.repeat(100), ONE, []])
    await post('/loads/parts', body, load);
  await post('/loads/parts?onInvalid=skip', ONE, load);
  await post('/loads', '', { ...load, headers: { 'content-encoding': 'gzip' } });
  for (const body of [' '.repeat(1_048_577), {}, { parts: ['x'] }, { parts: [], snapshot: {} }, { parts: [] }, {}])
    await post('/loads', body, load);
  for (const path of ['/loads/parts', '/loads']) await post(path, ONE, { key: 'short' });
  const [active, good, bad] = [await submit(ONE), await submit(ONE), await submit([{ id: 'bad' }])];
  for (const path of [active, 'x']) await get(`/jobs/${path}`);
  await get(`/jobs/${active}`, { headers: { 'if-none-match': '*' } });
  for (const query of ['limit=1', 'limit=0', 'status=x', 'cursor=x']) await get(`/jobs?${query}`);
  await cancel(active, { 'if-match': '"other"' });
  await cancel(active);
  const worker = server.startWorker();
  await Promise.all([server.waitFor(good, 'SUCCEEDED'), server.waitFor(bad, 'FAILED')]);
  await worker.stop();
  for (const id of [good, bad, 'x']) await cancel(id);

  async function callEveryRoute(more) {
    for (const { method, path } of operations) {
      const url = path.replace('/api/etl', '').replace('{id}', good).replace('{code}', 'etl_invalid_json');
      await server.send(method.toUpperCase(), url, { key: newKey(), ...(method === 'post' && { body: ONE }), ...more });
    }
  }
  await callEveryRoute({ tenant: null });
  for (const Failure of [TransientError, TargetFailureError, Error]) {
    override = () => Promise.reject(new Failure('no'));
    await callEveryRoute();
  }
  override = async () => 'in_progress';
  for (const path of ['/process', '/jobs']) await post(path, ONE, { key: newKey() });
  override = async (first) => (typeof first === 'string' ? undefined : 'in_progress');
  await post('/loads', { parts: [] }, { key: newKey() });
  return answers;
}

test.each([false, true])('lists nothing that a route cannot give, with extendedProblems %s', async (extended) => {
  const seen = (await provokeEverything(extended)).flatMap(({ operationId, status, headers, text }) =>
    [...Object.keys(headers), ...(status >= 400 ? [JSON.parse(text).errorCode] : [])].map(
      (name) => `${operationId} ${status} ${name}`,
    ),
  );
  const listed = operations.flatMap(({ operationId, responses }) =>
    Object.entries(responses).flatMap(([status, { headers = {}, content }]) => {
      const { schema, examples = {} } = content?.['application/problem+json'] ?? {};
      // This one is the host's answer.
      if (operationId === 'describeProblem' && status === '404') return [];
      const codes = (schema ? (schema.oneOf ?? [schema]) : []).map(
        ({ $ref }) => document.components.schemas[$ref.split('/').pop()].properties.errorCode.const,
      );
      expect(Object.values(examples).map(({ value }) => value.errorCode)).toEqual(codes);
      return [...Object.keys(headers), ...codes].map((name) => `${operationId} ${status} ${name.toLowerCase()}`);
    }),
  );
  expect(
    listed.filter((fact) => !seen.includes(fact)),
    'provokeEverything must bring these about',
  ).toEqual([]);
  const listedNames = listed.map((fact) => fact.split(' ')[2]);
  const unlisted = Object.keys({ ...problemCatalog, ...jobRouteCatalog, ...loadCatalog }).filter(
    (code) => !listedNames.includes(code),
  );
  expect(unlisted, 'the "codes" of a route in src/contract/operations must have these').toEqual([
    // Only a job can fail with this one.
    'etl_snapshot_too_many_missing',
  ]);
});

describe('validating a response', () => {
  const withHeader = (name, value) => (answer) => ({ headers: { ...answer.headers, [name]: value } });
  const withMembers = (members) => (answer) => ({ text: JSON.stringify({ ...answer.json, ...members }) });

  test.each([
    ['has no status 404', () => ({ status: 404 })],
    ['application/json is not listed', withHeader('content-type', 'application/json')],
    ['Retry-After is missing', withHeader('retry-after', undefined)],
    ['Retry-After: data must be integer', withHeader('retry-after', '1.5')],
    ['Cache-Control: data must be equal to constant', withHeader('cache-control', 'private')],
    ['etag is not listed', withHeader('etag', '"a"')],
    ['body: data/errorCode must be equal to constant', withMembers({ errorCode: 'etl_internal_error' })],
    ["body: data must have required property 'instance'", withMembers({ instance: undefined })],
    ['body: data must NOT have additional properties', withMembers({ stack: 'Error' })],
  ])('finds: %s', async (violation, alter) => {
    const { process } = await serve({ target: () => Promise.reject(new TransientError()), retry: { attempts: 1 } });
    const answer = await process(ONE);
    expect(shippedContract.violations('process', answer)).toEqual([]);
    expect(shippedContract.violations('process', { ...answer, ...alter(answer) })).toEqual([
      expect.stringContaining(violation),
    ]);
  });
});
