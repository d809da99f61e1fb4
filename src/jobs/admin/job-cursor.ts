// A cursor for the list of jobs holds the time and the id of the last job on a page.

import { hash } from 'node:crypto';
import { EtlProblem } from '../../problems/problem.js';
import { isJobId, type JobStatus } from '../../store/job-status.js';
import type { Job } from '../../store/job-store.js';

type Position = Pick<Job, 'createdAt' | 'id'>;

/** The checksum only catches a damaged cursor or a changed filter. It needs no secret, since a cursor grants no access. */
export function formatCursor({ createdAt, id }: Position, status: JobStatus | undefined): string {
  const checksum = hash('sha256', `${createdAt} ${id} ${status}`).slice(0, 8);
  return Buffer.from(`${createdAt} ${id} ${checksum}`).toString('base64url');
}

export function parseCursor(cursor: string, status: JobStatus | undefined): Position {
  const [time = '', id = ''] = Buffer.from(cursor, 'base64url').toString().split(' ');
  const position = { createdAt: Number(time), id };
  const isTime = /^\d+$/.test(time) && Number.isSafeInteger(position.createdAt);
  if (isTime && isJobId(id) && formatCursor(position, status) === cursor) return position;
  throw new EtlProblem('etl_invalid_job_page_cursor');
}
