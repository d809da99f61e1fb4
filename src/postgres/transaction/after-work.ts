import type { Deadline } from '../../internal/deadline.js';
import { sqlStateOf } from '../../store/error-facts.js';
import type { Statement, TextRow } from '../driver/driver.js';
import { literal } from '../identifier.js';
import { CLAIM_LOST } from '../sql/codes.js';
import type { Connection } from './connection.js';
import type { Database } from './database.js';

/** The first two columns of a statement that comes before a target's work. */
export const OWN_ROLE = `session_user::text, current_setting('role')`;

/** Work inside it can make the transaction read-only only until it is released. */
export const SAVEPOINT: Statement = { text: 'SAVEPOINT etl_work', isHot: true };
const RELEASE: Statement = { text: 'RELEASE etl_work', isHot: true };
const KEEP_WORK: Statement = { text: 'SAVEPOINT etl_done', isHot: true };

/** A transaction in which a target has done its work. */
interface OpenWork {
  readonly db: Database;
  readonly connection: Connection;
  /** What `OWN_ROLE` gave. */
  readonly role: TextRow;
  /** Whether the work ran inside `SAVEPOINT`. */
  readonly hasSavepoint: boolean;
}

/** Where a target has once left a setting that was in the way. */
const needRestoring = new WeakSet<Database>();

/**
 * Lets `commit` send the store's statements after a target's work, behind those that it is given. Undoing the target's
 * settings takes a tenth of a quick job, so it is left out until they have made a statement fail.
 */
export async function afterWork(
  { db, connection, role, hasSavepoint }: OpenWork,
  deadline: Deadline,
  commit: (first: Statement[]) => Promise<unknown>,
): Promise<unknown> {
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
  return commit([...(hasSavepoint ? [RELEASE] : []), restoreSettings(role)]);
}

/**
 * Undoes what a target may have set that would break a statement of the store.
 * Deferred triggers run first, so that they see the settings as the target left them.
 * It is a DO block since the target's role may not see the store's functions, and a bare SET pins a session in RDS Proxy.
 */
function restoreSettings([user, role]: TextRow): Statement {
  const set = (name: string, value: string): string => `pg_catalog.set_config('${name}', ${literal(value)}, true)`;
  const block = `BEGIN
    SET CONSTRAINTS ALL IMMEDIATE;
    PERFORM CASE WHEN session_user <> ${literal(user as string)} THEN ${set('session_authorization', user as string)} END,
      ${set('role', role as string)}, ${set('client_encoding', 'UTF8')}, pg_catalog.set_config('search_path', NULL, true),
      ${set('statement_timeout', '0')}, ${set('lock_timeout', '0')};
  END`;
  return { text: `DO ${literal(block)}`, isHot: true };
}
