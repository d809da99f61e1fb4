// Prisma and postgres.js hide their connection, so the guard cannot tell which errors came from the database. The store
// asks the database instead, with a statement that succeeds only if nothing in the transaction has failed.
//
// On Prisma the guard cannot even see every query. There the store's function `guard_work` opens a cursor before the target
// runs. While that cursor is open, PostgreSQL refuses a COMMIT, and a statement on it succeeds only in the same transaction.
import { UsageError } from '../../internal/usage-error.js';
import { classify, isEcho, lostConnection } from '../../postgres/driver/classify.js';
import type { Statement } from '../../postgres/driver/driver.js';
import { type Guard, hiddenFailure, type Outcome, spoiledBy } from '../../postgres/driver/guard.js';
import { sqlStateOf } from '../../store/error-facts.js';
import type { OrmTransaction } from './transaction.js';

/** What the guard cannot see on an ORM: how some of a target's queries end, or even that they are sent. */
export type Hidden = 'errors' | 'queries';

export const ANY_STATEMENT: Statement = { text: 'SELECT' };
const CLOSE_CURSOR: Statement = { text: 'CLOSE etl_guard', isHot: true };
/** This leaves the cursor open, for a transaction that must not commit. */
const TOUCH_CURSOR: Statement = { text: 'MOVE 0 IN etl_guard' };

const NO_SUCH_CURSOR = '34000';

/**
 * Whether the database must be asked after a target has ended. Without a key it is asked even if all seems well, so that a
 * connection which has died meanwhile does not leave the COMMIT in doubt.
 */
export function needsCheck(hidden: Hidden, guard: Guard, outcome: Outcome, hasKey: boolean): boolean {
  return hidden === 'queries' || !hasKey || 'error' in outcome || guard.hasEverFailed || guard.hasAdmitted;
}

/** Asks the database whether the transaction is still whole, and corrects the guard's `failure` by the answer. */
export async function checkTransaction(
  hidden: Hidden,
  { guard, send }: OrmTransaction<unknown>,
  outcome: Outcome,
): Promise<void> {
  const hasThrown = 'error' in outcome;
  // An error that is already explained needs no question. Any other may have come of a failed query or a lost connection.
  if (hasThrown && classify(outcome.error) && !isEcho(outcome.error)) return;
  const seen = guard.failure?.error;
  try {
    const onCursor = hasThrown ? TOUCH_CURSOR : CLOSE_CURSOR;
    await send([hidden === 'queries' ? onCursor : ANY_STATEMENT]);
    guard.failure = undefined;
  } catch (error) {
    guard.failure = { error: explain(error, seen) };
  }
}

function explain(error: unknown, seen: unknown): Error {
  if (isEcho(error)) return classify(seen) ?? hiddenFailure();
  if (sqlStateOf(error) !== NO_SUCH_CURSOR) return classify(error) ?? lostConnection(error);
  return classify(seen) ?? spoiledBy(new UsageError('The target ended the transaction of tx by itself'));
}
