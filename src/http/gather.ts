// A busy server sends its answers together, and may start its new batches together too. The statements of the running
// batches then reach the database first, and the same code runs several times in a row, which is quicker. An idle event loop
// takes only microseconds for the wait.
import { setImmediate } from 'node:timers';

/** A gathering stays open for this many turns of the event loop. With more, the benchmark gains nothing. */
const MAX_TURNS = 4;
/** Where turns are slow, a gathering closes with the first one that ends after this time. */
const MAX_OPEN_MS = 5;

/** The function is taken now, since the fake timers of a host's tests may replace it later. */
const onNextTurn = setImmediate;

let closing: Promise<void> | undefined;

/** Joins the open gathering, or opens one. It resolves when the gathering closes. */
export function gather(): Promise<void> {
  closing ??= new Promise((close) => onNextTurn(closeWhenDue, close, MAX_TURNS - 1, performance.now() + MAX_OPEN_MS));
  return closing;
}

function closeWhenDue(close: () => void, turnsLeft: number, closesAt: number): void {
  if (turnsLeft > 0 && performance.now() < closesAt)
    return void onNextTurn(closeWhenDue, close, turnsLeft - 1, closesAt);
  closing = undefined;
  close();
}
