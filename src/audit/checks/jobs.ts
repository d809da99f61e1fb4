import { randomUUID } from 'node:crypto';
import { isJobId, type JobStatus, jobStatuses } from '../../store/job-status.js';
import type { Answer } from '../answer.js';
import type { AuditedServer } from '../audited-server.js';
import { CheckSkipped } from '../check.js';
import { type RunnableCheck, recommended, required } from './define.js';
import { expectOneWinner, expectReuseRefused } from './keys.js';

const UTC_TIME = /^\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d(\.\d+)?(Z|\+00:00)$/;

/** Submits an empty job. The path to its status is made from the id, never taken from the server. */
export async function submit(server: AuditedServer): Promise<{ answer: Answer; id: string; path: string }> {
  const answer = (await server.post('/jobs', { what: 'with []' })).expectStatus(202);
  const id = jobIdIn(answer);
  return { answer, id, path: `/jobs/${id}` };
}

export function jobIdIn(answer: Answer): string {
  const id = answer.json.jobRecordId;
  answer.expect(typeof id === 'string' && isJobId(id), 'a UUID as jobRecordId', id);
  return id as string;
}

function expectJobStatus(answer: Answer): void {
  const { jobStatus } = answer.json;
  answer.expect(jobStatuses.includes(jobStatus as JobStatus), `a jobStatus of ${jobStatuses.join(', ')}`, jobStatus);
}

export const jobChecks: readonly RunnableCheck[] = [
  required(
    'job.submit',
    'a job gets 202 with its id, its status and a statusUrl that is its Location',
    async (server) => {
      const { answer } = await submit(server);
      expectJobStatus(answer.expectKeyed(false).expectMediaType('application/json'));
      const location = answer.header('location');
      answer.expect(location, 'a Location', location);
      answer.expect(answer.json.statusUrl === location, 'a statusUrl that equals Location', answer.json.statusUrl);
    },
  ),

  required('job.location', 'Location names the status of the job', async (server) => {
    const { answer, path } = await submit(server);
    const location = answer.header('location') ?? '';
    const expected = new URL(server.baseUrl + path);
    const named = URL.canParse(location, `${server.baseUrl}/jobs`)
      ? new URL(location, `${server.baseUrl}/jobs`)
      : undefined;
    if (named && named.origin !== expected.origin) {
      throw new CheckSkipped('Location is on another origin, where the audit sends nothing');
    }
    answer.expect(named?.pathname === expected.pathname, 'a Location of /jobs/{id} under the base URL', location);
  }),

  required('job.status', 'the owner gets the status of the job', async (server) => {
    const { id, path } = await submit(server);
    const answer = (await server.get(path)).expectStatus(200).expectMediaType('application/json');
    const { jobRecordId, jobStatus, attemptCount, failureCode } = answer.json;
    answer.expect(jobRecordId === id, 'the jobRecordId of the submission', jobRecordId);
    expectJobStatus(answer);
    answer.expect(Number.isInteger(attemptCount) && Number(attemptCount) >= 0, 'a whole attemptCount', attemptCount);
    for (const name of ['createdAt', 'updatedAt']) {
      const time = answer.json[name];
      answer.expect(typeof time === 'string' && UTC_TIME.test(time), `${name} in ISO 8601 and UTC`, time);
    }
    if (jobStatus === 'FAILED') answer.expect(typeof failureCode === 'string', 'a failureCode', failureCode);
  }),

  required('job.key-required', 'a job without a key gets 400', async (server) => {
    (await server.post('/jobs', { key: undefined, what: 'without a key' })).expectProblem(
      'etl_invalid_idempotency_key',
    );
  }),

  required('job.replay', 'the same key and text name the same job, marked as a replay', async (server) => {
    const { answer, id } = await submit(server);
    const again = (await server.post('/jobs', { key: answer.request.key, what: 'sent again' })).expectKeyed(true);
    again.expect(again.json.jobRecordId === id, 'the first jobRecordId', again.json.jobRecordId);
    again.expect(
      again.header('location') === answer.header('location'),
      'the first Location',
      again.header('location'),
    );
  }),

  required('job.key-reused', 'the same key with other text gets 422, and keeps its job', (server) =>
    expectReuseRefused(server, '/jobs', 'etl_job_submission_key_reused'),
  ),

  required('job.concurrent', 'of submissions that race with one key, one makes a job', (server) =>
    expectOneWinner(server, '/jobs', 'etl_job_submission_in_progress'),
  ),

  required('job.not-found', 'an unknown id and a malformed one both get 404', async (server) => {
    (await server.get(`/jobs/${randomUUID()}`, { what: 'with an unknown id' })).expectProblem('etl_job_not_found');
    (await server.get('/jobs/not-an-id?a=1', { what: 'with a malformed id' })).expectProblem('etl_job_not_found');
  }),

  recommended('job.etag', 'a status has a strong ETag, and If-None-Match gives 304', async (server) => {
    const { path } = await submit(server);
    let answer = await server.get(path);
    // A worker may move the job on between two requests, and the tag with it.
    for (const _ of jobStatuses) {
      const tag = answer.expectStatus(200).header('etag') ?? '';
      answer.expect(tag.startsWith('"'), 'a strong ETag', answer.header('etag'));
      answer = await server.get(path, { headers: { 'if-none-match': tag }, what: 'with If-None-Match' });
      if (answer.status !== 200 || answer.header('etag') === tag) break;
    }
    answer.expectStatus(304);
  }),

  recommended('job.retry-after', 'a status has Retry-After while the job is active, and only then', async (server) => {
    const answer = (await server.get((await submit(server)).path)).expectStatus(200);
    const delay = answer.header('retry-after');
    if (answer.json.jobStatus === 'PENDING' || answer.json.jobStatus === 'RUNNING') {
      answer.expect(/^\d+$/.test(delay ?? ''), 'Retry-After in whole seconds', delay);
    } else {
      answer.expectHeader('Retry-After', undefined);
    }
  }),
];
