import type { Deadline } from '../../internal/deadline.js';
import { sqlStateOf } from '../drivers/classify.js';
import type { Statement, TextRow } from '../drivers/driver.js';
import { CLAIM_LOST } from '../schema/codes.js';
import { RELEASE, restoreSettings } from '../transaction/after-work.js';
import type { Database } from '../transaction/database.js';
import type { Holder } from './hold.js';

const KEEP_WORK: Statement = { text: 'SAVEPOINT etl_done', isHot: true };

/** Where a target has once left a setting that was in the way. */
const needRestoring = new WeakSet<Database>();

/**
 * Lets `commit` send the store's statements after a target's work, behind those that it is given. Undoing the target's
 * settings takes a tenth of a quick job, so it is left out until they have made a statement fail.
 */
export async function afterWork(
  { db, connection }: Holder,
  role: TextRow,
  deadline: Deadline,
  commit: (first: Statement[]) => Promise<void>,
): Promise<void> {
  if (!needRestoring.has(db)) {
    try {
      return await commit([KEEP_WORK]);
    } catch (error) {
      if (sqlStateOf(error) === CLAIM_LOST) throw error;
      // If the savepoint is gone, it was the work or the COMMIT that failed.
      await connection.send([{ text: 'ROLLBACK TO etl_done' }], deadline).catch(() => Promise.reject(error));
      needRestoring.add(db);
    }
  }
  await commit([RELEASE, restoreSettings(role)]);
}
