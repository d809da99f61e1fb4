import { UsageError } from '../../internal/usage-error.js';
import { isReceipt } from '../../store/receipt.js';
import { queryCountOf } from '../../store/tx-lookup.js';

const UNUSED_TX =
  'The target was given records and returned without using tx, so the batch was not committed. What it wrote in ' +
  'another way does not commit with the idempotency key, and a retry would store it twice. Write through tx and ' +
  'await every query; for an ORM, use its store (docs/orms.md). A target that rightly writes nothing must return ' +
  'a receipt, such as receipt({}).';

/**
 * Makes one call of a target that was given records, and fails if it neither sent a query on `tx` nor returned a
 * receipt. The count starts at the call, so what `around` sends before or after it is left out.
 */
export async function requireTxUse(tx: unknown, callTarget: () => unknown): Promise<unknown> {
  const countBefore = queryCountOf(tx);
  const value = await callTarget();
  if (countBefore !== undefined && queryCountOf(tx) === countBefore && !isReceipt(value))
    throw new UsageError(UNUSED_TX);
  return value;
}
