import { randomBytes } from 'node:crypto';

const MARK_LENGTH = 12;
const MARKS_AT_ONCE = 128;

/** Random hex digits that no mark has used yet. It is quicker to make them for many marks at once. */
let unused = '';

/**
 * A random text that a request stores with its key. If the ledger then shows this mark, the commit was the request's
 * own, even if it only learns so on a second attempt. Any other mark means a replay.
 */
export function newMark(): string {
  unused ||= randomBytes((MARKS_AT_ONCE * MARK_LENGTH) / 2).toString('hex');
  const mark = unused.slice(0, MARK_LENGTH);
  unused = unused.slice(MARK_LENGTH);
  return mark;
}
