// Every check of the audit, against a server with a fault that it must catch.
import { auditChecks, auditServer } from 'etl-contract/testing';
import { expect, test } from 'vitest';
import { newKey } from '../support/serve.js';
import { faultyServer } from './faulty-server.js';

const KEY = 'idempotency-key';

const onRequest = (before) => ({ before });
const onUrl = (change) => onRequest((request) => Object.assign(request, { url: change(request.url) }));
const onKey = (change) =>
  onRequest(
    (request) =>
      KEY in request.headers && Object.assign(request.headers, { [KEY]: change(request.headers[KEY], request) }),
  );
const onResponse = (applies, change) => ({
  after: (response, request) => applies(response, request) && change(response, request),
});
const onCode = (code, change) => onResponse(({ json }) => json?.errorCode === code, change);
const onStatus = (status, change) => onResponse((response) => response.status === status, change);
const dropsRequestHeader = (name) => onRequest(({ headers }) => delete headers[name]);
const dropsHeader = (name) => ({ after: ({ headers }) => delete headers[name] });
const answers = (status) => (response) => Object.assign(response, { status });
const members = (make) => (response, request) =>
  Object.assign(response.json, typeof make === 'function' ? make(request) : make);
const mendsBody = (isFaulty) =>
  onRequest((request) => isFaulty(String(request.body)) && Object.assign(request, { body: '[]' }));

function tellsPrincipalsApart(change) {
  const jobs = new Set();
  return {
    after(response, { url }) {
      if (response.status === 202) jobs.add(response.headers.location);
      if (response.status === 404 && jobs.has(url)) change(response);
    },
  };
}

function remembersRefusals() {
  const refused = new Set();
  return {
    after({ status, headers }, request) {
      if (refused.has(request.headers[KEY])) headers['idempotency-replayed'] = 'true';
      if (status === 422) refused.add(request.headers[KEY]);
    },
  };
}

function busyOnce() {
  let count = 0;
  return onResponse(() => ++count === 1, answers(503));
}

