// No body here has an object as an element, so not even a faulty server finds a record to store.
import { isObject } from '../../internal/options.js';
import type { Answer } from '../answer.js';
import { type AuditedServer, newKey } from '../audited-server.js';
import { type RunnableCheck, recommended } from './define.js';
import { jobIdIn } from './jobs.js';

const ONE_BAD = '[0]';

export function expectReceipt(answer: Answer, ids: readonly string[], rejected: readonly number[]): void {
  answer.expectStatus(200).expectMediaType('application/json');
  answer.expect(JSON.stringify(answer.json.ids) === JSON.stringify(ids), `${ids.length} ids in order`, answer.text);
  expectRejected(answer, rejected);
}

function expectRejected(answer: Answer, expected: readonly number[]): void {
  const { rejected } = answer.json;
  const indexes = Array.isArray(rejected) && rejected.map((each) => isObject(each) && each.index);
  const wanted = JSON.stringify(expected);
  answer.expect(JSON.stringify(indexes) === wanted, `the indexes ${wanted} in "rejected"`, answer.text);
}

/** Commits a batch of one record that is no object. */
async function skipOne(server: AuditedServer, route: string): Promise<Answer> {
  return (await server.post(`${route}?onInvalid=skip`, { body: ONE_BAD, what: 'with a bad record' })).expectKeyed(
    false,
  );
}

export const receiptChecks: readonly RunnableCheck[] = [
  recommended('receipt.json', 'receipt=true gives JSON, and is no part of what a key stands for', async (server) => {
    const key = newKey();
    expectReceipt(await server.post('/process?receipt=true', { key, what: 'with []' }), [], []);
    const again = await server.post('/process', { key, what: 'sent again without the query' });
    again.expectKeyed(true).expectMediaType('text/plain');
  }),

  recommended('receipt.skip', 'onInvalid=skip names a bad record, and so does its replay', async (server) => {
    const first = await skipOne(server, '/process');
    expectReceipt(first, [], [0]);
    const { path, key } = first.request;
    const again = (await server.post(path, { key, body: ONE_BAD, what: 'sent again' })).expectKeyed(true);
    again.expect(again.text === first.text, 'the first answer', again.text);
    (await server.post(path, { body: '[0', what: 'with broken JSON' })).expectProblem('etl_invalid_json');
  }),

  recommended('receipt.skipped-key', 'a key that skipped records is not replayed without skipping', async (server) => {
    const codes = { '/process': 'etl_idempotency_key_reused', '/jobs': 'etl_job_submission_key_reused' } as const;
    for (const [route, code] of Object.entries(codes)) {
      const { key } = (await skipOne(server, route)).request;
      (await server.post(route, { key, body: ONE_BAD, what: 'sent again without onInvalid=skip' })).expectProblem(code);
    }
  }),

  recommended('receipt.stored-count', 'a reused key tells how many records its batch had', async (server) => {
    const { path, key } = (await skipOne(server, '/process')).request;
    const answer = await server.post(path, { key, what: 'with a used key and other text' });
    answer.expectProblem('etl_idempotency_key_reused').expectHeader('Stored-Record-Count', '1');
  }),

  recommended(
    'receipt.job',
    'a job names its rejected records once it has succeeded, and only then',
    async (server) => {
      const id = jobIdIn(await skipOne(server, '/jobs'));
      const answer = (await server.get(`/jobs/${id}?receipt=true`, { what: 'with receipt=true' })).expectStatus(200);
      if (answer.json.jobStatus === 'SUCCEEDED') expectRejected(answer, [0]);
      else answer.expect(answer.json.rejected === undefined, 'no "rejected" before the job has succeeded', answer.text);
    },
  ),
];
