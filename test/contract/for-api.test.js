// The document of one configured API.
import { createEtlApi, defineCatalog, memoryStore } from 'etl-contract';
import { openApiFor } from 'etl-contract/contract';
import { describe, expect, test } from 'vitest';
import { contractOf, watchResponses } from '../support/openapi.js';
import { serve, times } from '../support/serve.js';
import { redoclyFindings, typeErrors } from './openapi-tools.js';

const ONE = [{ id: 'a' }];
const create = (options) => createEtlApi({ name: 'orders', store: memoryStore(), target() {}, ...options });

const billing = defineCatalog({
  typePrefix: 'https://billing.example/problems/',
  codeMember: 'code',
  problems: [
    { errorCode: 'forbidden', status: 403, title: 'Forbidden', detail: 'Ask.' },
    { errorCode: 'unpaid', status: 422, title: 'Unpaid', detail: 'Pay.', extensions: { due: 'array', by: 'object' } },
    { errorCode: 'over_quota', status: 429, title: 'Quota', detail: 'Wait.', extensions: { limit: 'integer' } },
    { errorCode: 'over.quota', status: 429, title: 'Burst', detail: 'Wait.' },
  ],
});

test('has the base path, the limits and only the routes that are on', () => {
  const api = create({ basePath: '/in', jobListing: true, maxBatchRecords: 2, maxPayloadBytes: 500 });
  const { document, operations } = contractOf(api);
  expect(operations.map(({ method, path }) => `${method} ${path}`)).toEqual([
    'post /in/process',
    'post /in/jobs',
    'get /in/jobs',
    'get /in/jobs/{id}',
  ]);
  expect(JSON.stringify(document)).not.toMatch(/x-optional|etl_job_precondition_failed/);
  expect(operations[0].requestBody['x-max-payload-bytes']).toBe(500);
  const faults = (count) =>
    contractOf(api).faults(
      ['components', 'schemas', 'Batch'],
      times(count, () => ONE[0]),
    );
  expect([faults(2), faults(3)]).toEqual([[], ['data must NOT have more than 2 items']]);
});

test('asks for credentials where the API does', () => {
  const api = create({ allowAnonymous: true, problemDescriptions: true, wwwAuthenticate: 'Basic realm="in"' });
  const { document, operations } = contractOf(api);
  const required = [{ principal: [] }];
  expect(operations.map(({ security }) => security)).toEqual([[...required, {}], required, required, []]);
  expect(document.components.securitySchemes).toEqual({ principal: { type: 'http', scheme: 'basic' } });
  expect(contractOf(create()).operations[0].security).toEqual(required);
});

test('has the members of extendedProblems only if the API sends them', async () => {
  const [plain, extended] = [await serve(), await serve({ extendedProblems: true })];
  const answers = [await plain.process([{}]), await extended.process([{}])];
  const fitting = ({ api }) => answers.map((answer) => contractOf(api).violations('process', answer).length === 0);
  expect(fitting(plain)).toEqual([true, false]);
  expect(fitting(extended)).toEqual([false, true]);
});

test.each([false, true])('has the problems of the host, with extendedProblems %s', async (extendedProblems) => {
  const server = await serve({
    ...{ extendedProblems, catalogs: [billing], problemDescriptions: true },
    principal: ({ 'x-tenant': id }) => (id === 'banned' ? Promise.reject(billing.problem('forbidden')) : id),
    target: ([{ id, options }]) => Promise.reject(billing.problem(id, options)),
  });
  const contract = contractOf(server.api);
  const { answers, violations } = watchResponses(server, [contract]);
  const quota = await server.process([{ id: 'over_quota', options: { retryAfter: 60, extensions: { limit: 5 } } }]);
  await server.process([{ id: 'over.quota' }]);
  const options = {
    retryAfter: 5,
    errors: [{ pointer: '/0', rule: 'unpaid' }],
    extensions: { due: [1], by: { a: 1 } },
  };
  await server.process([{ id: 'unpaid', options }]);
  await server.get('/jobs/x', { tenant: 'banned' });
  await server.get('/problems/over_quota');
  expect(answers.map(({ status }) => status)).toEqual([429, 429, 422, 403, 200]);

  server.startWorker();
  expect((await server.waitFor(await server.submit([{ id: 'unpaid' }]), 'FAILED')).failureCode).toBe('unpaid');
  expect(violations).toEqual([]);
  const text = JSON.stringify({ ...quota.json, limit: 'five' });
  expect(contract.violations('process', { ...quota, text })).toEqual([
    expect.stringContaining('limit must be integer'),
  ]);
});

