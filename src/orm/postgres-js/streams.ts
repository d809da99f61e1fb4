// The streams that postgres.js gives for a COPY. Until such a stream has ended, its connection takes no other statement. So
// one that a target leaves unfinished would block the ROLLBACK, and keep the connection and the transaction's locks for good.
import { type Readable, Writable } from 'node:stream';
import { type Guard, STILL_IN_USE, USED_TOO_LATE } from '../../postgres/driver/guard.js';

const ignore = (): void => {};

/** Sees to it that the stream ends with the call of its target. */
export function guardStream(stream: Readable | Writable, guard: Guard): void {
  // A COPY may fail after its query has resolved.
  guard.hasAdmitted = true;
  guard.afterCall(() => (stream instanceof Writable ? stopWriting(stream, guard) : stopReading(stream)));
}

/** A target that has not called `end` has not sent all its rows, so the COPY must fail. */
function stopWriting(stream: Writable, guard: Guard): void {
  if (!stream.writableEnded && !stream.destroyed) stream.on('error', ignore).destroy(guard.refuse(STILL_IN_USE));
}

/** Throws away the rows that are still to come. It is not enough to destroy the stream, since version 3 then stops reading its socket. */
function stopReading(stream: Readable): void {
  if (stream.readableEnded) return;
  stream.push = () => true;
  stream._read(0);
  stream.on('error', ignore).destroy(new Error(USED_TOO_LATE));
}
