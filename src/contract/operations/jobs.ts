import { always, delaySeconds, parameter, sometimes, text, withCommonHeaders } from '../headers.js';
import { job, jobId, jobPage, jobStatus, pageSize } from '../schemas/job.js';
import { receiptParameter } from '../schemas/receipt.js';
import { type DescribeOperation, jsonResponse, replayFlag } from './operation.js';

const id = parameter('path', 'id', always('The `jobRecordId` that the submission gave.', jobId));
const ETag = always('A strong tag of the status.', { ...text, pattern: '^"[^"]+"$' });

const statusHeaders = {
  ETag,
  'Retry-After': sometimes('Whole seconds to wait before asking again, while the job is active.', delaySeconds),
};

export const getJob: DescribeOperation = (api, named) => ({
  summary: 'Read the status of a job',
  description: 'A malformed id, an unknown one and that of another principal all get the same 404.',
  access: 'principal',
  parameters: [
    id,
    receiptParameter(
      'Adds `rejected` and `result` once the job has SUCCEEDED, and under `extendedProblems` the `errors` of a FAILED one.',
    ),
    parameter('header', 'If-None-Match', sometimes('The ETag of a status that you have.', text)),
  ],
  responses: {
    200: jsonResponse('The status of the job.', job(api, named), statusHeaders),
    304: { description: 'The status has not changed.', headers: withCommonHeaders(statusHeaders) },
  },
  codes: ['etl_job_not_found'],
});

export const listJobs: DescribeOperation = (api, named) => ({
  summary: 'List jobs',
  description: 'Gives the jobs of the caller, newest first. Paging neither skips nor repeats one.',
  option: 'jobListing',
  access: 'principal',
  parameters: [
    parameter('query', 'limit', sometimes('The most jobs on a page.', pageSize)),
    parameter('query', 'status', sometimes('Only jobs with this status.', jobStatus(named))),
    parameter('query', 'cursor', sometimes('The `nextCursor` of a page with the same `status` filter.', text)),
  ],
  responses: {
    200: jsonResponse('A page of jobs.', jobPage(api, named), {
      Link: sometimes('The next page, if there is one.', { ...text, pattern: '^<[^>]+>; rel="next"$' }),
    }),
  },
  codes: ['etl_invalid_job_page_limit', 'etl_invalid_job_page_cursor', 'etl_invalid_job_page_filter'],
});

export const cancelJob: DescribeOperation = (api, named) => ({
  summary: 'Cancel a job',
  description: 'After a 200, none of the rows of the job ever commit. It needs no key, and is safe to repeat.',
  option: 'jobCancellation',
  access: 'principal',
  parameters: [
    id,
    parameter('header', 'If-Match', sometimes('Cancel only if the status still has this ETag.', text)),
    parameter('header', 'If-None-Match', sometimes('Cancel only if the status no longer has this ETag.', text)),
  ],
  responses: {
    200: jsonResponse('The job is CANCELLED.', job(api, named), {
      ETag,
      'Idempotency-Replayed': always('`true` if the job was cancelled before this request.', replayFlag),
    }),
  },
  codes: ['etl_job_not_found', 'etl_job_already_succeeded', 'etl_job_already_failed', 'etl_job_precondition_failed'],
});
