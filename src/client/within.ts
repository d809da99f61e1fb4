import { Deadline } from '../internal/deadline.js';

/** Runs `work` under a deadline that the caller's signal can end sooner. */
export function within<T>(
  ms: number,
  signal: AbortSignal | undefined,
  work: (deadline: Deadline) => Promise<T>,
): Promise<T> {
  return Deadline.within(ms, (deadline) => {
    const abort = (): void => deadline.abort(new Error('The call was aborted', { cause: signal?.reason }));
    if (signal?.aborted) abort();
    signal?.addEventListener('abort', abort);
    return work(deadline).finally(() => signal?.removeEventListener('abort', abort));
  });
}
