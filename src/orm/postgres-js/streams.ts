// The COPY streams and cursors of postgres.js. One that is unfinished keeps its connection busy, so it would block the
// ROLLBACK and keep the transaction's locks for good. So when the call of a target ends, each unfinished one is stopped. The
// batch then fails, as it does for any query that is still running.
import type { Readable, Writable } from 'node:stream';
import { type Guard, STILL_IN_USE } from '../../postgres/driver/guard.js';

type OnRows = (...args: unknown[]) => unknown;

const ignore = (): void => {};

export function guardCopyIn(stream: Writable, guard: Guard): void {
  guard.hasAdmitted = true;
  guard.afterCall(() => {
    // A COPY may also fail after `end`, when the target is no longer there to listen.
    stream.on('error', ignore);
    if (!stream.writableEnded && !stream.destroyed) stream.destroy(guard.refuse(STILL_IN_USE));
  });
}

export function guardCopyOut(stream: Readable, guard: Guard): void {
  guard.hasAdmitted = true;
  // postgres.js pauses its socket when `push` gives false, also if the stream is destroyed, and resumes it in `_read`.
  const { push } = stream;
  const pushUnlessDestroyed: Readable['push'] = (chunk) => stream.destroyed || push.call(stream, chunk);
  stream.push = pushUnlessDestroyed;
  guard.afterCall(() => {
    // If all the rows have arrived, the connection is free, and the stream's reader may go on.
    if (hasAllArrived(stream)) return;
    if (!stream.destroyed) stream.on('error', ignore).destroy(guard.refuse(STILL_IN_USE));
    stream._read(0);
  });
}

/** Node has no public member for this. `readableEnded` is true only once all has been read. */
const hasAllArrived = (stream: Readable): boolean =>
  (stream as { _readableState?: { ended: boolean } })._readableState?.ended === true;

/** Guards a cursor that the target reads in a loop. */
export async function* guardSteps(rows: AsyncIterable<unknown>, sql: string, guard: Guard): AsyncGenerator<unknown> {
  // The query may fail between two steps, and nobody learns of that if the loop is then left.
  guard.admit(sql);
  const iterator = rows[Symbol.asyncIterator]();
  let isFinished = false;
  const stop = (): void => {
    if (isFinished) return;
    guard.refuse(STILL_IN_USE);
    iterator.return?.();
  };
  guard.afterCall(stop);
  try {
    for (;;) {
      const { done, value } = await guard.pass(sql, () => iterator.next());
      if (done) return;
      // Version 3 cannot close a cursor while a step is under way.
      if (!guard.isOpen) stop();
      yield value;
    }
  } finally {
    isFinished = true;
    await iterator.return?.();
  }
}

/** Guards the callback of a cursor. postgres.js waits for the callback, and closes the cursor if that fails. */
export function guardOnRows(onRows: OnRows, guard: Guard): OnRows {
  const callEnded = new Promise((_, reject) => guard.afterCall(() => reject(new Error(STILL_IN_USE))));
  callEnded.catch(ignore);
  return (...args) => Promise.race([callEnded, onRows(...args)]);
}
