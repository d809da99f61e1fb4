// A target may change the settings of its transaction, as with SET LOCAL ROLE for row-level security. The store's own
// statements after the target's work need the settings that the transaction began with.
//
// Taking them back, or only asking whether they have changed, would slow every quick job by a tenth. So the store first
// sends its statements as they are, behind a savepoint. If they fail, it takes the settings back and sends them again, and
// from then on it always takes the settings back first.
import type { Deadline } from '../../internal/deadline.js';
import { sqlStateOf } from '../../store/error-facts.js';
import type { Statement, TextRow } from '../driver/driver.js';
import { literal } from '../identifier.js';
import { CLAIM_LOST } from '../sql/codes.js';
import type { Connection } from './connection.js';
import type { Database } from './database.js';

/** The first two columns of a statement that comes before a target's work. */
export const OWN_ROLE = `session_user::text, current_setting('role')`;

/** A transaction that was made read-only becomes writable again only when a savepoint from before then is released. */
export const SAVEPOINT: Statement = { text: 'SAVEPOINT etl_work', isHot: true };
const RELEASE: Statement = { text: 'RELEASE etl_work', isHot: true };
const KEEP_WORK: Statement = { text: 'SAVEPOINT etl_done', isHot: true };

/** A transaction in which a target has done its work. */
interface OpenWork {
  readonly db: Database;
  readonly connection: Connection;
  /** The row that `OWN_ROLE` gave. */
  readonly role: TextRow;
  /** Whether the work ran inside `SAVEPOINT`. */
  readonly hasSavepoint: boolean;
}

/** `commit` must send the statements that it is given, followed by the store's own and the COMMIT. */
export async function afterWork(
  { db, connection, role, hasSavepoint }: OpenWork,
  deadline: Deadline,
  commit: (first: Statement[]) => Promise<unknown>,
): Promise<unknown> {
  if (!db.restoresSettings) {
    try {
      return await commit([KEEP_WORK]);
    } catch (error) {
      if (sqlStateOf(error) === CLAIM_LOST) throw error;
      // If the savepoint is gone, it was the work or the COMMIT that failed.
      await connection.send([{ text: 'ROLLBACK TO etl_done' }], deadline).catch(() => Promise.reject(error));
      db.restoresSettings = true;
    }
  }
  return commit([...(hasSavepoint ? [RELEASE] : []), restoreSettings(role)]);
}

/**
 * Deferred triggers run first, so that they see the settings as the target left them. This is a DO block because the
 * target's role may not be allowed to call the store's functions, and a bare SET would pin the session in RDS Proxy.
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
