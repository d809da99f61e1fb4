import { txUses } from '../store/tx-use.js';

/** Targets that have used their `tx`, or whose developer has been told. */
const judged = new WeakSet<object>();

const NOTICE =
  'etl-contract: a target took records and returned without using tx. What it wrote in another way does not commit ' +
  'with the idempotency key, and may be stored twice. Write through tx; for an ORM, use its store (docs/orms.md).';

/** Makes one call of a target that got records. A target that writes past `tx` works well until the first retry. */
export async function noticeUnusedTx(target: object, tx: unknown, call: () => unknown): Promise<unknown> {
  const use = judged.has(target) ? undefined : txUses.get(tx as object);
  if (!use) return call();
  const countBefore = use.queryCount;
  const value = await call();
  if (use.queryCount === countBefore && !judged.has(target)) console.error(NOTICE);
  judged.add(target);
  return value;
}