const faults = [
  [
    'no replay',
    ['key.replay', 'key.reused', 'key.concurrent', 'job.replay', 'job.key-reused', 'job.concurrent'],
    onKey(newKey),
  ],
  [
    'a key shared between principals',
    ['owner.keys'],
    onRequest(
      ({ method, headers }) =>
        method === 'POST' && headers['x-tenant'] && Object.assign(headers, { 'x-tenant': 'tenant-a' }),
    ),
  ],
  ["a 403 for another's job", ['owner.jobs'], tellsPrincipalsApart(answers(403))],
  [
    "other words for another's job",
    ['owner.jobs', 'problem.fixed-wording'],
    tellsPrincipalsApart(members({ detail: 'Not yours.' })),
  ],
  ['no authentication', ['auth.required', 'auth.unkeyed', 'owner.jobs'], { principal: () => 'anyone' }],
  [
    'errors without a detail',
    ['problem.errors'],
    onCode('etl_invalid_record', members({ errors: [{ pointer: '/0', rule: 'not_an_object' }] })),
  ],
  ['a leaked stack', ['problem.no-leak'], onCode('etl_invalid_json', members({ detail: new Error('no').stack }))],
  [
    'leaked SQL',
    ['problem.no-leak'],
    onCode('etl_job_not_found', members({ detail: 'No row for SELECT * FROM jobs' })),
  ],
  [
    'an echoed key',
    ['problem.no-leak'],
    onCode(
      'etl_idempotency_key_reused',
      members(({ headers }) => ({ detail: headers[KEY] })),
    ),
  ],
  [
    'an echoed payload',
    ['problem.no-leak'],
    onCode(
      'etl_invalid_record',
      members(({ body }) => ({ detail: `Bad: ${body}` })),
    ),
  ],
  [
    'problems as application/json',
    ['problem.media-type'],
    onStatus(422, ({ headers }) => Object.assign(headers, { 'content-type': 'application/json' })),
  ],
  ['a missing member', ['problem.members'], onStatus(400, members({ detail: undefined }))],
  ['a further member', ['problem.members'], onStatus(400, members({ timestamp: 1 }))],
  [
    'the query in instance',
    ['problem.members'],
    onStatus(
      404,
      members(({ url }) => ({ instance: url })),
    ),
  ],
  ['another type', ['problem.type'], onStatus(413, members({ type: 'about:blank' }))],
  ['no no-store', ['response.no-store'], onStatus(202, ({ headers }) => delete headers['cache-control'])],
  [
    'a body for the empty batch',
    ['process.empty-batch'],
    onStatus(200, (response) => Object.assign(response, { text: `${response.text}\n` })),
  ],
  ['text after the array let through', ['body.invalid-json'], mendsBody((body) => body.startsWith('[] '))],
  ['repeated members let through', ['body.repeated-member'], mendsBody((body) => body.includes('"a":2'))],
  [
    'bad UTF-8 replaced',
    ['body.strict-json'],
    onRequest((request) => request.body && Object.assign(request, { body: String(request.body) })),
  ],
  [
    'a byte order mark refused',
    ['body.byte-order-mark'],
    onResponse((_, { body }) => body?.[0] === 0xef, answers(400)),
  ],
  ['400 for a bad record', ['body.invalid-record', 'write.record-rules'], onCode('etl_invalid_record', answers(400))],
  ['400 for a large body', ['limit.bytes', 'limit.records'], onStatus(413, answers(400))],
  ['no record limit', ['limit.records'], mendsBody((body) => body.startsWith('[0,0'))],
  ['no decoding', ['body.compression'], dropsRequestHeader('content-encoding')],
  ['forms from a browser let through', ['body.content-type'], dropsRequestHeader('origin')],
  ['a 406', ['process.accept'], onResponse((_, { headers }) => headers.accept !== '*/*', answers(406))],
  [
    'a key made up where there is none',
    ['key.absent', 'key.empty', 'job.key-required'],
    onRequest(({ headers }) => Object.assign(headers, { [KEY]: headers[KEY] || newKey() })),
  ],
  ['short keys let through', ['key.invalid'], onKey((key) => key.padEnd(16, 'x'))],
  ['keys in lower case', ['key.valid'], onKey((key) => key.toLowerCase())],
  ['quotes as part of the key', ['key.quoted', 'key.parameters'], onKey((key) => key.replaceAll('"', '_'))],
  ['refusals kept under their key', ['key.free-after-refusal'], remembersRefusals()],
  [
    'every job a replay',
    ['key.per-endpoint', 'job.submit'],
    onStatus(202, ({ headers }) => Object.assign(headers, { 'idempotency-replayed': 'true' })),
  ],
  [
    'a Location without the base path',
    ['job.location'],
    onStatus(202, ({ headers, json }) => Object.assign(headers, { location: `/jobs/${json.jobRecordId}` })),
  ],
  [
    'local times',
    ['job.status'],
    onResponse(({ json }) => json?.createdAt, members({ createdAt: '2027-01-01T12:00:00' })),
  ],
  ['400 for a malformed id', ['job.not-found'], onResponse((_, { url }) => url.includes('not-an-id'), answers(400))],
  ['no 304', ['job.etag'], dropsRequestHeader('if-none-match')],
  ['no Retry-After on a status', ['job.retry-after'], dropsHeader('retry-after')],
  ['a 503 without Retry-After', ['problem.retry-after'], busyOnce()],
  ['no challenge', ['auth.problem'], dropsHeader('www-authenticate')],
  ['no Correlation-Id', ['response.correlation-id', 'response.correlation-echo'], dropsHeader('correlation-id')],
  ['a query that is ignored', ['receipt.json', 'receipt.skip', 'write.receipt'], onUrl((url) => url.split('?')[0])],
  ['skipping unasked', ['receipt.skipped-key'], onUrl((url) => `${url.split('?')[0]}?onInvalid=skip`)],
  ['rejected records left unnamed', ['receipt.skip'], onResponse(({ json }) => json?.ids, members({ rejected: [] }))],
  ['no Stored-Record-Count', ['receipt.stored-count'], dropsHeader('stored-record-count')],
  [
    'an outcome before a job has run',
    ['receipt.job'],
    onResponse(({ json }) => json?.createdAt, members({ rejected: [] })),
  ],
  ['an offset that nobody asked for', ['problem.members'], onCode('etl_invalid_json', members({ offset: 1 }))],
  ['a dry run that does not skip', ['dry-run.receipt'], onUrl((url) => url.replace('/dry-run', '?receipt=true'))],
  ['a dry run that commits', ['dry-run.key'], onUrl((url) => url.replace('/dry-run', '?onInvalid=skip'))],
  [
    'parts that are not checked',
    ['load.part'],
    onRequest((request) => request.url.endsWith('/parts') && Object.assign(request, { body: '[]' })),
  ],
  [
    'a status under /loads',
    ['load.submit'],
    onResponse(
      ({ status }, { url }) => status === 202 && url.endsWith('/loads'),
      ({ json }) => Object.assign(json, { statusUrl: json.statusUrl.replace('/jobs', '/loads') }),
    ),
  ],
  [
    'a load whose list is ignored',
    ['load.replay', 'load.invalid', 'load.part-not-found', 'load.owner'],
    onRequest((request) => request.url.endsWith('/loads') && Object.assign(request, { body: '{"parts":[]}' })),
  ],
  ['no nosniff', ['response.nosniff'], dropsHeader('x-content-type-options')],
  [
    'sorted lines',
    ['write.batch'],
    onStatus(200, (response) => Object.assign(response, { text: response.text.split('\n').sort().join('\n') })),
  ],
];

test.each(faults)('catches %s', async (_, ids, fault) => {
  const { baseUrl } = await faultyServer(fault);
  const { ok, results } = await auditServer({
    baseUrl,
    headers: { 'x-tenant': 'tenant-a' },
    otherHeaders: { 'x-tenant': 'tenant-b' },
    write: '[{"id":"b"},{"id":"a"}]',
  });
  const failed = results.filter(({ outcome }) => outcome === 'failed');
  expect(failed.map(({ id }) => id)).toEqual(expect.arrayContaining(ids));
  if (auditChecks.some(({ id, level }) => ids.includes(id) && level === 'required')) expect(ok).toBe(false);
});

test('every check has a fault', () => {
  expect(new Set(faults.flatMap(([, ids]) => ids))).toEqual(new Set(auditChecks.map(({ id }) => id)));
});
