import type { Statement, TextRow } from '../drivers/driver.js';
import { literal } from '../identifier.js';

/** The first two columns of a statement that comes before a target's work. */
export const OWN_ROLE = `session_user::text, current_setting('role')`;

/** Work inside it can make the transaction read-only only until it is released. */
export const SAVEPOINT: Statement = { text: 'SAVEPOINT etl_work', isHot: true };
export const RELEASE: Statement = { text: 'RELEASE etl_work', isHot: true };

/**
 * Goes between a target's work and a statement of the store, and undoes what the target may have set that would break
 * that statement. Deferred triggers run first, so that they see the settings as the target left them.
 * It is a DO block since the target's role may not see the store's functions, and a bare SET pins a session in RDS Proxy.
 */
export function restoreSettings([user, role]: TextRow): Statement {
  const set = (name: string, value: string): string => `pg_catalog.set_config('${name}', ${literal(value)}, true)`;
  const block = `BEGIN
    SET CONSTRAINTS ALL IMMEDIATE;
    PERFORM CASE WHEN session_user <> ${literal(user as string)} THEN ${set('session_authorization', user as string)} END,
      ${set('role', role as string)}, ${set('client_encoding', 'UTF8')}, pg_catalog.set_config('search_path', NULL, true),
      ${set('statement_timeout', '0')}, ${set('lock_timeout', '0')};
  END`;
  return { text: `DO ${literal(block)}`, isHot: true };
}
