// What `load` writes to standard error: its progress, and why it has stopped.
import type { LoadProgress } from '../../client/load/progress.js';
import { FileLoadError } from '../../loader/file-load.js';
import { printable } from '../terminal.js';

const BAR_WIDTH = 24;

export function progressBar(phase: string, done: number, total: number): string {
  const share = Math.min(done / total, 1);
  return `${phase} [${'#'.repeat(Math.floor(share * BAR_WIDTH)).padEnd(BAR_WIDTH, '-')}] ${Math.floor(share * 100)}%`;
}

export function progressLine({ total: done, uploaded, job }: LoadProgress, total: number): string {
  if (job) {
    const doing = job.jobStatus === 'PENDING' ? 'waiting for a worker' : 'committing';
    const seconds = Math.round((Date.now() - Date.parse(job.createdAt ?? '')) / 1000);
    return `${doing}: job ${printable(job.jobRecordId)}${seconds > 0 ? `, ${seconds} s` : ''}`;
  }
  const phase = uploaded === undefined ? 'loading' : 'uploading';
  return `${progressBar(phase, uploaded ?? done, total)} ${uploaded ?? done}/${total}`;
}

export function explain(error: Error): readonly string[] {
  if (!(error instanceof FileLoadError)) return [error.message];
  const { errorCode, correlationId, cause } = error.cause;
  if (errorCode === 'headers_failed') return [`after a 401, ${(cause as Error).message}`];
  return error.messages.map((line, at) =>
    correlationId && at === 0 ? `${line} (Correlation-Id: ${correlationId})` : line,
  );
}
