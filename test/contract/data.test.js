// catalog.json and the JSON Schemas.
import { Ajv2020 } from 'ajv/dist/2020.js';
import { contractFiles } from 'etl-contract/contract';
import { jobRouteCatalog, loadCatalog, problemCatalog, retryAdvice } from 'etl-contract/problems';
import { describe, expect, onTestFinished, test, vi } from 'vitest';
import { newKey, serve, times } from '../support/serve.js';

const files = contractFiles();
const catalog = files['catalog.json'];

describe('catalog.json', () => {
  const entries = [...catalog.problems, ...catalog.jobRouteProblems];

  /** The steps in docs/contract-data.md, as an SDK that has only the data would take them. */
  function adviceFromData({ status, errorCode, keyed, attempt, retryAfter = 0 }, random) {
    const { byStatusClass, networkError, unkeyed, backoff } = catalog.retryRules;
    const entry = entries.find((each) => each.errorCode === errorCode && each.status === status);
    const byStatus = catalog.retryByStatus[status] ?? byStatusClass[`${String(status)[0]}xx`] ?? byStatusClass.other;
    let action = status === undefined ? networkError : (entry?.retry ?? byStatus);
    const isSafe = keyed || unkeyed.retryCodes.includes(entry?.errorCode) || unkeyed.retryStatuses.includes(status);
    if (action === 'backoff' && !isSafe) action = unkeyed.otherwise;
    if (action !== 'backoff') return { retry: false, action, delayMs: 0 };
    const ceiling = Math.min(backoff.longestDelayMs, backoff.firstDelayMs * backoff.factor ** (attempt - 1));
    return { retry: true, action, delayMs: Math.ceil(retryAfter * 1000 + ceiling * (1 - backoff.jitter * random)) };
  }

  test('lists the problems, those of the optional routes and the failure codes', () => {
    expect(catalog.problems).toEqual(Object.values(problemCatalog));
    expect(catalog.jobRouteProblems).toEqual(Object.values(jobRouteCatalog));
    const tooMany = { ...loadCatalog.etl_snapshot_too_many_missing, onlyInJobs: true };
    expect(catalog.loadProblems).toEqual(Object.values({ ...loadCatalog, etl_snapshot_too_many_missing: tooMany }));
    expect(catalog.jobFailureCodes).toEqual([
      ...Object.keys(problemCatalog),
      'etl_snapshot_not_offered',
      'etl_snapshot_too_many_missing',
      'etl_worker_attempts_exhausted',
    ]);
  });

  test('decides as retryAdvice does, for every status and code, with a key and without', () => {
    const codes = [undefined, 'from_a_later_release', ...entries.map((entry) => entry.errorCode)];
    const failures = [undefined, ...times(400, (index) => 200 + index)].flatMap((status) =>
      codes.flatMap((errorCode) => [true, false].map((keyed) => ({ status, errorCode, keyed, attempt: 1 }))),
    );
    const decision = ({ retry, action }) => `${retry} ${action}`;
    expect(failures.filter((each) => decision(adviceFromData(each, 0)) !== decision(retryAdvice(each)))).toEqual([]);
  });

  test.each([0, 0.25, 1])('waits as long as retryAdvice does when chance gives %d', (random) => {
    const chance = vi.spyOn(Math, 'random').mockReturnValue(1 - random);
    onTestFinished(() => chance.mockRestore());
    const failures = times(12, (index) => ({ status: 503, keyed: true, attempt: index + 1, retryAfter: index % 3 }));
    expect(failures.map((failure) => adviceFromData(failure, random))).toEqual(failures.map(retryAdvice));
  });
});

describe('JSON Schemas', () => {
  const paths = Object.keys(files).filter((path) => path.startsWith('schemas/'));
  const compile = (path) => new Ajv2020({ strict: true }).compile(files[path]);
  const fits = (name, value) => compile(`schemas/v1/${name}.json`)(value);

  test.each(paths)('%s loads alone in strict mode, under a versioned id', (path) => {
    expect(files[path].$id).toBe(`urn:etl-contract:${path}`);
    expect(path).toContain('/v1/');
    expect(compile(path)('text')).toBe(false);
  });

  test('load together, and can be referred to by id', () => {
    const ajv = new Ajv2020({ strict: true, schemas: paths.map((path) => files[path]) });
    const isStatus = ajv.compile({ $ref: 'urn:etl-contract:schemas/v1/job.json#/$defs/JobStatus' });
    expect([isStatus('RUNNING'), isStatus('running')]).toEqual([true, false]);
  });

  test.each([false, true])(
    'fit real bodies and no altered ones, with extendedProblems %s',
    async (extendedProblems) => {
      const target = () => Promise.reject(new Error('no'));
      const server = await serve({ extendedProblems, jobListing: true, problemDescriptions: true, target });
      const accepted = (await server.post('/jobs', [{ id: 'a' }], { key: newKey() })).json;
      const pending = await server.job(accepted.jobRecordId);
      server.startWorker();
      const failed = await server.waitFor(accepted.jobRecordId, 'FAILED');
      const problem = (await server.process([{}])).json;

      for (const [name, body, alteration] of [
        ['accepted-job', accepted, { jobRecordId: '7' }],
        ['job', pending, { failureCode: failed.failureCode }],
        ['job', failed, { failureCode: undefined }],
        ['job-page', (await server.get('/jobs')).json, { jobs: [{ ...pending, createdAt: 'today' }] }],
        ['problem', problem, { status: 400 }],
        ['problem', problem, { errors: [{ pointer: '', rule: 'own', detail: 7 }] }],
        ['problem-description', (await server.get('/problems/etl_invalid_json')).json, { retry: 'soon' }],
      ]) {
        expect([name, fits(name, body), fits(name, { ...body, ...alteration })]).toEqual([name, true, false]);
      }
    },
  );

  test('judge a batch as the server does', async () => {
    const { process } = await serve();
    const ids = ['a', 'a b', '😀'.repeat(256), 'x'.repeat(257), '', ' a', 'a\u00a0', 'a\nb', 'a\u0085', 7, null];
    for (const batch of [[], [{}], [[]], {}, ...ids.map((id) => [{ id, more: [1] }])]) {
      expect([batch, fits('batch', batch)]).toEqual([batch, (await process(batch)).status === 200]);
    }
  });
});
