import { hash } from 'node:crypto';
import { hashPrincipal } from '../idempotency/digest.js';
import { requirePrincipal } from '../ingest/principal.js';
import { jobStoreOf } from '../ingest/settings.js';
import { parseResult } from '../ingest/stored/result.js';
import { useStore } from '../ingest/use-store.js';
import type { Deadline } from '../internal/deadline.js';
import { formatCursor, parseCursor } from '../jobs/admin/job-cursor.js';
import { DEFAULT_PAGE_SIZE, failureOf, viewOf } from '../jobs/admin/job-view.js';
import type { JobRouteProblemCode } from '../problems/catalog.js';
import { EtlProblem } from '../problems/problem.js';
import { isActive, isJobId, type JobStatus, jobStatuses } from '../store/job-status.js';
import type { Job, JobRef, JobStore } from '../store/job-store.js';
import { type Exchange, identify } from './exchange.js';
import { type EtlResponse, jsonResponse, pathReference } from './messages.js';
import { receiptQuery, withResult } from './receipts.js';

/** Gives access to the jobs of the request's principal, within the limits on load. */
interface OwnJobs {
  readonly principalHash: string;
  use<T>(operation: (jobs: JobStore, deadline: Deadline) => Promise<T>): Promise<T>;
}

/** `GET /jobs/{id}` */
export async function getJob(exchange: Exchange): Promise<EtlResponse> {
  const { call, request } = exchange;
  const own = await ownJobs(exchange);
  const ref = refOf(own, exchange);
  const job = await findJob(own, ref);
  const { extendedProblems } = call.engine.settings;
  const { wantsReceipt } = receiptQuery(exchange);
  const showsResult = wantsReceipt && job.status === 'SUCCEEDED';
  const failure = wantsReceipt && job.status === 'FAILED' ? failureOf(job) : undefined;
  const [errors, missing] = [extendedProblems ? failure?.errors : undefined, failure?.missing];
  const headers = statusHeaders(job, showsResult || errors !== undefined || missing !== undefined);
  if (isKnown(request.header('if-none-match'), headers.etag)) return { status: 304, headers, body: '' };

  const response = jsonResponse(200, { ...viewOf(job), errors, missing }, headers);
  if (!showsResult) return response;
  const result = await own.use(async (jobs, deadline) => {
    const text = await jobs.findResult(ref, deadline);
    // No result means that nothing was rejected, unless the job has been pruned since it was found above.
    if (text === undefined && !(await jobs.findJob(ref, deadline))) throw new EtlProblem('etl_job_not_found');
    return text;
  });
  return withResult(response, parseResult(result), extendedProblems);
}

/** `POST /jobs/{id}/cancellation` */
export async function cancelJob(exchange: Exchange): Promise<EtlResponse> {
  const own = await ownJobs(exchange);
  const ref = refOf(own, exchange);
  const expected = exchange.request.header('if-match') ?? '*';
  const unwanted = exchange.request.header('if-none-match');
  const seen = expected.trim() === '*' && unwanted === undefined ? undefined : await findJob(own, ref);
  // RFC 9110 §13.2.1: conditions are ignored where the answer would be a problem anyway, or the change is already made.
  if (seen && isActive(seen.status) && (!listsTag(expected, tagOf(seen)) || isKnown(unwanted, tagOf(seen)))) {
    throw new EtlProblem('etl_job_precondition_failed');
  }

  const result = await own.use((jobs, deadline) => jobs.cancelJob({ ...ref, updatedAt: seen?.updatedAt }, deadline));
  if (!result) throw new EtlProblem('etl_job_not_found');
  const { job, changed } = result;
  if (job.status === 'SUCCEEDED') throw new EtlProblem('etl_job_already_succeeded');
  if (job.status === 'FAILED') throw new EtlProblem('etl_job_already_failed');
  if (job.status !== 'CANCELLED') throw new EtlProblem('etl_job_precondition_failed');
  return jsonResponse(200, viewOf(job), { ...statusHeaders(job), 'idempotency-replayed': String(!changed) });
}

/** `GET /jobs` */
export async function listJobs(exchange: Exchange): Promise<EtlResponse> {
  const own = await ownJobs(exchange);
  const query = new URLSearchParams(exchange.request.query);
  const parameter = (name: string, code: JobRouteProblemCode, fits: (value: string) => boolean): string | undefined => {
    const values = query.getAll(name);
    if (values.length > 1 || !values.every(fits)) throw new EtlProblem(code);
    return values[0];
  };
  const limit = Number(parameter('limit', 'etl_invalid_job_page_limit', isPageSize) ?? DEFAULT_PAGE_SIZE);
  const status = parameter('status', 'etl_invalid_job_page_filter', isStatus) as JobStatus | undefined;
  const cursor = parameter('cursor', 'etl_invalid_job_page_cursor', Boolean);
  const before = cursor === undefined ? undefined : parseCursor(cursor, status);

  const page = { owner: own.principalHash, status, before, limit: limit + 1 };
  const found = await own.use((jobs, deadline) => jobs.listJobs(page, deadline));
  const jobs = found.slice(0, limit).map(viewOf);
  if (found.length <= limit) return jsonResponse(200, { jobs });

  const nextCursor = formatCursor(found[limit - 1] as Job, status);
  const next = new URLSearchParams({ limit: String(limit), ...(status && { status }), cursor: nextCursor });
  return jsonResponse(
    200,
    { jobs, nextCursor },
    { link: `<${pathReference(exchange.request.path)}?${next}>; rel="next"` },
  );
}

const isPageSize = (value: string): boolean => /^([1-9]\d?|100)$/.test(value);
const isStatus = (value: string): boolean => jobStatuses.includes(value as JobStatus);

async function ownJobs(exchange: Exchange): Promise<OwnJobs> {
  const { call } = exchange;
  const { requests, settings } = call.engine;
  const principal = requirePrincipal(await identify(exchange));
  return {
    principalHash: hashPrincipal(settings.name, principal),
    async use(operation) {
      requests.checkLoad(principal);
      const slot = await requests.take(principal, call.deadline);
      const jobs = jobStoreOf(settings, 'handle');
      return useStore(settings, principal, call.deadline, () => operation(jobs, call.deadline)).finally(slot.release);
    },
  };
}

function refOf({ principalHash }: OwnJobs, { parameter }: Exchange): JobRef {
  if (!isJobId(parameter)) throw new EtlProblem('etl_job_not_found');
  return { owner: principalHash, id: parameter.toLowerCase() };
}

async function findJob(own: OwnJobs, ref: JobRef): Promise<Job> {
  const job = await own.use((jobs, deadline) => jobs.findJob(ref, deadline));
  if (!job) throw new EtlProblem('etl_job_not_found');
  return job;
}

function tagOf(job: Job, showsReceipt = false): string {
  return `"${hash('sha256', JSON.stringify(viewOf(job))).slice(0, 32)}${showsReceipt ? '-receipt' : ''}"`;
}

function listsTag(header: string, tag: string): boolean {
  return header.trim() === '*' || header.split(/[\s,]+/).includes(tag);
}

/** RFC 9110 §13.1.2: `If-None-Match` takes the weak comparison. */
function isKnown(header: string | undefined, tag: string): boolean {
  return header !== undefined && listsTag(header.replaceAll('W/', ''), tag);
}

function statusHeaders(job: Job, showsReceipt = false): { etag: string } {
  return { etag: tagOf(job, showsReceipt), ...(isActive(job.status) && { 'retry-after': '1' }) };
}
