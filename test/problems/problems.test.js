import { readFileSync } from 'node:fs';
import {
  defineCatalog,
  EtlProblem,
  jobRouteCatalog,
  loadCatalog,
  parseProblem,
  problemCatalog,
  renderProblem,
  retryAdvice,
} from 'etl-contract/problems';
import { describe, expect, onTestFinished, test, vi } from 'vitest';
import { serve } from '../support/serve.js';

describe('the catalog', () => {
  test('has the statuses and retry classes of the contract', () => {
    expect(
      Object.values(problemCatalog).map(({ status, errorCode, retry }) => `${status} ${errorCode} ${retry}`),
    ).toEqual([
      '413 etl_payload_too_large fix',
      '413 etl_batch_too_large fix',
      '400 etl_invalid_json fix',
      '422 etl_invalid_record fix',
      '400 etl_invalid_idempotency_key fix',
      '401 etl_idempotency_principal_required authenticate',
      '409 etl_idempotency_request_in_progress backoff',
      '422 etl_idempotency_key_reused conflict',
      '409 etl_job_submission_in_progress backoff',
      '422 etl_job_submission_key_reused conflict',
      '404 etl_job_not_found never',
      '503 etl_target_unavailable backoff',
      '500 etl_target_failure operator',
      '500 etl_internal_error operator',
    ]);
    expect(problemCatalog.etl_job_not_found.type).toBe('urn:mightyetl:problem:etl-job-not-found');
  });

  test('and the docs have the same codes, each with its status and a remedy', () => {
    const sections = [
      ...readFileSync('docs/problems.md', 'utf8').matchAll(/^### `(\w+)`\n\n(\d+)[^#]+\*\*Remedy:\*\*/gm),
    ];
    const defined = Object.values({ ...problemCatalog, ...jobRouteCatalog, ...loadCatalog }).map(
      ({ errorCode, status }) => `${errorCode} ${status}`,
    );
    expect(
      sections.map(([, code, status]) => `${code} ${status}`),
      'the sections of docs/problems.md, in the order of the catalog',
    ).toEqual(defined);
  });

  test('a problem renders and parses back, without its cause', () => {
    const problem = new EtlProblem('etl_target_unavailable', { cause: new Error('secret'), retryAfter: 1.2 });
    const { body, headers } = renderProblem(problem, { instance: '/x', correlationId: 'trace-123', extended: true });
    expect(body).not.toContain('secret');
    expect(headers['retry-after']).toBe('2');
    expect(parseProblem(body)).toMatchObject({
      errorCode: problem.errorCode,
      status: 503,
      retryAfter: 2,
      correlationId: 'trace-123',
    });
    expect(() => new EtlProblem('toString')).toThrow(/unknown code/);
  });

  test('parseProblem survives what is no problem, and members of the wrong type', () => {
    for (const body of ['<html>', '[]', '{"message":"x"}', null]) expect(parseProblem(body)).toBeUndefined();
    expect(parseProblem({ code: 'new_code', status: '500', errors: [1], extra: 1 })).toMatchObject({
      type: 'about:blank',
      errorCode: 'new_code',
      status: undefined,
      errors: [],
      members: { extra: 1 },
    });
  });
});

describe('retryAdvice', () => {
  test.each([
    // status, code, retried with a key, retried without
    [undefined, undefined, true, false],
    [409, 'etl_idempotency_request_in_progress', true, true],
    [409, 'etl_job_already_failed', false, false],
    [409, undefined, false, false],
    [429, undefined, true, true],
    [502, undefined, true, false],
    [503, undefined, true, false],
    [503, 'etl_target_unavailable', true, true],
    [504, 'unknown_code', true, false],
    [500, 'etl_target_unavailable', false, false],
    [401, undefined, false, false],
    ...[408, 520, 521, 522, 523, 524].map((status) => [status, undefined, true, false]),
    [525, undefined, false, false],
  ])('%s %s', (status, errorCode, ...expected) => {
    expect([true, false].map((keyed) => retryAdvice({ status, errorCode, keyed, attempt: 1 }).retry)).toEqual(expected);
  });

  test.each(['Thu, 01 Jan 2026 00:01:30 GMT', 'Thursday, 01-Jan-26 00:01:30 GMT', 'Thu Jan  1 00:01:30 2026'])(
    'reads %s as GMT in any time zone',
    (time) => {
      vi.stubEnv('TZ', 'America/New_York');
      onTestFinished(() => vi.unstubAllEnvs());
      const seconds = (headers) => Math.floor(retryAdvice({ status: 503, keyed: true, headers }).delayMs / 1000);
      expect(seconds({ date: 'Thu, 01 Jan 2026 00:00:00 GMT', 'retry-after': time })).toBe(90);
      expect(seconds({ date: time, 'retry-after': 'Thu, 01 Jan 2026 00:02:00 GMT' })).toBe(30);
    },
  );

  test('never comes back sooner than it was asked to, and grows with jitter', () => {
    const delay = (more) => retryAdvice({ status: 503, keyed: true, attempt: 1, ...more }).delayMs;
    const dated = { date: 'Thu, 01 Jan 2026 00:00:00 GMT', 'Retry-After': 'Thu, 01 Jan 2026 00:01:30 GMT' };
    for (const asked of [{ headers: new Headers({ 'retry-after': '90' }) }, { headers: dated }, { retryAfter: 90 }]) {
      expect(Math.floor(delay(asked) / 1000)).toBe(90);
    }
    expect(delay({ headers: { 'retry-after': 'soon' } })).toBeLessThanOrEqual(200);
    expect(delay({ attempt: 4 })).toBeGreaterThanOrEqual(800);
    expect(delay({ attempt: 5000 })).toBeLessThanOrEqual(20_000);
    expect(new Set(Array.from({ length: 20 }, () => delay({ attempt: 5 }))).size).toBeGreaterThan(1);
  });
});

describe('defineCatalog', () => {
  const quota = {
    errorCode: 'over_quota',
    status: 429,
    title: 'Over quota',
    detail: 'Wait.',
    extensions: { limit: 'integer' },
  };
  const define = (problems, more) => defineCatalog({ typePrefix: 'https://example.com/problems/', problems, ...more });

  test('gives a target problems in a house style', async () => {
    const catalog = define([quota], { typePrefix: '/problems/', allowRelativeType: true, codeMember: 'code' });
    const { process, get } = await serve({
      catalogs: [catalog],
      problemDescriptions: true,
      extendedProblems: true,
      target: () => Promise.reject(catalog.problem('over_quota', { retryAfter: 30, extensions: { limit: 5 } })),
    });
    const { json, headers } = await process([]);
    expect(json).toEqual({
      ...{
        type: '/problems/over-quota',
        title: 'Over quota',
        status: 429,
        detail: 'Wait.',
        instance: '/api/etl/process',
      },
      ...{ code: 'over_quota', limit: 5, retry_after: 30, correlation_id: headers['correlation-id'] },
    });
    expect((await get('/problems/over_quota')).json).toMatchObject({ status: 429, retry: 'backoff' });
  });

  test.each([
    [[quota, { ...quota, type: 'urn:other' }], /code "over_quota" is already/],
    [[quota, { ...quota, errorCode: 'over-quota' }], /type ".*" is already/],
    [[{ ...quota, errorCode: 'etl_invalid_json' }], /already defined/],
    [[{ ...quota, type: problemCatalog.etl_invalid_json.type }], /already defined/],
    [[{ ...quota, status: 399 }], /"status"/],
    [[{ ...quota, status: 600 }], /"status"/],
    [[{ ...quota, type: '/relative' }], /relative/],
    [[{ ...quota, extensions: { status: 'integer' } }], /"status" cannot be/],
    [[{ ...quota, extensions: { limit: 'int' } }], /"limit" must be/],
  ])('refuses a faulty catalog (%#)', (problems, message) => expect(() => define(problems)).toThrow(message));

  test('refuses an extension that is undeclared or of another type', () => {
    for (const extensions of [{ status: 200 }, { limit: '5' }]) {
      expect(() => define([quota]).problem('over_quota', { extensions })).toThrow(TypeError);
    }
  });
});
