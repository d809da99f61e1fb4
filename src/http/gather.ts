// A busy server sends its answers together, and may start its new batches together too. The statements of the running
// batches then reach the database first, and the same code runs several times in a row, which is quicker. An idle event loop
// takes only microseconds for the wait.
import { setImmediate } from 'node:timers/promises';

/** A gathering stays open for this many turns of the event loop. With more, the benchmark gains nothing. */
const MAX_TURNS = 4;
/** Where turns are slow, a gathering closes with the first one that ends after this time. */
const MAX_OPEN_MS = 5;

/** The function is taken now, since the fake timers of a host's tests may replace it later. */
const nextTurn = setImmediate;

let closing: Promise<void> | undefined;

/** Joins the open gathering, or opens one. It resolves when the gathering closes. */
export function gather(): Promise<void> {
  closing ??= closeGathering();
  return closing;
}

async function closeGathering(): Promise<void> {
  const closesAt = performance.now() + MAX_OPEN_MS;
  for (let turn = 0; turn < MAX_TURNS && performance.now() < closesAt; turn++) await nextTurn();
  closing = undefined;
}
