// A busy server sends its answers together. The statements of the running batches then reach the database first, and the code
// that writes answers runs several times in a row, which is quicker. An idle event loop takes only microseconds for the wait.
import { setImmediate } from 'node:timers/promises';

/** A gathering stays open for this many turns of the event loop. With more, the benchmark gains nothing. */
const MAX_TURNS = 3;
/** Where turns are slow, a gathering closes with the first one that ends after this time. */
const MAX_OPEN_MS = 5;

/** The function is taken now, since the fake timers of a host's tests may replace it later. */
const nextTurn = setImmediate;

let closing: Promise<void> | undefined;

/** Adds an answer to the open gathering, or opens one. It resolves when the answers are to be sent. */
export function gatherAnswer(): Promise<void> {
  closing ??= closeGathering();
  return closing;
}

async function closeGathering(): Promise<void> {
  const closesAt = performance.now() + MAX_OPEN_MS;
  for (let turn = 0; turn < MAX_TURNS && performance.now() < closesAt; turn++) await nextTurn();
  closing = undefined;
}
