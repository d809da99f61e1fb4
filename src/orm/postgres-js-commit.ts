import type { Gate } from './gate.js';
import type { OpenTransaction } from './orm.js';

type Body<Tx> = (open: OpenTransaction<Tx>) => Promise<void>;

/**
 * postgres.js does not commit once a query has failed, even if a ROLLBACK TO has undone that, as it has when a job goes
 * on without a bad record. So then the commit is a statement, which leaves postgres.js an empty transaction to end.
 */
export async function commitDespiteFailures<Tx>(
  gate: Gate,
  body: Body<Tx>,
  transact: (body: Body<Tx>) => Promise<unknown>,
): Promise<void> {
  let isCommitted = false;
  try {
    await transact(async (open) => {
      await body(open);
      if (!gate.failure) return;
      await open.query('COMMIT AND CHAIN', []);
      isCommitted = true;
    });
  } catch (error) {
    if (!isCommitted) throw error;
  }
}
