import { hashOwner } from '../../idempotency/digest.js';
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
  readonly status?: JobStatus | undefined;
  /** Also finds the jobs from which the principal has been erased. */
  readonly principal?: string | undefined;
  /** Default 50, at most 1,000. */
  readonly limit?: number | undefined;
  /** The `nextCursor` of the page before. */
  readonly cursor?: string | undefined;
}

export interface JobPage {
  readonly jobs: JobDetails[];
  readonly nextCursor: string | undefined;
}

/** The jobs of all principals, for the owner of an API. Never pass them on to a caller. */
export interface JobLookup {
  /** A job that has SUCCEEDED comes with the target's receipt and the records that were skipped. */
  getJob(
    jobId: string,
  ): Promise<(JobDetails & { readonly result?: JsonObject; readonly rejected?: readonly Rejection[] }) | undefined>;
  /** Newest first. */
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
        // A job that was pruned meanwhile must not pass as one that rejected nothing.
        if (text === undefined && !(await jobs.findJob(ref, deadline))) return undefined;
        const { receipt, rejected } = parseResult(text);
        return { ...detailsOf(job), result: parseValue(receipt) as JsonObject | undefined, rejected };
      });
    },

    async listJobs(filter = {}) {
      const jobs = jobStoreOf(settings, 'listJobs');
      checkOptions('listJobs', filter, filterRules);
      const { status, principal, limit = DEFAULT_PAGE_SIZE, cursor } = filter;
      const scope = principal === undefined ? { api } : { owner: hashOwner(api, principal) };
      const before = cursor === undefined ? undefined : parseCursor(cursor, status);
      const query = { ...scope, status, before, limit: limit + 1 };
      const found = await asHost(settings, (deadline) => jobs.listJobs(query, deadline));
      const nextCursor = found.length > limit ? formatCursor(found[limit - 1] as Job, status) : undefined;
      return { jobs: found.slice(0, limit).map(detailsOf), nextCursor };
    },
  };
}
