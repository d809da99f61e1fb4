import { hashPrincipal } from '../../idempotency/digest.js';
import { jobStoreOf, type Settings } from '../../ingest/settings.js';
import { parseResult, parseValue } from '../../ingest/stored/result.js';
import { asHost } from '../../ingest/use-store.js';
import { anInteger, aText, checkOptions, oneOf } from '../../internal/options.js';
import type { JsonObject } from '../../json/exact-number.js';
import type { Rejection } from '../../records/types.js';
import { type JobStatus, jobStatuses } from '../../store/job-status.js';
import type { Job } from '../../store/job-store.js';
import { formatCursor, parseCursor } from './job-cursor.js';
import { DEFAULT_PAGE_SIZE, detailsOf, type JobDetails } from './job-view.js';
import { checkJobId } from './maintenance.js';

export interface JobFilter {
  /** Lists only the jobs with this status. */
  readonly status?: JobStatus | undefined;
  /** Lists only this principal's jobs, including the finished ones from which the principal has been erased. */
  readonly principal?: string | undefined;
  /** A page has at most this many jobs. The default is 50, and the maximum is 1,000. */
  readonly limit?: number | undefined;
  /** To get the next page, pass the `nextCursor` of the page before. */
  readonly cursor?: string | undefined;
}

export interface JobPage {
  readonly jobs: JobDetails[];
  /** It is `undefined` on the last page. */
  readonly nextCursor: string | undefined;
}

/** These methods see the jobs of all principals. They are for you and your staff, so never pass a result on to a client. */
export interface JobLookup {
  /** Returns the job, if there is one. One that has SUCCEEDED has the target's receipt and the records that were skipped. */
  getJob(
    jobId: string,
  ): Promise<(JobDetails & { readonly result?: JsonObject; readonly rejected?: readonly Rejection[] }) | undefined>;
  /** Returns a page of jobs, newest first. */
  listJobs(filter?: JobFilter): Promise<JobPage>;
}

const filterRules = { status: oneOf(...jobStatuses), principal: aText, limit: anInteger(1, 1000), cursor: aText };

export function createJobLookup(settings: Settings): JobLookup {
  const { name: api } = settings;
  return {
    async getJob(jobId) {
      const jobs = jobStoreOf(settings, 'getJob');
      const ref = { api, id: checkJobId('getJob', jobId) };
      return asHost(settings, async (deadline) => {
        const job = await jobs.findJob(ref, deadline);
        if (job?.status !== 'SUCCEEDED') return job && detailsOf(job);
        const text = await jobs.findResult(ref, deadline);
        // If the job was pruned between the two reads, its missing result must not be taken to mean that nothing was rejected.
        if (text === undefined && !(await jobs.findJob(ref, deadline))) return undefined;
        const { receipt, rejected } = parseResult(text);
        return { ...detailsOf(job), result: parseValue(receipt) as JsonObject | undefined, rejected };
      });
    },

    async listJobs(filter = {}) {
      const jobs = jobStoreOf(settings, 'listJobs');
      checkOptions('listJobs', filter, filterRules);
      const { status, principal, limit = DEFAULT_PAGE_SIZE, cursor } = filter;
      const scope = principal === undefined ? { api } : { owner: hashPrincipal(api, principal) };
      const before = cursor === undefined ? undefined : parseCursor(cursor, status);
      const query = { ...scope, status, before, limit: limit + 1 };
      const found = await asHost(settings, (deadline) => jobs.listJobs(query, deadline));
      const nextCursor = found.length > limit ? formatCursor(found[limit - 1] as Job, status) : undefined;
      return { jobs: found.slice(0, limit).map(detailsOf), nextCursor };
    },
  };
}
