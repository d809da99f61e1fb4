import { readFileSync } from 'node:fs';
import { createServer } from 'node:http';
import { tableTarget } from 'etl-contract/postgres';
import { auditChecks, auditServer } from 'etl-contract/testing';
import { describe, expect, test } from 'vitest';
import { folderWith, runCommand, spawnCommand } from '../support/command.js';
import { useDatabase } from '../support/database.js';
import { hosts, listen } from '../support/hosts.js';
import { newKey, serve as serveWith } from '../support/serve.js';
import { faultyServer, serveHandler } from './faulty-server.js';

const db = useDatabase();
const TOKEN = 'first-made-up-token';
const OTHER_TOKEN = 'second-made-up-token';
const BATCH = '[{"id":"b","total":1},{"id":"a","total":2}]';
const WITHOUT_WRITES = ['write.batch', 'write.receipt', 'write.record-rules', 'problem.retry-after'];

const serve = (options) => serveWith({ dryRun: true, loads: true, ...options });
const audit = ({ baseUrl }, options) =>
  auditServer({ baseUrl, headers: { 'x-tenant': TOKEN }, otherHeaders: { 'x-tenant': OTHER_TOKEN }, ...options });
const having = ({ results }, outcome) => results.filter((result) => result.outcome === outcome);
const idsOf = (report, outcome) => having(report, outcome).map(({ id }) => id);

describe('a server that keeps the contract', () => {
  test.each(Object.keys(hosts))('passes on %s, under a prefix, and gains no row', async (host) => {
    const table = await db.createTable();
    const server = await serve({
      host,
      prefix: '/v2',
      store: db.store,
      target: tableTarget({ table, jsonColumn: 'data' }),
    });
    server.startWorker();
    const report = await audit(server);
    expect(having(report, 'failed')).toEqual([]);
    expect(idsOf(report, 'skipped')).toEqual(WITHOUT_WRITES);
    expect(report.ok).toBe(true);
    await expect.poll(() => server.api.queueStats()).toMatchObject({ pending: 0, running: 0 });
    expect(await db.count(table)).toBe(0);
  });

  test.each([
    [
      'a schema and a transform',
      { schema: { type: 'object', required: ['total'] }, transform: ({ total }) => ({ total }) },
      [],
    ],
    ['ids of its own making', { recordId: (record) => `${record.shop}:${record.number}` }, []],
    ['extended problems and every route', { extendedProblems: true, jobListing: true, jobCancellation: true }, []],
    ['no base path', { basePath: '' }, []],
    ['low limits', { maxPayloadBytes: 100, maxBatchRecords: 1 }, ['limit.records', 'body.strict-json']],
    ['high limits', { maxPayloadBytes: 2_000_000, maxBatchRecords: 100_000 }, ['limit.bytes']],
  ])('passes with %s', async (_, options, skipped) => {
    const server = await serve(options);
    const report = await audit(server);
    expect(having(report, 'failed')).toEqual([]);
    expect(idsOf(report, 'skipped')).toEqual([...skipped, ...WITHOUT_WRITES]);
    expect(server.rows).toEqual([]);
  });

  test('has the checks of routes that are off skipped, whatever its host answers for them', async () => {
    const after = (response, { url }) =>
      /dry-run|loads/.test(url) &&
      Object.assign(response, { json: { errorCode: 'no_route', at: '/srv/app/a.js:1:2' } });
    const report = await audit(await faultyServer({ dryRun: false, loads: false, after }));
    const optional = auditChecks.map(({ id }) => id).filter((id) => /^(dry-run|load)\./.test(id));
    expect(having(report, 'failed')).toEqual([]);
    expect(idsOf(report, 'skipped')).toEqual([...optional, ...WITHOUT_WRITES]);
  });

  test('never gets a snapshot, which would remove its rows', async () => {
    const bodies = [];
    await audit(await faultyServer({ before: ({ url, body }) => url.endsWith('/loads') && bodies.push(String(body)) }));
    expect(bodies.length).toBeGreaterThan(0);
    expect(bodies.join()).not.toContain('snapshot');
  });

  test('stores the batch of `write` once, and has a limit checked that it was told', async () => {
    const server = await serve({ maxPayloadBytes: 2_000_000 });
    const report = await audit(server, { write: BATCH, maxPayloadBytes: 2_000_000 });
    expect(report.results.filter(({ outcome }) => outcome !== 'passed')).toMatchObject([{ id: 'problem.retry-after' }]);
    expect(server.rows).toEqual(JSON.parse(BATCH));
  });

  test('passes `write` again on a table with a primary key', async () => {
    const table = await db.createTable('id text PRIMARY KEY, total int');
    const server = await serve({ store: db.store, target: tableTarget({ table, columns: ['id', 'total'] }) });
    for (const _ of [1, 2]) expect(having(await audit(server, { write: BATCH }), 'failed')).toEqual([]);
    expect(await db.count(table)).toBe(2);
  });

  test.each([
    ['need no id', false],
    ['have their id elsewhere', ({ id }) => `sku of ${id}`],
  ])('gains only the batch of `write` where records %s', async (_, recordId) => {
    const server = await serve({ recordId });
    expect(having(await audit(server, { write: BATCH }), 'failed')).toEqual([]);
    expect(server.rows).toEqual(JSON.parse(BATCH));
  });

  test('has the owner checks skipped without a second principal, and others on request', async () => {
    const report = await audit(await serve(), { otherHeaders: undefined, skip: ['limit', 'key.empty'] });
    expect(idsOf(report, 'skipped')).toEqual([
      'limit.bytes',
      'limit.records',
      'key.empty',
      'owner.keys',
      'owner.jobs',
      'load.owner',
      ...WITHOUT_WRITES,
    ]);
  });

  test('passes with only what mightyETL promises, and is told what it lacks', async () => {
    let count = 0;
    const server = await faultyServer({
      allowAnonymous: true,
      dryRun: false,
      loads: false,
      before(request) {
        request.url = request.url.split('?')[0];
        for (const name of ['content-encoding', 'if-none-match']) delete request.headers[name];
      },
      after(response, request) {
        if (response.status === 401) Object.assign(response, { headers: {}, json: undefined, text: '' });
        if (request.headers.accept === 'application/xml') Object.assign(response, { status: 406, headers: {} });
        if (request.method === 'GET' && ++count === 1)
          Object.assign(response, { status: 503, json: undefined, text: '' });
        for (const name of ['correlation-id', 'x-content-type-options', 'etag', 'retry-after'])
          delete response.headers[name];
      },
    });
    const report = await audit(server);
    expect(report.ok).toBe(true);
    expect(idsOf(report, 'failed')).toEqual([
      'body.compression',
      'process.accept',
      'job.etag',
      'job.retry-after',
      'auth.problem',
      'auth.unkeyed',
      ...auditChecks.map(({ id }) => id).filter((id) => id.startsWith('receipt.')),
      'response.correlation-echo',
      'response.nosniff',
      'response.correlation-id',
      'problem.retry-after',
    ]);
  });
});

