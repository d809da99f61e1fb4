import { UsageError } from '../../internal/usage-error.js';
import { isReceipt } from '../../store/receipt.js';
import { queryCountOf } from '../../store/tx-lookup.js';

const UNUSED_TX =
  'The target was given records and returned without using tx, so the batch was not committed. What it wrote in ' +
  'another way does not commit with the idempotency key, and a retry would store it twice. Write through tx and ' +
  'await every query; for an ORM, use its store (docs/orms.md). A target that rightly writes nothing must return ' +
  'a receipt, such as receipt({}).';

/**
 * Call this just before a target that is given records. It gives a check, which takes what the target has returned, and throws
 * if the target neither sent a query on `tx` nor returned a receipt. What `around` sends before or after is left out.
 */
export function requireTxUse(tx: unknown): (returned: unknown) => void {
  const countBefore = queryCountOf(tx);
  return (returned) => {
    if (countBefore !== undefined && queryCountOf(tx) === countBefore && !isReceipt(returned))
      throw new UsageError(UNUSED_TX);
  };
}
