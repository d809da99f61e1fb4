import { readdirSync, readFileSync } from 'node:fs';
import { createServer } from 'node:http';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { defineCatalog, EtlProblem, jobRouteCatalog, problemCatalog, renderProblem } from 'etl-contract/problems';
import { describe, expect, onTestFinished, test } from 'vitest';
import { folderWith, runCommand, spawnCommand } from '../support/command.js';
import { listen } from '../support/hosts.js';
import { argumentsFor, lint } from './run-lint.js';

const FIXTURES = fileURLToPath(new URL('fixtures', import.meta.url));
const SHOP = join(FIXTURES, 'shop');
const GONE = { code: 'gone', status: 410, type: 'urn:shop:gone', title: 'Gone' };
const BUSY = { code: 'busy', status: 503, type: 'urn:shop:busy', title: 'Busy' };
const RESPONSES = 'openapi.json#/paths/~1orders/get/responses';
const MEDIA = 'content/application~1problem+json';

const api = (responses, components) => ({ openapi: '3.1.0', paths: { '/orders': { get: { responses } } }, components });
const problem = (media, more) => ({ description: '', content: { 'application/problem+json': media }, ...more });

describe('each rule has a fixture that breaks it and no other', () => {
  const places = {
    'file.unreadable': 'catalog.yaml:2',
    'file.repeated-key': 'catalog.yaml:2 /gone',
    'folder.empty': 'examples:1',
    'catalog.invalid': 'catalog.yaml:1 /0/status',
    'code.repeated': 'catalog.yaml:2 /1',
    'type.ambiguous': 'catalog.yaml:2 /1/type',
    'type.relative': 'catalog.yaml:1 /0/type',
    'openapi.invalid': 'openapi.yaml:1',
    'openapi.missing-code': '../catalog.yaml:1 /0',
    'openapi.media-type': 'openapi.yaml:8 /paths/~1orders/get/responses/410/content',
    'ref.unresolved': `openapi.yaml:10 /paths/~1orders/get/responses/410/${MEDIA}/schema/$ref`,
    'schema.invalid': 'schemas/problem.yaml:1',
    'example.schema': 'examples/gone.yaml:1',
    'example.members': 'examples/gone.yaml:1 /title',
    'example.envelope': 'examples/gone.yaml:2 /error',
    'example.status': `openapi.yaml:15 /paths/~1orders/get/responses/404/${MEDIA}/example/status`,
    'example.type': 'examples/gone.yaml:1 /type',
    'example.media-type': 'examples/gone.yaml:2 /headers/Content-Type',
    'delay.missing': 'examples/busy.yaml:1',
    'leak.stack-trace': 'examples/gone.yaml:5 /detail',
    'leak.sql': 'examples/gone.yaml:5 /detail',
    'leak.address': 'examples/gone.yaml:5 /detail',
    'leak.connection-string': 'examples/gone.yaml:5 /detail',
    'baseline.removed': 'baseline.yaml:2 /1',
    'baseline.status': '../catalog.yaml:1 /0/status',
    'baseline.type': '../catalog.yaml:1 /0/type',
  };

  test.each(Object.entries(places))('%s', async (rule, where) => {
    const folder = join(FIXTURES, 'broken', rule);
    const shared = argumentsFor(folder).includes('--catalog') ? [] : ['--catalog', '../catalog.yaml'];
    const { exitCode, findings, stdout } = await lint(folder, ...shared);
    expect(findings.map((each) => `${each.rule} ${each.file}:${each.line} ${each.place}`.trim())).toEqual([
      `${rule} ${where}`,
    ]);
    expect(exitCode).toBe(1);
    expect(stdout).not.toContain('not-a-password');
  });

  test('and --help and the manual list the same rules', async () => {
    const { stdout } = await runCommand(['lint', '--help']);
    const manual = readFileSync(new URL('../../docs/lint.md', import.meta.url), 'utf8');
    expect(stdout.match(/(?<=^ {2})[a-z]+\.[a-z-]+/gm)).toEqual(Object.keys(places));
    expect(manual.match(/(?<=^\| `)[a-z]+\.[a-z-]+/gm)).toEqual(Object.keys(places));
  });
});

describe('the command', () => {
  test('passes an API in several files and styles, and says what it read', async () => {
    expect(await spawnCommand(['lint', ...argumentsFor(SHOP)], { cwd: SHOP })).toEqual({
      exitCode: 0,
      stdout: '0 findings in 10 files, 6 codes, 6 error responses\n',
      stderr: '',
    });
  });

  test('passes the same files as Windows saves them', async () => {
    const names = readdirSync(SHOP, { recursive: true }).filter((name) => /\.(json|yaml)$/.test(name));
    const resave = (name) => `\ufeff${readFileSync(join(SHOP, name), 'utf8').replaceAll('\n', '\r\n')}`;
    const result = await lint(Object.fromEntries(names.map((name) => [name, resave(name)])));
    expect(result).toMatchObject({ exitCode: 0, found: [], checked: { files: 10 } });
  });

  test('runs without a catalog, and turns off a rule or a group', async () => {
    const example = { ...BUSY, detail: 'connect ECONNREFUSED 10.0.0.5:5432' };
    const files = { 'openapi.json': api({ 503: problem({ example }) }) };
    const rules = async (...args) => (await lint(files, ...args)).findings.map(({ rule }) => rule);
    expect(await rules()).toEqual(['delay.missing', 'leak.address']);
    expect(await rules('--skip', 'leak')).toEqual(['delay.missing']);
    expect(await lint(files, '--skip', 'leak.address', '--skip', 'delay.missing')).toMatchObject({ exitCode: 0 });
  });

  test('prints a line for each finding, which a file cannot forge', async () => {
    const entry = { code: 'a\n\u001b[2J', status: 400 };
    const cwd = folderWith({ 'c.json': [entry, entry] });
    expect((await runCommand(['lint', '--catalog', 'c.json'], { cwd })).stdout).toBe(
      'c.json:6: code.repeated at /1: "a\\u{a}\\u{1b}[2J" is already defined on line 2\n' +
        '1 finding in 1 file, 2 codes, 0 error responses\n',
    );
  });

  test.each([
    [[], /at least one of --catalog/],
    [['--openapi', 'openapi.yaml', '--baseline', 'catalog.yaml'], /--baseline needs/],
    [['--catalog', 'catalog.yaml', '--skip', 'leaks'], /no such rule/],
    [['--catalog', 'none.json'], /no such file/],
    [['--catalog', 'catalog.yaml', '--examples', 'openapi.yaml'], /Expected a folder/],
    [['--catalog', 'catalog.yaml', '--catalog', 'openapi.yaml'], /once/],
  ])('exits with 2 for %j', async (args, message) => {
    expect(await spawnCommand(['lint', ...args], { cwd: SHOP })).toMatchObject({
      exitCode: 2,
      stderr: expect.stringMatching(message),
    });
  });
});

describe('catalogs', () => {
  test.each([
    ['problems', { problems: [GONE, BUSY] }],
    ['codes, beside other members', { $schema: 'x', version: 2, codes: { gone: GONE, busy: BUSY } }],
    ['a bare array', [GONE, { errorCode: 'busy', httpStatus: 503 }]],
    ['an object by code', { gone: { status: 410 }, errors: { status: 503 } }],
    [
      'types alone',
      [
        { type: 'urn:a', status: 400 },
        { type: 'urn:b', status: 400 },
      ],
    ],
    [
      'two lists',
      { problems: [GONE], jobRouteProblems: [BUSY], jobFailureCodes: ['x'], retryByStatus: { 429: 'backoff' } },
    ],
  ])('may be %s', async (_, catalog) => {
    expect(await lint({ 'catalog.json': catalog })).toMatchObject({ exitCode: 0, checked: { codes: 2 } });
  });

  test.each([
    ['no text', '', 'file.unreadable catalog.json#'],
    ['UTF-16', Buffer.from('\ufeff[]', 'utf16le'), 'file.unreadable catalog.json#'],
    ['a trailing comma', '[{"code":"a","status":400},]', 'file.unreadable catalog.json#'],
    ['a list of another name', { entries: [GONE] }, 'catalog.invalid catalog.json#/entries'],
    ['a status of another name', [{ code: 'a', http_status: 400 }], 'catalog.invalid catalog.json#/0/status'],
    ['no entry', { problems: [] }, 'catalog.invalid catalog.json#'],
    ['an entry without a code', [GONE, { type: 'urn:a', status: 400 }], 'catalog.invalid catalog.json#/1'],
    ['a key twice', '{"a":{"status":400},"\\u0061":{"status":400}}', 'file.repeated-key catalog.json#/a'],
    [
      'a code in both lists',
      { problems: [GONE], jobRouteProblems: [GONE] },
      'code.repeated catalog.json#/jobRouteProblems/0',
    ],
  ])('fail with %s', async (_, catalog, finding) => {
    expect((await lint({ 'catalog.json': catalog })).found).toEqual([finding]);
  });

  test('of defineCatalog pass, and need the flag for a relative type', async () => {
    const problems = [{ errorCode: 'over_quota', status: 429, title: 'Over quota', detail: 'Wait.' }];
    const catalog = defineCatalog({ typePrefix: '/problems/', allowRelativeType: true, codeMember: 'code', problems });
    const files = { 'catalog.json': JSON.stringify(catalog) };
    expect((await lint(files)).found).toEqual(['type.relative catalog.json#/problems/0/type']);
    expect((await lint(files, '--allow-relative-type')).exitCode).toBe(0);
  });

  test('of this library pass, with every rendered problem as an example', async () => {
    const catalog = { ...problemCatalog, ...jobRouteCatalog };
    const examples = Object.keys(catalog).map((code) => [
      `examples/${code}.json`,
      renderProblem(new EtlProblem(code), { instance: '/api/etl/process' }),
    ]);
    const result = await lint({ 'catalog.json': catalog, ...Object.fromEntries(examples) });
    expect(result).toMatchObject({ found: [], checked: { files: examples.length + 1 } });
  });

  test('may gain codes, change their wording and change their form since the baseline', async () => {
    const files = { 'catalog.json': [{ ...GONE, title: 'Left' }, BUSY], 'baseline.json': { gone: GONE } };
    expect((await lint(files)).found).toEqual([]);
    expect((await lint({ ...files, 'baseline.json': {} })).found).toEqual(['catalog.invalid baseline.json#']);
  });
});

describe('OpenAPI', () => {
  const base = { properties: { code: { enum: ['gone', 'left'] } } };
  const ref = (name) => ({ $ref: `#/components/schemas/${name}` });

  test.each([
    [
      'is ruled out by allOf',
      api({ 410: problem({ schema: { allOf: [base, { properties: { code: { const: 'left' } } }] } }) }),
    ],
    ['is only under another status', api({ 404: problem({ schema: base }) })],
    [
      'is only in a component that nothing uses',
      api({ 410: problem({}) }, { responses: { Gone: problem({ schema: base }) } }),
    ],
  ])('lacks a code that %s', async (_, document) => {
    const { found } = await lint({ 'catalog.json': [GONE], 'openapi.json': document });
    expect(found).toEqual(['openapi.missing-code catalog.json#/0']);
  });

  test('reports a shared response once, where it is written', async () => {
    const shared = { $ref: 'parts/responses.yaml#/Bad' };
    const { findings } = await lint({
      'catalog.json': [GONE],
      'openapi.json': api({ 400: shared, '5XX': shared, 410: problem({ schema: base }) }),
      'parts/responses.yaml': '# Shared\nBad:\n  description: No body.\n',
    });
    expect(findings).toMatchObject([{ rule: 'openapi.media-type', file: 'parts/responses.yaml', line: 2 }]);
  });

  test('ends on schemas and references that go round', async () => {
    const schemas = { A: { allOf: [ref('B'), base] }, B: { oneOf: [ref('A')] } };
    const responses = { 410: problem({ schema: ref('A') }), 500: { $ref: '#/components/responses/Loop' } };
    const document = api(responses, { schemas, responses: { Loop: { $ref: '#/components/responses/Loop' } } });
    const { found } = await lint({ 'catalog.json': [GONE], 'openapi.json': document });
    expect(found).toEqual([`ref.unresolved ${RESPONSES}/500/$ref`]);
  });

  test('refuses a problem that is sent as a success', async () => {
    const document = api({ 200: problem({ example: GONE }), 410: problem({ example: GONE }) });
    const { found } = await lint({ 'catalog.json': [GONE], 'openapi.json': document });
    expect(found).toEqual([`example.status ${RESPONSES}/200/${MEDIA}/example/status`]);
  });

  test('never fetches a URL', async () => {
    let requests = 0;
    const { origin, close } = await listen(createServer((_, response) => response.end(String(++requests))));
    onTestFinished(close);
    const document = api({ 410: problem({ schema: { $ref: `${origin}/problem.json` }, example: GONE }) });
    const { findings } = await lint({ 'catalog.json': [GONE], 'openapi.json': document });
    expect(findings).toMatchObject([{ rule: 'ref.unresolved', message: expect.stringContaining('not fetched') }]);
    expect(requests).toBe(0);
  });

  test('judges examples by the branch that the discriminator names', async () => {
    const discriminator = { propertyName: 'code', mapping: { gone: 'Gone', busy: 'Busy' } };
    const schema = { oneOf: [ref('Gone'), ref('Busy')], discriminator };
    const examples = { good: { value: { ...GONE, since: 1 } }, bad: { value: GONE } };
    const document = api(
      { default: problem({ schema, examples }) },
      { schemas: { Gone: { required: ['since'] }, Busy: {} } },
    );
    const { findings } = await lint({ 'catalog.json': [GONE, BUSY], 'openapi.json': document });
    expect(findings).toMatchObject([
      {
        rule: 'example.schema',
        place: expect.stringMatching(/bad\/value$/),
        message: expect.stringContaining("'since'"),
      },
    ]);
  });

  const header = (schema) => ({ headers: { 'RETRY-AFTER': { schema } } });
  const member = (type, required) => ({ schema: { required, properties: { retry_after: { type } } } });
  test.each([
    ['an integer header', true, problem({}, header({ type: 'integer' }))],
    ['a string header of digits', true, problem({}, header({ type: 'string', example: '30' }))],
    ['a required member', true, problem(member('integer', ['retry_after']))],
    ['a member in the example', true, problem({ example: { ...BUSY, retry_after: 0 } })],
    ['nothing', false, problem({})],
    ['a date', false, problem({}, header({ type: 'string', format: 'http-date' }))],
    ['a date as the example', false, problem({}, header({ example: 'Fri, 01 Jan 2027 00:00:00 GMT' }))],
    ['a header with fractions', false, problem({}, header({ type: 'number' }))],
    ['an optional member', false, problem(member('integer', []))],
    ['a member with fractions', false, problem(member('number', ['retry_after']))],
    ['an example without one', false, problem({ example: BUSY })],
    ['an example of 1.5', false, problem({ example: { ...BUSY, retry_after: 1.5 } }, header({ type: 'integer' }))],
  ])('a 503 with %s has a delay: %s', async (_, hasDelay, response) => {
    const document = api({ 503: { ...response, description: '`busy`' } });
    const { findings } = await lint({ 'catalog.json': [BUSY], 'openapi.json': document });
    expect(findings.map(({ rule }) => rule)).toEqual(hasDelay ? [] : ['delay.missing']);
  });
});

describe('example files', () => {
  test('are held to their name, their recorded response and the catalog', async () => {
    const { found } = await lint({
      'catalog.json': [GONE],
      'examples/404-gone.json': GONE,
      'examples/array.json': [GONE],
      'examples/date.json': { status: 503, headers: { 'retry-after': 'Fri, 01 Jan 2027 00:00:00 GMT' }, body: BUSY },
      'examples/other-code.json': { ...GONE, code: 'left' },
      'examples/other-status.json': { ...GONE, status: 404 },
      'examples/recorded.json': { status: 500, body: GONE },
      'examples/text-status.json': { ...GONE, status: '410' },
      'examples/wrapped.json': { status: 410, data: { problem: GONE } },
    });
    expect(found).toEqual([
      'example.status examples/404-gone.json#/status',
      'example.envelope examples/array.json#/0',
      'delay.missing examples/date.json#/headers/retry-after',
      'type.ambiguous examples/other-code.json#/type',
      'example.status examples/other-status.json#/status',
      'example.status examples/recorded.json#/body/status',
      'example.members examples/text-status.json#/status',
      'example.envelope examples/wrapped.json#/data/problem',
    ]);
  });

  test('must pass the most particular schema, and never pass for want of one', async () => {
    const general = { required: ['type', 'title', 'status'] };
    const files = { 'catalog.json': [GONE], 'examples/a.json': GONE };
    const particular = { properties: { code: { const: 'gone' } }, required: ['since'] };
    const findings = ['example.schema examples/a.json#'];
    expect((await lint({ ...files, 'schemas/p.json': general })).found).toEqual([]);
    expect((await lint({ ...files, 'schemas/p.json': general, 'schemas/q.json': particular })).found).toEqual(findings);
    expect((await lint({ ...files, 'schemas/order.json': { type: 'object' } })).found).toEqual(findings);
    expect((await lint({ ...files, 'openapi.json': api({ 410: problem({ schema: particular }) }) })).found).toEqual(
      findings,
    );
  });
});