describe('a server that cannot be audited', () => {
  async function expectStop(baseUrl, reason, options) {
    const report = await audit({ baseUrl }, options);
    expect(report).toMatchObject({ ok: false, stopped: expect.stringMatching(reason) });
    expect(idsOf(report, 'passed')).toEqual([]);
  }

  test('is unreachable', async () => {
    const { origin, close } = await listen(createServer());
    close();
    await expectStop(origin, /unreachable.*ECONNREFUSED/);
  });

  test('refuses the credentials of either principal', async () => {
    const only = (token) =>
      serve({ allowAnonymous: true, principal: (h) => (h['x-tenant'] === token ? token : undefined) });
    await expectStop((await only(OTHER_TOKEN)).baseUrl, /refused the credentials \(401/);
    await expectStop((await only(TOKEN)).baseUrl, /refused the second principal's credentials/);
  });

  test('has another base path', async () => {
    await expectStop((await serve()).origin, /base path/);
  });

  test('never ends its answer', async () => {
    await expectStop(await serveHandler((_, response) => response.write('[')), /within 200 ms/, { timeoutMs: 200 });
  });

  test('answers with too much', async () => {
    await expectStop(await serveHandler((_, response) => response.end(Buffer.alloc(2_000_000))), /over 1 MiB/);
  });

  test('falls silent after the first answers', async () => {
    let count = 0;
    const origin = await serveHandler((request, response) =>
      ++count <= 2 ? response.end() : request.socket.destroy(),
    );
    await expectStop(origin, /stopped answering/);
  });
});

describe('credentials', () => {
  test('follow neither a redirect nor a Location to another origin', async () => {
    let visits = 0;
    const elsewhere = await serveHandler((_, response) => response.end(String(++visits)));
    const redirecting = await serveHandler((_, response) => response.writeHead(307, { location: elsewhere }).end());
    expect((await audit({ baseUrl: redirecting })).stopped).toMatch(/redirects \(307\)/);

    const server = await faultyServer({
      after({ status, headers, json }) {
        if (status === 202) headers.location = json.statusUrl = elsewhere + json.statusUrl;
      },
    });
    expect(idsOf(await audit(server), 'skipped')).toContain('job.location');
    expect(visits).toBe(0);
  });

  test('stay out of the report when the server echoes them', async () => {
    const server = await faultyServer({
      after({ headers, json }) {
        headers['cache-control'] = `${'x'.repeat(90)}${TOKEN}`;
        if (json?.errorCode) json.errorCode = OTHER_TOKEN;
      },
    });
    const report = await audit(server, { headers: { 'x-tenant': `Bearer ${TOKEN}` } });
    expect(idsOf(report, 'failed')).toEqual(expect.arrayContaining(['response.no-store', 'problem.no-leak']));
    expect(JSON.stringify(report)).not.toMatch(/first-made|second-made/);
  });

  test.each([
    [{ baseUrl: `http://me:${TOKEN}@127.0.0.1/` }, /"baseUrl"/],
    [{ headers: { a: `${TOKEN}\n` } }, /"headers"/],
    [{ otherHeaders: { 'X-Tenant': TOKEN } }, /another principal/],
    [{ write: '[]' }, /"write"/],
    [{ skip: ['jobs'] }, /"skip"/],
  ])('stay out of the error for %j', async (options, message) => {
    const error = await audit(await serve(), options).catch((thrown) => thrown);
    expect(error).toBeInstanceOf(TypeError);
    expect(error.message).toMatch(message);
    expect(error.message).not.toContain(TOKEN);
  });
});

describe('the command', () => {
  const run = ({ baseUrl }, args) => runCommand(['audit', '--url', baseUrl, ...args]);
  const header = ['--header', `X-Tenant: ${TOKEN}`];

  test('prints every check by its id, and passes despite a recommended one', async () => {
    const { exitCode, stdout } = await run(await serve({ allowAnonymous: true }), header);
    expect(stdout.match(/(?<=^\w{4} {2})\S+/gm)).toEqual(auditChecks.map(({ id }) => id));
    expect(stdout).toMatch(/^skip {2}owner\.jobs .*\n {6}needs a second principal/m);
    expect(stdout).toMatch(/^warn {2}auth\.unkeyed /m);
    expect(stdout).toMatch(/ 0 required failed, 1 recommended failed, 7 skipped\n$/);
    expect(exitCode).toBe(0);
  });

  test('takes headers from a file and the environment, prints JSON, and fails for a required check', async () => {
    const server = await faultyServer({ after: ({ headers }) => delete headers['cache-control'] });
    const cwd = folderWith({ 'headers.txt': `X-Tenant: ${TOKEN}\r\n`, 'batch.json': `\ufeff${BATCH}` });
    const env = { ETL_CONTRACT_OTHER_HEADERS: `X-Tenant: ${newKey()}` };
    const args = ['audit', '--url', server.baseUrl, '--header', '@headers.txt', '--write', 'batch.json', '--json'];
    const { exitCode, stdout } = await spawnCommand(args, { cwd, env });
    expect(idsOf(JSON.parse(stdout), 'failed')).toEqual(['response.no-store']);
    expect(idsOf(JSON.parse(stdout), 'skipped')).toEqual(['problem.retry-after']);
    expect(exitCode).toBe(1);
  });

  test('says only why it stopped', async () => {
    expect(await run(await serve({ principal: () => undefined }), header)).toMatchObject({
      exitCode: 1,
      stdout: 'The audit stopped. The server refused the credentials (401 "etl_idempotency_principal_required").\n',
    });
  });

  test.each([
    [[], /give credentials/],
    [['--header', TOKEN], /Name: value/],
    [[...header, '--other-header', header[1]], /--other-header must be those of another principal/],
    [[...header, '--timeout-ms', 'soon'], /--timeout-ms must be a whole number/],
  ])('exits with 2 for %j', async (args, message) => {
    const { exitCode, stderr } = await run(await serve(), args);
    expect([exitCode, stderr]).toEqual([2, expect.stringMatching(message)]);
    expect(stderr).not.toContain(TOKEN);
  });
});

test('the manual lists every check at its level', () => {
  const manual = readFileSync(new URL('../../docs/audit.md', import.meta.url), 'utf8');
  const rows = [...manual.matchAll(/^\| `(\S+)` +\| (required|recommended) /gm)].map(([, id, level]) => ({
    id,
    level,
  }));
  expect(auditChecks).toMatchObject(rows);
});
