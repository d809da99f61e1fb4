import { randomUUID } from 'node:crypto';
import { isJobId, type JobStatus, jobStatuses } from '../store/job-status.js';
import type { Answer } from './answer.js';
import { NotJudged } from './check.js';
import { expectOneWinner, expectReuseRefused } from './key-checks.js';
import type { Probe } from './probe.js';
import { type RunnableCheck, recommended, required } from './runnable-check.js';

const UTC_TIME = /^\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d(\.\d+)?(Z|\+00:00)$/;

/** Submits an empty job. The path to its status is made from the id, never taken from the server. */
export async function submit(probe: Probe): Promise<{ answer: Answer; id: string; path: string }> {
  const answer = (await probe.post('/jobs', { what: 'with []' })).expectStatus(202);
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
    async (probe) => {
      const { answer } = await submit(probe);
      expectJobStatus(answer.expectKeyed(false).expectMediaType('application/json'));
      const location = answer.header('location');
      answer.expect(location, 'a Location', location);
      answer.expect(answer.json.statusUrl === location, 'a statusUrl that equals Location', answer.json.statusUrl);
    },
  ),

  required('job.location', 'Location names the status of the job', async (probe) => {
    const { answer, path } = await submit(probe);
    const location = answer.header('location') ?? '';
    const expected = new URL(probe.baseUrl + path);
    const named = URL.canParse(location, `${probe.baseUrl}/jobs`)
      ? new URL(location, `${probe.baseUrl}/jobs`)
      : undefined;
    if (named && named.origin !== expected.origin) {
      throw new NotJudged('Location is on another origin, where the audit sends nothing');
    }
    answer.expect(named?.pathname === expected.pathname, 'a Location of /jobs/{id} under the base URL', location);
  }),

  required('job.status', 'the owner gets the status of the job', async (probe) => {
    const { id, path } = await submit(probe);
    const answer = (await probe.get(path)).expectStatus(200).expectMediaType('application/json');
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

  required('job.key-required', 'a job without a key gets 400', async (probe) => {
    (await probe.post('/jobs', { key: undefined, what: 'without a key' })).expectProblem('etl_invalid_idempotency_key');
  }),

  required('job.replay', 'the same key and text name the same job, marked as a replay', async (probe) => {
    const { answer, id } = await submit(probe);
    const again = (await probe.post('/jobs', { key: answer.question.key, what: 'sent again' })).expectKeyed(true);
    again.expect(again.json.jobRecordId === id, 'the first jobRecordId', again.json.jobRecordId);
    again.expect(
      again.header('location') === answer.header('location'),
      'the first Location',
      again.header('location'),
    );
  }),

  required('job.key-reused', 'the same key with other text gets 422, and keeps its job', (probe) =>
    expectReuseRefused(probe, '/jobs', 'etl_job_submission_key_reused'),
  ),

  required('job.concurrent', 'of submissions that race with one key, one makes a job', (probe) =>
    expectOneWinner(probe, '/jobs', 'etl_job_submission_in_progress'),
  ),

  required('job.not-found', 'an unknown id and a malformed one both get 404', async (probe) => {
    (await probe.get(`/jobs/${randomUUID()}`, { what: 'with an unknown id' })).expectProblem('etl_job_not_found');
    (await probe.get('/jobs/not-an-id?a=1', { what: 'with a malformed id' })).expectProblem('etl_job_not_found');
  }),

  recommended('job.etag', 'a status has a strong ETag, and If-None-Match gives 304', async (probe) => {
    const { path } = await submit(probe);
    let answer = await probe.get(path);
    // A worker may move the job on between two requests, and the tag with it.
    for (const _ of jobStatuses) {
      const tag = answer.expectStatus(200).header('etag') ?? '';
      answer.expect(tag.startsWith('"'), 'a strong ETag', answer.header('etag'));
      answer = await probe.get(path, { headers: { 'if-none-match': tag }, what: 'with If-None-Match' });
      if (answer.status !== 200 || answer.header('etag') === tag) break;
    }
    answer.expectStatus(304);
  }),

  recommended('job.retry-after', 'a status has Retry-After while the job is active, and only then', async (probe) => {
    const answer = (await probe.get((await submit(probe)).path)).expectStatus(200);
    const delay = answer.header('retry-after');
    if (answer.json.jobStatus === 'PENDING' || answer.json.jobStatus === 'RUNNING') {
      answer.expect(/^\d+$/.test(delay ?? ''), 'Retry-After in whole seconds', delay);
    } else {
      answer.expectHeader('Retry-After', undefined);
    }
  }),
];