describe('several APIs in one document', () => {
  const withMember = (name, member) =>
    create({
      name,
      basePath: `/${member}`,
      schema: { type: 'object', required: [member], properties: { [member]: { type: 'number' } } },
    });

  test('keep their own operations and schemas, whatever their names', async () => {
    const apis = [withMember('orders', 'a'), withMember('Orders!', 'b'), withMember('주문', 'c')];
    const document = openApiFor(apis, { license: { name: 'MIT', identifier: 'MIT' } });
    const idOf = (member) => document.paths[`/${member}/process`].post.operationId;
    expect(['a', 'b', 'c'].map(idOf)).toEqual(['OrdersProcess', 'Orders2Process', 'ApiProcess']);
    expect(await redoclyFindings(document)).toEqual([]);
    const source = `
      import type { paths } from './api';
      type Body<Path extends '/a/process' | '/b/process'> = paths[Path]['post']['requestBody']['content']['application/json'];
      export const good: [Body<'/a/process'>, Body<'/b/process'>] = [[{ id: 'x', a: 1 }], [{ id: 'x', b: 1 }]];
      export const bad: Body<'/b/process'> = [{ id: 'x', b: 'one' }];`;
    expect(await typeErrors(document, source)).toEqual([
      expect.stringContaining("Type 'string' is not assignable to type 'number'"),
    ]);
  });

  test('must not share a path, and need one security scheme', () => {
    expect(() => openApiFor([create(), create({ name: 'stock' })])).toThrow(/"basePath"/);
    expect(() => openApiFor([create(), create({ basePath: '', wwwAuthenticate: 'Basic' })])).toThrow(
      /"securityScheme"/,
    );
    expect(() => openApiFor([])).toThrow(TypeError);
  });
});

describe('with everything configured', () => {
  const api = create({
    ...{ basePath: '', recordId: 'no', catalogs: [billing], extendedProblems: true, allowAnonymous: true },
    ...{ jobListing: true, jobCancellation: true, problemDescriptions: true },
    schema: {
      $schema: 'http://json-schema.org/draft-07/schema#',
      $id: 'https://orders.example/order.json',
      type: 'object',
      properties: { to: { $ref: '#/definitions/place' }, parts: { type: 'array', items: { $ref: '#' } } },
      definitions: { place: { type: 'array', items: [{ type: 'number' }, { type: 'number' }] }, unused: {} },
    },
  });
  const options = {
    title: 'Orders',
    version: '2.1',
    servers: [{ url: 'https://orders.example/v2', description: 'Production' }],
    securityScheme: { type: 'apiKey', in: 'header', name: 'X-Api-Key' },
    license: { name: 'Apache 2.0', identifier: 'Apache-2.0' },
  };

  test('takes the options, and passes the recommended rules of Redocly', async () => {
    const { servers, securityScheme, ...info } = options;
    const document = openApiFor(api, options);
    expect(document).toMatchObject({ info, servers, components: { securitySchemes: { principal: securityScheme } } });
    expect(await redoclyFindings(document)).toEqual([]);
  });

  test('gives types for the records and for the problems of the host', async () => {
    const source = `
      import type { components, operations } from './api';
      export const good: components['schemas']['Batch'] = [{ no: 7, to: [1, 2], parts: [{ to: [3, 4] }] }];
      export const bad: components['schemas']['Batch'] = [{ no: 7, parts: [{ to: [3, 'four'] }] }];
      export const limit = (problem: operations['process']['responses'][429]['content']['application/problem+json']) =>
        problem.code === 'over_quota' ? problem.limit : (problem.retry_after satisfies number);`;
    expect(await typeErrors(openApiFor(api), source)).toEqual([
      expect.stringContaining("Type 'string' is not assignable to type 'number'"),
    ]);
  });

  test('a change to one document reaches no other', () => {
    const before = JSON.stringify(openApiFor(api));
    const { components } = openApiFor(api);
    components.headers['Cache-Control'].schema.const = 'public';
    components.schemas.RecordPlace.prefixItems[0].type = 'string';
    expect(JSON.stringify(openApiFor(api))).toBe(before);
  });
});

test.each([
  ['unknown option "titel"', { titel: 'Orders' }],
  ['"version" must be a non-empty string', { version: 2 }],
  ['"servers" must be', { servers: ['https://orders.example'] }],
  ['"securityScheme" must be', { securityScheme: { type: 'apiKey', in: 'header' } }],
  ['"securityScheme" must be', { securityScheme: { type: 'bearer' } }],
  ['"license" must be', { license: 'MIT' }],
])('refuses misuse: %s', (message, options) => {
  expect(() => openApiFor(create(), options)).toThrow(message);
});

test('refuses what is not an API', () => {
  expect(() => openApiFor({ name: 'orders' })).toThrow('must come from createEtlApi');
});
