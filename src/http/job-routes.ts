import { hash } from 'node:crypto';
import { hashOwner } from '../idempotency/digest.js';
import { withRetry } from '../ingest/retry.js';
import type { JobRouteProblemCode } from '../problems/catalog.js';
import { EtlProblem } from '../problems/problem.js';
import { isActive, isJobId, type JobStatus, type JobView, jobStatuses } from '../store/job-status.js';
import type { Job, JobRef, Store } from '../store/store.js';
import { type Exchange, identify, requirePrincipal } from './exchange.js';
import { formatCursor, parseCursor } from './job-cursor.js';
import { type EtlResponse, jsonResponse, pathReference } from './messages.js';

const DEFAULT_PAGE_SIZE = 50;

/** `GET /jobs/{id}` */
export async function getJob(exchange: Exchange): Promise<EtlResponse> {
  const job = await findJob(exchange, await ownedJob(exchange));
  const headers = statusHeaders(job);
  // RFC 9110 §13.1.2: this comparison is the weak one.
  const known = exchange.request.header('if-none-match')?.replaceAll('W/', '');
  if (known !== undefined && listsTag(known, job)) return { status: 304, headers, body: '' };
  return jsonResponse(200, viewOf(job), headers);
}

/** `POST /jobs/{id}/cancellation` */
export async function cancelJob(exchange: Exchange): Promise<EtlResponse> {
  const ref = await ownedJob(exchange);
  const expected = exchange.request.header('if-match')?.trim() ?? '*';
  const seen = expected === '*' ? undefined : await findJob(exchange, ref);
  if (seen && isActive(seen.status) && !listsTag(expected, seen)) throw new EtlProblem('etl_job_precondition_failed');

  const cancellation = { ...ref, updatedAt: seen?.updatedAt };
  const result = await useStore(exchange, (store) => store.cancelJob(cancellation, exchange.deadline));
  if (!result) throw new EtlProblem('etl_job_not_found');
  const { job, changed } = result;
  if (job.status === 'SUCCEEDED') throw new EtlProblem('etl_job_already_succeeded');
  if (job.status === 'FAILED') throw new EtlProblem('etl_job_already_failed');
  if (job.status !== 'CANCELLED') throw new EtlProblem('etl_job_precondition_failed');
  return jsonResponse(200, viewOf(job), { ...statusHeaders(job), 'idempotency-replayed': String(!changed) });
}

/** `GET /jobs` */
export async function listJobs(exchange: Exchange): Promise<EtlResponse> {
  const owner = await ownerOf(exchange);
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

  const page = { owner, status, before, limit: limit + 1 };
  const found = await useStore(exchange, (store) => store.listJobs(page, exchange.deadline));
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

async function ownerOf(exchange: Exchange): Promise<string> {
  return hashOwner(exchange.server.settings.name, requirePrincipal(await identify(exchange)));
}

async function ownedJob(exchange: Exchange): Promise<JobRef> {
  const owner = await ownerOf(exchange);
  if (!isJobId(exchange.parameter)) throw new EtlProblem('etl_job_not_found');
  return { owner, id: exchange.parameter.toLowerCase() };
}

async function findJob(exchange: Exchange, ref: JobRef): Promise<Job> {
  const job = await useStore(exchange, (store) => store.findJob(ref, exchange.deadline));
  if (!job) throw new EtlProblem('etl_job_not_found');
  return job;
}

async function useStore<T>({ server, deadline }: Exchange, operation: (store: Store) => Promise<T>): Promise<T> {
  const { admission, settings } = server;
  const slot = { bytes: 0 };
  admission.checkLoad();
  try {
    await admission.enter(slot, deadline);
    return await withRetry(settings.retry, deadline, () => operation(settings.store));
  } finally {
    admission.leave(slot);
  }
}

function viewOf({ id, status, attemptCount, createdAt, updatedAt, failureCode }: Job): JobView {
  const time = (microseconds: number): string => new Date(microseconds / 1000).toISOString();
  return {
    jobRecordId: id,
    jobStatus: status,
    attemptCount,
    createdAt: time(createdAt),
    updatedAt: time(updatedAt),
    ...(status === 'FAILED' && { failureCode }),
  };
}

function tagOf(job: Job): string {
  return `"${hash('sha256', JSON.stringify(viewOf(job))).slice(0, 32)}"`;
}

function listsTag(header: string, job: Job): boolean {
  return header.trim() === '*' || header.split(/[\s,]+/).includes(tagOf(job));
}

function statusHeaders(job: Job): Record<string, string> {
  return { etag: tagOf(job), ...(isActive(job.status) && { 'retry-after': '1' }) };
}
