// Prisma and postgres.js hide their connection, so the guard cannot see every query of a target, nor tell which errors
// came from the database. There the store's function `guard_work` opens a cursor before the target runs. While that cursor
// is open, PostgreSQL refuses a COMMIT. A statement on the cursor succeeds only in the very transaction that opened it, and
// only if nothing in that transaction has failed.
import { UsageError } from '../../internal/usage-error.js';
import { classify, isEcho, lostConnection } from '../../postgres/driver/classify.js';
import type { Statement } from '../../postgres/driver/driver.js';
import { hiddenFailure, type Outcome, spoiledBy } from '../../postgres/driver/guard.js';
import { sqlStateOf } from '../../store/error-facts.js';
import type { OrmTransaction } from './transaction.js';

const CLOSE_CURSOR: Statement = { text: 'CLOSE etl_guard', isHot: true };
/** This leaves the cursor open, for a transaction that must not commit. */
const TOUCH_CURSOR: Statement = { text: 'MOVE 0 IN etl_guard' };

const NO_SUCH_CURSOR = '34000';

/** Asks the database whether the transaction is still whole, and corrects the guard's `failure` by the answer. */
export async function checkGuardCursor({ guard, send }: OrmTransaction<unknown>, outcome: Outcome): Promise<void> {
  const hasThrown = 'error' in outcome;
  // An error that is already explained needs no question. Any other may have come of a failed query or a lost connection.
  if (hasThrown && classify(outcome.error) && !isEcho(outcome.error)) return;
  const seen = guard.failure?.error;
  try {
    await send([hasThrown ? TOUCH_CURSOR : CLOSE_CURSOR]);
    guard.failure = undefined;
  } catch (error) {
    guard.failure = { error: explain(error, seen) };
  }
}

/** Closes the cursor after a target that has shown no sign of trouble, and throws if the transaction is not whole after all. */
export async function closeGuardCursor({ send }: OrmTransaction<unknown>): Promise<void> {
  await send([CLOSE_CURSOR]).catch((error) => Promise.reject(explain(error, undefined)));
}

function explain(error: unknown, seen: unknown): Error {
  if (isEcho(error)) return classify(seen) ?? hiddenFailure();
  if (sqlStateOf(error) !== NO_SUCH_CURSOR) return classify(error) ?? lostConnection(error);
  return classify(seen) ?? spoiledBy(new UsageError('The target ended the transaction of tx by itself'));
}
